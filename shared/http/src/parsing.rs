//! Reads what callers send. A refusal names the field.

use std::fmt::Display;
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody, to_bytes};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use surehook_core::value::invalid::without_value;
use tokio::time::timeout;

use crate::problem::Problem;

/// How long the rest of a body that is too large is read and dropped.
const DRAIN_TIME: Duration = Duration::from_secs(10);
/// How much of a body that is too large is read and dropped, as a multiple of the limit.
const DRAIN_FACTOR: usize = 16;
const BYTE_ORDER_MARK: &str = "\u{feff}";
/// The fields whose values a refusal never repeats.
const CONFIDENTIAL_FIELDS: [&str; 4] = ["auth", "headers", "secret", "tls"];

/// Reads a body of up to `max_bytes`. `too_large` is the text with which a longer body is refused.
pub async fn read_body(body: Body, max_bytes: usize, too_large: &str) -> Result<Bytes, Problem> {
    if body.size_hint().lower() > max_bytes as u64 {
        // Drain the body. Otherwise a client that is still writing would see a reset and not the refusal.
        let mut rest = Limited::new(body, DRAIN_FACTOR * max_bytes);
        tokio::spawn(timeout(DRAIN_TIME, async move { while let Some(Ok(_)) = rest.frame().await {} }));
        return Err(Problem::too_large(too_large));
    }
    to_bytes(body, max_bytes).await.map_err(|error| {
        let is_too_large = error.into_inner().is::<LengthLimitError>();
        if is_too_large { Problem::too_large(too_large) } else { Problem::unreadable_body() }
    })
}

/// Reads a JSON object. Empty input is `{}`.
pub fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Problem> {
    let bytes = bytes.strip_prefix(BYTE_ORDER_MARK.as_bytes()).unwrap_or(bytes);
    let bytes = if bytes.trim_ascii().is_empty() { b"{}" } else { bytes };

    // Syntax first, so that broken JSON is never reported as a wrong field.
    let json: &RawValue = serde_json::from_slice(bytes).map_err(Problem::not_json)?;
    if !json.get().starts_with('{') {
        return Err(Problem::invalid("body", "must be a JSON object"));
    }
    serde_path_to_error::deserialize(json).map_err(|error| refusal("body", &error))
}

/// Turns a parsing error into a problem that names the field. An error in the input as a whole names `input_name`.
pub(crate) fn refusal(input_name: &str, error: &serde_path_to_error::Error<impl Display>) -> Problem {
    let path = error.path().to_string();
    let why = error.inner().to_string();
    // The path says where; a line and column would only confuse.
    let why = why.rsplit_once(" at line ").map_or(why.as_str(), |(why, _)| why);
    let is_confidential = CONFIDENTIAL_FIELDS.iter().any(|field| path.split('.').next() == Some(field));
    let why = if is_confidential { without_value(why) } else { why.into() };
    Problem::invalid(if path == "." { input_name } else { &path }, why)
}
