//! What an endpoint asks for before it lets an attempt in: a password, a token or a certificate.

use base64::Engine;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::InvalidField;
use crate::signature::BASE64;
use crate::tls::Tls;

const MAX_FIELD_BYTES: usize = 2048;
/// Enough to tell a credential from other text.
const TELLING_BYTES: usize = 16;

/// It is stored encrypted, and none of its parts has `Debug`.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Access {
    pub auth: Option<Auth>,
    pub tls: Option<Tls>,
}

/// What may be shown of an [`Access`].
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AccessSummary {
    pub auth_type: Option<AuthType>,
    pub tls_fields: Vec<String>,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(
    tag = "type",
    rename_all = "camelCase",
    deny_unknown_fields,
    expecting = "an object with the `type` basic or oauth2"
)]
pub enum Auth {
    Basic { user: String, password: String },
    Oauth2(Oauth2),
}

/// For the grant `client_credentials`.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Oauth2 {
    pub token_url: String,
    pub client_id: String,
    pub client_secret: String,
    pub scope: Option<String>,
    pub audience: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum AuthType {
    Basic,
    Oauth2,
}

impl Access {
    /// `None` if it holds nothing.
    pub fn summary(&self) -> Option<AccessSummary> {
        let auth_type = self.auth.as_ref().map(|auth| match auth {
            Auth::Basic { .. } => AuthType::Basic,
            Auth::Oauth2(_) => AuthType::Oauth2,
        });
        let tls_fields = self.tls.as_ref().map(Tls::field_names).unwrap_or_default();
        (*self != Self::default()).then_some(AccessSummary { auth_type, tls_fields })
    }
}

impl Auth {
    pub fn token_url(&self) -> Option<&str> {
        if let Self::Oauth2(client) = self { Some(&client.token_url) } else { None }
    }

    /// Of input. The token's URL is left to the guard.
    pub fn check(&self) -> Result<(), InvalidField> {
        let (needed, others) = match self {
            Self::Basic { user, .. } if user.contains(':') => {
                return Err(InvalidField::new("auth.user", "cannot hold a colon, which would end it"));
            }
            // Some servers take a key as the user, and no password. Others have it the other way round.
            Self::Basic { user, password } if user.is_empty() => (vec![("auth.password", password)], vec![]),
            Self::Basic { user, password } => (vec![("auth.user", user)], vec![("auth.password", Some(password))]),
            Self::Oauth2(Oauth2 { client_id, client_secret, scope, audience, .. }) => (
                vec![("auth.clientId", client_id), ("auth.clientSecret", client_secret)],
                vec![("auth.scope", scope.as_ref()), ("auth.audience", audience.as_ref())],
            ),
        };
        if let Some((field, _)) = needed.iter().find(|(_, text)| text.is_empty()) {
            return Err(InvalidField::new(field, "is empty; fill it in, or leave `auth` out"));
        }
        let mut all = needed.into_iter().chain(others.into_iter().filter_map(|(field, text)| Some((field, text?))));
        match all.find(|(_, text)| text.len() > MAX_FIELD_BYTES || text.contains(char::is_control)) {
            Some((field, _)) => Err(InvalidField::new(field, "may be at most 2,048 bytes, without line breaks")),
            None => Ok(()),
        }
    }
}

/// The value of the header `Authorization`.
pub fn basic(user: &str, password: &str) -> String {
    format!("Basic {}", BASE64.encode(format!("{user}:{password}")))
}

/// An answer's `body` without the credential in `authorization`, which some servers repeat. The body
/// is kept in the log, where a key that may only read can see it. It may end inside the credential.
pub fn without_credential(body: &str, authorization: &str) -> String {
    let credential = authorization.split_once(' ').map_or(authorization, |(_, credential)| credential);
    let (mut rest, mut kept) = (body, String::new());
    while let Some(next) = rest.chars().next() {
        let (count, after) = past_start_of(credential, rest);
        if count >= credential.len().clamp(1, TELLING_BYTES) {
            (rest, kept) = (after, kept + "*");
        } else {
            kept.push(next);
            rest = &rest[next.len_utf8()..];
        }
    }
    kept
}

/// How many of the credential's characters `text` begins with, and what follows them.
/// JSON, URLs and HTML may each have escaped its punctuation.
fn past_start_of<'a>(credential: &str, mut text: &'a str) -> (usize, &'a str) {
    let mut count = 0;
    for mark in credential.chars() {
        let escaped = || {
            let code = u32::from(mark);
            let forms = [
                format!("\\{mark}"),
                format!("\\u{code:04x}"),
                format!("%{code:02x}"),
                format!("&#x{code:x};"),
                format!("&#{code};"),
            ];
            forms.iter().find_map(|form| {
                text.split_at_checked(form.len()).filter(|(start, _)| start.eq_ignore_ascii_case(form))
            })
        };
        let escaped = mark.is_ascii_punctuation().then(escaped).flatten().map(|(_, rest)| rest);
        let Some(rest) = escaped.or(text.strip_prefix(mark)) else { break };
        (count, text) = (count + 1, rest);
    }
    (count, text)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_credential_is_taken_out_of_an_answer_even_if_that_ends_inside_it() {
        let token = "eyJhbGciOiJIUzI1NiJ9.payload.signature";
        let body = format!("é {token} is bad; you sent Bearer {}", &token[..25]);
        assert_eq!(without_credential(&body, &format!("Bearer {token}")), "é * is bad; you sent Bearer *");
        assert_eq!(without_credential("eyJ", &format!("Bearer {token}")), "eyJ");
        assert_eq!(without_credential(r"a\/b\u002Bc%3D, a&#x2F;b&#43;c=", "Basic a/b+c="), "*, *");
    }

    #[test]
    fn a_mistake_names_its_field() {
        let fault = |fields| serde_json::from_value::<Auth>(fields).unwrap().check().err().map(|why| why.field);
        let basic = |user: &str, password: &str| fault(json!({"type": "basic", "user": user, "password": password}));
        assert_eq!([basic("key", ""), basic("", "key"), basic("é", "a:b")], [None; 3]);
        assert_eq!([basic("a:b", "c"), basic(&"a".repeat(2049), "c")], [Some("auth.user"); 2]);
        assert_eq!([basic("", ""), basic("a", "b\n")], [Some("auth.password"); 2]);
        let client = json!({"type": "oauth2", "tokenUrl": "u", "clientId": "a", "clientSecret": ""});
        assert_eq!(fault(client), Some("auth.clientSecret"));
    }
}
