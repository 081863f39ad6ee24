//! What an endpoint asks for before it lets an attempt in: a password, a token or a certificate.
//!
//! [`Access`] holds a subscription's `auth` and `tls` settings, and [`AccessSummary`] is what the API shows of them.
//! [`masking`] keeps credentials out of the answers that are logged.

pub mod masking;

use std::collections::BTreeMap;

use base64::Engine;
use serde::{Deserialize, Deserializer, Serialize};
use utoipa::ToSchema;

use crate::render::tls::Tls;
use crate::subscription::url_rules::is_invisible;
use crate::value::invalid::{Invalid, InvalidField};
use crate::value::signature::BASE64;
use crate::value::time::Time;
use crate::value::unique_keys::UniqueKeys;

const MAX_FIELD_BYTES: usize = 2048;
const MAX_PARAMS: usize = 20;
const MAX_PARAMS_BYTES: usize = 8192;

/// A subscription's `auth` and `tls` settings. They are stored encrypted, and none of their types has `Debug`.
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
    /// When the client's certificate expires. Formats before 4 did not store this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub certificate_expires_at: Option<Time>,
}

/// How an attempt gets its `Authorization` header.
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

/// An OAuth2 client that uses the grant `client_credentials`.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Oauth2 {
    pub token_url: String,
    pub client_id: String,
    pub client_secret: String,
    pub scope: Option<String>,
    pub audience: Option<String>,
    /// Further fields of the request for a token, such as `resource`. Left out when empty, since code of format 3
    /// refuses a field of this name.
    #[serde(default, skip_serializing_if = "TokenParams::is_empty")]
    pub params: TokenParams,
}

#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TokenParams(#[serde(deserialize_with = "unique_or_null")] pub BTreeMap<String, String>);

impl TokenParams {
    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum AuthType {
    Basic,
    Oauth2,
}

impl Access {
    /// What may be shown of the settings. `None` if nothing is set.
    pub fn summary(&self) -> Option<AccessSummary> {
        let auth_type = self.auth.as_ref().map(|auth| match auth {
            Auth::Basic { .. } => AuthType::Basic,
            Auth::Oauth2(_) => AuthType::Oauth2,
        });
        let tls_fields = self.tls.as_ref().map(Tls::field_names).unwrap_or_default();
        let certificate_expires_at = self.tls.as_ref().and_then(Tls::certificate_expires_at);
        (*self != Self::default()).then_some(AccessSummary { auth_type, tls_fields, certificate_expires_at })
    }
}

impl Auth {
    pub fn token_url(&self) -> Option<&str> {
        if let Self::Oauth2(client) = self { Some(&client.token_url) } else { None }
    }

    pub fn has_params(&self) -> bool {
        matches!(self, Self::Oauth2(client) if !client.params.is_empty())
    }

    /// Everything that is wrong with these settings as input. Whether the token's URL may be called is left to the
    /// egress guard.
    pub(crate) fn mistakes(&self) -> Vec<InvalidField> {
        let mut mistakes = Vec::new();
        if matches!(self, Self::Basic { user, .. } if user.contains(':')) {
            mistakes.push(InvalidField::new("auth.user", "cannot hold a colon, which would end it"));
        }

        let (required, optional) = match self {
            // Some servers take a key as the user, and no password. Others have it the other way round.
            Self::Basic { user, password } if user.is_empty() => (vec![("auth.password", password)], vec![]),
            Self::Basic { user, password } => (vec![("auth.user", user)], vec![("auth.password", Some(password))]),
            Self::Oauth2(Oauth2 { client_id, client_secret, scope, audience, .. }) => (
                vec![("auth.clientId", client_id), ("auth.clientSecret", client_secret)],
                vec![("auth.scope", scope.as_ref()), ("auth.audience", audience.as_ref())],
            ),
        };
        for (field, _) in required.iter().filter(|(_, text)| text.is_empty()) {
            mistakes.push(InvalidField::new(field, "is empty; fill it in, or leave `auth` out"));
        }
        let all = required.into_iter().chain(optional.into_iter().filter_map(|(field, text)| Some((field, text?))));
        for (field, _) in all.filter(|(_, text)| text.len() > MAX_FIELD_BYTES || text.contains(char::is_control)) {
            mistakes.push(InvalidField::new(field, "may be at most 2,048 bytes, without line breaks"));
        }

        if let Self::Oauth2(client) = self {
            if client.token_url.is_empty() {
                mistakes.push(InvalidField::new("auth.tokenUrl", "is empty; fill it in, or leave `auth` out"));
            }
            mistakes.extend(client.invisible_characters());
            mistakes.extend(client.check_params().err().map(|why| InvalidField::new("auth.params", why.0)));
        }
        mistakes
    }
}

impl Oauth2 {
    /// A mistake for each field that has an invisible character. OAuth2 allows only ASCII in these fields, so such a
    /// character was pasted by accident.
    fn invisible_characters(&self) -> impl Iterator<Item = InvalidField> {
        let fields = [
            ("auth.clientId", Some(&self.client_id)),
            ("auth.clientSecret", Some(&self.client_secret)),
            ("auth.scope", self.scope.as_ref()),
            ("auth.audience", self.audience.as_ref()),
        ];
        let why = "has an invisible character, such as a no-break space; remove it";
        let faulty = fields.into_iter().filter(|(_, text)| text.is_some_and(|text| text.contains(is_invisible)));
        faulty.map(move |(field, _)| InvalidField::new(field, why))
    }

