//! Asking a token server for an OAuth2 token, and what its answer means.
//!
//! Servers differ in how they take the client's id and secret, so [`Oauth2::token_requests`] gives a request for each
//! [`Login`]. [`Token::from_answer`] reads the answer, and [`shared`] lets all senders use one token.

pub mod shared;

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::form_urlencoded::{Serializer, byte_serialize};

use crate::render::access::{Oauth2, basic};
use crate::value::time::{Time, days, seconds};

pub const MAX_ANSWER_BYTES: usize = 64 * 1024;
const MAX_TOKEN_BYTES: usize = 16 * 1024;
/// A token is given up this long before it expires, so that it is still good when its attempt arrives. For a
/// short-lived token, the margin is a tenth of its lifetime.
const MAX_EXPIRY_MARGIN: Duration = seconds(30);
const MAX_LIFETIME: Duration = days(30);

/// The error codes of RFCs 6749 and 8707, which are safe to show. Any other text from the server could repeat the
/// client's secret.
const ERROR_CODES: [&str; 8] = [
    "access_denied",
    "invalid_client",
    "invalid_grant",
    "invalid_request",
    "invalid_scope",
    "invalid_target",
    "unauthorized_client",
    "unsupported_grant_type",
];

/// How a request carries the client's id and secret. Every server should take `EncodedBasic`, but many take only
/// another way.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Login {
    /// Percent-encoded in a Basic header, as RFC 6749 asks.
    #[default]
    EncodedBasic,
    /// In a Basic header, without percent-encoding.
    PlainBasic,
    /// As the form's fields `client_id` and `client_secret`.
    InBody,
}

#[derive(PartialEq)]
pub struct TokenRequest {
    pub headers: Vec<(String, String)>,
    pub form: String,
}

impl Oauth2 {
    /// The requests to try, in order, beginning with the login that worked last. Identical requests are listed once.
    pub fn token_requests(&self, last_working: Login) -> Vec<(Login, TokenRequest)> {
        let mut requests: Vec<(Login, TokenRequest)> = Vec::new();
        for login in [last_working, Login::EncodedBasic, Login::PlainBasic, Login::InBody] {
            let request = self.token_request(login);
            if requests.iter().all(|(_, earlier)| *earlier != request) {
                requests.push((login, request));
            }
        }
        requests
    }

    fn token_request(&self, login: Login) -> TokenRequest {
        let mut form = Serializer::new(String::new());
        form.append_pair("grant_type", "client_credentials");
        form.extend_pairs(self.scope_and_audience()).extend_pairs(&self.params.0);
        let headers = [("content-type", "application/x-www-form-urlencoded"), ("accept", "application/json")];
        let mut headers = Vec::from(headers.map(|(name, value)| (name.to_owned(), value.to_owned())));

        let id = &self.client_id;
        let secret = &self.client_secret;
        let encoded = |text: &str| String::from_iter(byte_serialize(text.as_bytes()));
        match login {
            Login::EncodedBasic => headers.push(("authorization".into(), basic(&encoded(id), &encoded(secret)))),
            Login::PlainBasic => headers.push(("authorization".into(), basic(id, secret))),
            Login::InBody => _ = form.append_pair("client_id", id).append_pair("client_secret", secret),
        }
        TokenRequest { headers, form: form.finish() }
    }
}

pub struct Token {
    /// The value of the header `Authorization`.
    pub authorization: String,
    /// When to stop using the token. `None` if the server did not say how long the token lasts.
    good_until: Option<Time>,
}

/// Why a token server gave no token, in words for the endpoint's owner.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TokenFailure {
    pub why: String,
    pub timed_out: bool,
}

impl Token {
    /// Reads the token from a token server's answer. The error is worded for the endpoint's owner, and repeats nothing
    /// that could have been sent to the server.
    pub fn from_answer(status: u16, body: &[u8], asked_at: Time) -> Result<Self, String> {
        let answer = parse_json(body);
        let code = ERROR_CODES.iter().find(|code| answer["error"] == **code).map(|code| format!(" ({code})"));
        let is_usable =
            |token: &&str| (1..=MAX_TOKEN_BYTES).contains(&token.len()) && token.bytes().all(|b| b.is_ascii_graphic());
        let fix = match (status, answer["access_token"].as_str().filter(is_usable)) {
            (200..=299, Some(token)) => {
                let good_until =
                    lifetime(&answer["expires_in"]).map(|life| asked_at + life - MAX_EXPIRY_MARGIN.min(life / 10));
                return Ok(Self { authorization: format!("Bearer {token}"), good_until });
            }
            (200..=299, None) => ", but not with JSON that holds an access_token of up to 16 KiB; check tokenUrl",
            (300..=399, _) => "; redirects are not followed, so set the final URL as tokenUrl",
            (400 | 401 | 403 | 422, _) => "; check clientId, clientSecret, scope, audience and params",
            (404 | 405, _) => "; check tokenUrl",
            _ => "; check that it is up, and lets this client ask",
        };
        Err(format!("it answered {status}{}{fix}", code.unwrap_or_default()))
    }
}

/// Whether another [`Login`] is worth trying, because the server may only have missed or misread the client's id and
/// secret.
pub fn may_want_other_login(status: u16, body: &[u8]) -> bool {
    match (status, parse_json(body)["error"].as_str()) {
        (_, Some("invalid_scope" | "invalid_target")) => false,
        (200..=299, error) => error.is_some(),
        (status, _) => matches!(status, 400 | 401 | 403 | 422),
    }
}

/// Parses `body`, ignoring a byte order mark. Gives `null` if the body is not JSON.
fn parse_json(body: &[u8]) -> Value {
    serde_json::from_slice(body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body)).unwrap_or_default()
}

/// Parses `expires_in`, which some servers write as a string.
fn lifetime(expires_in: &Value) -> Option<Duration> {
    let count = expires_in.as_f64().or_else(|| expires_in.as_str()?.trim().parse().ok())?;
    Some(seconds(count as u64).min(MAX_LIFETIME))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::samples::at;

    #[test]
    fn a_token_is_good_until_shortly_before_it_expires() {
        for (expires_in, until) in [
            (json!(3600), Some(at(3570))),
            (json!("100"), Some(at(90))),
            (json!(-1), Some(at(0))),
            (json!(1e30), Some(at(30 * 86_400 - 30))),
            (json!(null), None),
        ] {
            let answer = json!({"access_token": "t", "expires_in": expires_in}).to_string();
            assert_eq!(Token::from_answer(200, answer.as_bytes(), at(0)).unwrap().good_until, until, "{expires_in}");
        }
    }

    #[test]
    fn the_login_that_worked_is_tried_first_and_no_request_twice() {
        let logins = |secret: &str, last_working: Login| -> Vec<Login> {
            let client = json!({"tokenUrl": "u", "clientId": "a", "clientSecret": secret});
            let requests = serde_json::from_value::<Oauth2>(client).unwrap().token_requests(last_working);
            requests.into_iter().map(|(login, _)| login).collect()
        };
        assert_eq!(logins("a+b", Login::InBody), [Login::InBody, Login::EncodedBasic, Login::PlainBasic]);
        assert_eq!(logins("ab", Login::EncodedBasic), [Login::EncodedBasic, Login::InBody]);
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
