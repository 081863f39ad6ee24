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

const DRAIN_TIME: Duration = Duration::from_secs(10);
/// No refusal repeats what these hold.
const CONFIDENTIAL: [&str; 4] = ["auth", "headers", "secret", "tls"];

/// Reads a body of up to `most` bytes. `too_large` is the refusal of a longer one.
pub async fn read_body(body: Body, most: usize, too_large: &str) -> Result<Bytes, Problem> {
    if body.size_hint().lower() > most as u64 {
        // Read and dropped meanwhile, or a client that is still writing would see a reset and not the refusal.
        let mut rest = Limited::new(body, 16 * most);
        tokio::spawn(timeout(DRAIN_TIME, async move { while let Some(Ok(_)) = rest.frame().await {} }));
        return Err(Problem::too_large(too_large));
    }
    to_bytes(body, most).await.map_err(|error| match error.into_inner().is::<LengthLimitError>() {
        true => Problem::too_large(too_large),
        false => Problem::unreadable_body(),
    })
}

/// Reads a JSON object. Empty input is `{}`.
pub fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Problem> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    let bytes = if bytes.trim_ascii().is_empty() { b"{}" } else { bytes };
    // Syntax first, so that broken JSON is never reported as a wrong field.
    let json: &RawValue = serde_json::from_slice(bytes).map_err(Problem::not_json)?;
    if !json.get().starts_with('{') {
        return Err(Problem::invalid("body", "must be a JSON object"));
    }
    serde_path_to_error::deserialize(json).map_err(|error| refusal("body", &error))
}

/// `whole` is the name for the input itself.
pub(crate) fn refusal(whole: &str, error: &serde_path_to_error::Error<impl Display>) -> Problem {
    let (path, why) = (error.path().to_string(), error.inner().to_string());
    // The path says where; a line and column would only confuse.
    let why = why.rsplit_once(" at line ").map_or(why.as_str(), |(why, _)| why);
    let is_confidential = CONFIDENTIAL.iter().any(|field| path.split('.').next() == Some(field));
    let why = if is_confidential { without_value(why) } else { why.into() };
    Problem::invalid(if path == "." { whole } else { &path }, why)
}