    /// Checks the limits on `params`. No error repeats a value, which may be a credential.
    fn check_params(&self) -> Result<(), Invalid> {
        let bytes: usize = self.params.0.iter().map(|(name, value)| name.len() + value.len()).sum();
        Invalid::unless(self.params.0.len() <= MAX_PARAMS, "may hold at most 20 fields")?;
        Invalid::unless(bytes <= MAX_PARAMS_BYTES, "may be at most 8,192 bytes in all")?;
        for (name, value) in &self.params.0 {
            let is_name = !name.is_empty() && name.bytes().all(|b| b.is_ascii_graphic() && b != b'=');
            Invalid::unless(is_name, "has a name that is empty, or is not printable ASCII without spaces and =")?;
            let is_already_sent = ["grant_type", "client_id", "client_secret"].contains(&name.as_str())
                || self.scope_and_audience().any(|(set, _)| set == name);
            Invalid::unless(!is_already_sent, format!("{name} is in the request for a token already; leave it out"))?;
            let is_plain = !value.contains(|c: char| c.is_control() || is_invisible(c));
            Invalid::unless(is_plain, format!("the value of {name} has a line break or an invisible character"))?;
        }
        Ok(())
    }

    /// The scope and the audience, where set and not empty, each with its name in a request for a token.
    pub(crate) fn scope_and_audience(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let both = [("scope", &self.scope), ("audience", &self.audience)].into_iter();
        both.filter_map(|(name, value)| Some((name, value.as_deref()?))).filter(|(_, value)| !value.is_empty())
    }
}

/// The value of the header `Authorization` for Basic authentication.
pub fn basic(user: &str, password: &str) -> String {
    format!("Basic {}", BASE64.encode(format!("{user}:{password}")))
}

/// Deserializes a map that has no key twice. `null` gives an empty map.
fn unique_or_null<'de, D: Deserializer<'de>>(deserializer: D) -> Result<BTreeMap<String, String>, D::Error> {
    Ok(Option::<UniqueKeys<String>>::deserialize(deserializer)?.map(|params| params.0).unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_mistake_names_its_field() {
        let fault =
            |fields| serde_json::from_value::<Auth>(fields).unwrap().mistakes().into_iter().next().map(|why| why.field);
        let basic = |user: &str, password: &str| fault(json!({"type": "basic", "user": user, "password": password}));
        assert_eq!([basic("key", ""), basic("", "key"), basic("é", "a:b")], [None; 3]);
        assert_eq!([basic("a:b", "c"), basic(&"a".repeat(2049), "c")], [Some("auth.user"); 2]);
        assert_eq!([basic("", ""), basic("a", "b\n")], [Some("auth.password"); 2]);
        let client = json!({"type": "oauth2", "tokenUrl": "u", "clientId": "a", "clientSecret": ""});
        assert_eq!(fault(client), Some("auth.clientSecret"));
    }
}
