//! The message that hands a received event to its consumer.

use base64::Engine;
use serde::Serialize;
use serde_json::value::RawValue;

use crate::checked_text;
use crate::ids::SourceName;
use crate::signing::BASE64;
use crate::time::{Rfc3339, Time};

/// Room for Surehook's largest event with its envelope.
pub const MAX_BODY_BYTES: usize = 260 * 1024;
const MAX_MESSAGE_BYTES: usize = 1024 * 1024;
const FORMAT: u32 = 1;

checked_text!(
    /// An event id as its source gives it.
    ReceivedId, |text| (1..=1024).contains(&text.len()), "must be 1 to 1,024 bytes"
);

/// A JSON string's text, or a number's digits as they were written.
pub(crate) fn scalar_text(value: &RawValue) -> Option<String> {
    let is_number = value.get().starts_with(|c: char| c == '-' || c.is_ascii_digit());
    if is_number { Some(value.get().to_owned()) } else { serde_json::from_str(value.get()).ok() }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Via {
    Webhook,
    Poll,
}

pub struct Work<'a> {
    pub source: &'a SourceName,
    pub event_id: &'a ReceivedId,
    pub via: Via,
    /// At most [`MAX_BODY_BYTES`].
    pub body: &'a [u8],
    /// Why it is a dead letter, if it is one.
    pub error: Option<&'a str>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Message<'a> {
    v: u32,
    source: &'a SourceName,
    event_id: &'a ReceivedId,
    via: Via,
    received_at: Rfc3339,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    body: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    body_base64: Option<String>,
}

impl Work<'_> {
    pub fn message(&self, now: Time) -> String {
        let Self { source, event_id, via, error, .. } = *self;
        let with = |body, body_base64| {
            let message =
                Message { v: FORMAT, source, event_id, via, received_at: Rfc3339(now), error, body, body_base64 };
            // SQS refuses these two as well as the control characters that JSON escapes anyway.
            serde_json::to_string(&message)
                .expect("strings")
                .replace('\u{fffe}', "\\ufffe")
                .replace('\u{ffff}', "\\uffff")
        };
        let as_text = str::from_utf8(self.body).ok().map(|text| with(Some(text), None));
        as_text
            .filter(|message| message.len() <= MAX_MESSAGE_BYTES)
            .unwrap_or_else(|| with(None, Some(BASE64.encode(self.body))))
    }
}
