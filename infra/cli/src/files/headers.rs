//! Reads a file of a request's headers: one per line, or JSON as logs and browsers save it.

use std::io::read_to_string;

use anyhow::{Context, Result, ensure};
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde_json::Value;

use crate::files::as_utf8;

pub(crate) fn parse(bytes: &[u8]) -> Result<HeaderMap> {
    let text = read_to_string(as_utf8(bytes)).context("it is not UTF-8; save it as UTF-8")?;
    let headers: HeaderMap = if text.trim_start().starts_with(['{', '[']) {
        from_json(&serde_json::from_str(&text).context("it begins as JSON, but is not JSON")?).into_iter().collect()
    } else {
        // `curl -v` marks each line with its direction.
        let lines = text.lines().map(|line| line.trim_start_matches(['>', '<']));
        lines.filter_map(|line| line.split_once(':')).filter_map(|(name, value)| header(name, value)).collect()
    };
    ensure!(!headers.is_empty(), r#"it holds no header; write NAME: VALUE on each line, or {{"NAME": "VALUE"}}"#);
    Ok(headers)
}

/// Parses a header. `None` for anything else, such as a request line.
pub(crate) fn header(name: &str, value: &str) -> Option<(HeaderName, HeaderValue)> {
    Some((name.trim().parse().ok()?, value.trim().parse().ok()?))
}

/// The headers in a JSON object or list, or in a whole request that holds one.
fn from_json(json: &Value) -> Vec<(HeaderName, HeaderValue)> {
    // Where the headers are in a whole request, as Lambda logs it or a HAR file holds it.
    let pointers = ["/headers", "/request/headers", "/log/entries/0/request/headers"];
    let pairs: Vec<(&str, &Value)> = match pointers.iter().find_map(|pointer| json.pointer(pointer)).unwrap_or(json) {
        Value::Object(fields) => fields.iter().map(|(name, value)| (name.as_str(), value)).collect(),
        list => list.as_array().into_iter().flatten().filter_map(name_and_value).collect(),
    };
    pairs.into_iter().flat_map(|(name, value)| values_as_text(value).filter_map(|text| header(name, &text))).collect()
}

/// Reads a header that is written as `{"name": …, "value": …}` or `[name, value]`.
fn name_and_value(item: &Value) -> Option<(&str, &Value)> {
    let name = item.get("name").or(item.get(0))?.as_str()?;
    let value = item.get("value").or(item.get(1))?;
    Some((name, value))
}

/// A header's values as text. A header has one value or a list of them, and a timestamp may have become a number.
fn values_as_text(value: &Value) -> impl Iterator<Item = String> {
    let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    values.iter().filter_map(|value| value.as_str().map(String::from).or(value.as_number().map(ToString::to_string)))
}
