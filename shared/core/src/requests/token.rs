//! Asking a token server for an OAuth2 token, and what its answer means.

use std::time::Duration;

use serde_json::Value;
use url::form_urlencoded::{Serializer, byte_serialize};

use crate::access::{Oauth2, basic};
use crate::time::{Time, days, seconds};

pub const MAX_ANSWER_BYTES: usize = 64 * 1024;
const MAX_TOKEN_BYTES: usize = 16 * 1024;
/// A token must still be good when its attempt arrives.
const LONGEST_MARGIN: Duration = seconds(30);
const LONGEST_LIFE: Duration = days(365);

/// Those of RFC 6749. Any other text of the server's could repeat the client's secret.
const ERROR_CODES: [&str; 7] = [
    "access_denied",
    "invalid_client",
    "invalid_grant",
    "invalid_request",
    "invalid_scope",
    "unauthorized_client",
    "unsupported_grant_type",
];

/// Where a request holds the client's id and secret. Every server should take the first, but some take only the second.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Login {
    InHeader,
    InBody,
}

pub struct TokenRequest {
    pub headers: Vec<(String, String)>,
    pub form: String,
}

impl Oauth2 {
    pub fn token_request(&self, login: Login) -> TokenRequest {
        let mut form = Serializer::new(String::new());
        form.append_pair("grant_type", "client_credentials");
        let optional = [("scope", &self.scope), ("audience", &self.audience)].into_iter();
        form.extend_pairs(
            optional.filter_map(|(name, value)| Some((name, value.as_ref().filter(|value| !value.is_empty())?))),
        );
        let headers = [("content-type", "application/x-www-form-urlencoded"), ("accept", "application/json")];
        let mut headers = Vec::from(headers.map(|(name, value)| (name.to_owned(), value.to_owned())));
        if login == Login::InHeader {
            let [id, secret] =
                [&self.client_id, &self.client_secret].map(|text| String::from_iter(byte_serialize(text.as_bytes())));
            headers.push(("authorization".into(), basic(&id, &secret)));
        } else {
            form.append_pair("client_id", &self.client_id).append_pair("client_secret", &self.client_secret);
        }
        TokenRequest { headers, form: form.finish() }
    }
}

/// Whether the server may only have missed the client's id and secret.
pub fn may_want_other_login(status: u16) -> bool {
    matches!(status, 400 | 401 | 403 | 422)
}

#[derive(Clone)]
pub struct Token {
    /// The value of the header `Authorization`.
    pub authorization: String,
    good_until: Time,
}

impl Token {
    /// A refusal is in words for the endpoint's owner, and holds nothing that the server could have been sent.
    pub fn from_answer(status: u16, body: &[u8], asked_at: Time) -> Result<Self, String> {
        let answer: Value =
            serde_json::from_slice(body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body)).unwrap_or_default();
        let code = ERROR_CODES.iter().find(|code| answer["error"] == **code).map(|code| format!(" ({code})"));
        let is_usable =
            |token: &&str| (1..=MAX_TOKEN_BYTES).contains(&token.len()) && token.bytes().all(|b| b.is_ascii_graphic());
        let fix = match (status, answer["access_token"].as_str().filter(is_usable)) {
            (200..=299, Some(token)) => {
                let good_until = lifetime(&answer["expires_in"])
                    .map_or(Time::MAX, |life| asked_at + life - LONGEST_MARGIN.min(life / 10));
                return Ok(Self { authorization: format!("Bearer {token}"), good_until });
            }
            (200..=299, None) => ", but not with JSON that holds an access_token of up to 16 KiB; check tokenUrl",
            (300..=399, _) => "; redirects are not followed, so set the final URL as tokenUrl",
            (400 | 401 | 403 | 422, _) => "; check clientId, clientSecret, scope and audience",
            (404 | 405, _) => "; check tokenUrl",
            _ => "; check that it is up, and lets this client ask",
        };
        Err(format!("it answered {status}{}{fix}", code.unwrap_or_default()))
    }

    pub fn is_good(&self, now: Time) -> bool {
        now < self.good_until
    }
}

/// Some servers write the number as a string.
fn lifetime(expires_in: &Value) -> Option<Duration> {
    let count = expires_in.as_f64().or_else(|| expires_in.as_str()?.trim().parse().ok())?;
    Some(seconds(count as u64).min(LONGEST_LIFE))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::samples::at;

    #[test]
    fn a_token_is_good_until_shortly_before_it_expires() {
        for (expires_in, until) in [
            (json!(3600), at(3570)),
            (json!("100"), at(90)),
            (json!(-1), at(0)),
            (json!(1e30), at(365 * 86_400 - 30)),
            (json!(null), Time::MAX),
        ] {
            let answer = json!({"access_token": "t", "expires_in": expires_in}).to_string();
            assert_eq!(Token::from_answer(200, answer.as_bytes(), at(0)).unwrap().good_until, until, "{expires_in}");
        }
    }

    #[test]
    fn a_refusal_gives_the_fix_and_none_of_the_servers_own_words() {
        for (status, body, words) in [
            (401, r#"{"error":"invalid_client","error_description":"s3cret"}"#, "401 (invalid_client); check clientId"),
            (400, r#"{"error":"s3cret"}"#, "400; check clientId"),
            (200, "<html>s3cret", "not with JSON"),
            (200, r#"{"access_token":"s3cret\r\nX: y"}"#, "not with JSON"),
            (503, r#"{"access_token":"s3cret"}"#, "check that it is up"),
        ] {
            let why = Token::from_answer(status, body.as_bytes(), at(0)).err().unwrap();
            assert!(why.contains(words) && !why.contains("s3cret"), "{why}");
        }
    }
}
