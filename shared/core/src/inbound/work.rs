//! The message that hands a received event to its consumer.

use std::collections::BTreeMap;

use base64::Engine;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::checked_text;
use crate::value::document::Document;
use crate::value::ids::{Seq, SourceName};
use crate::value::signature::BASE64;
use crate::value::time::{Rfc3339, Time};

/// In base64 it still fits the 6 MB of a request to Lambda, and of a reply.
pub const MAX_BODY_BYTES: usize = 4 * 1024 * 1024;
/// How much of its item a dead letter holds. That always fits a message.
pub const DEAD_LETTER_BYTES: usize = 260 * 1024;
const MAX_MESSAGE_BYTES: usize = 1024 * 1024;
const MAX_NAME_BYTES: usize = 256;
const FORMAT: u32 = 1;

checked_text!(
    /// An event id as its source gives it.
    ReceivedId, |text| (1..=1024).contains(&text.len()), "must be 1 to 1,024 bytes"
);

impl ReceivedId {
    /// For a request that has nothing to be deduped on.
    pub fn generated(seq: &Seq) -> Self {
        Self(format!("rcv_{seq}"))
    }

    pub(crate) fn hash_of(parts: &[&[u8]]) -> Self {
        let hash = parts.iter().fold(Sha256::new(), |hash, part| hash.chain_update(part));
        Self(format!("sha256:{}", hex::encode(hash.finalize())))
    }

    /// `id`, or its hash if it is too long.
    pub(crate) fn fitting(id: String) -> Self {
        id.parse().unwrap_or_else(|_| Self::hash_of(&[id.as_bytes()]))
    }
}

/// A JSON string's text, or a number's digits as they were written. `None` for anything else, or a blank.
pub(crate) fn text_at(json: &Document<'_>, pointer: &str) -> Option<String> {
    let text = json.at(pointer)?.text().get();
    let is_number = text.starts_with(|c: char| c == '-' || c.is_ascii_digit());
    if is_number {
        Some(text.to_owned())
    } else {
        serde_json::from_str(text).ok().filter(|text: &String| !text.is_empty())
    }
}

/// A longer text is no name.
pub(crate) fn event_name(text: String) -> Option<String> {
    (text.len() <= MAX_NAME_BYTES).then_some(text)
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Via {
    Webhook,
    Poll,
}

/// An event that has come in, but for its body.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Arrival {
    pub source: SourceName,
    pub event_id: ReceivedId,
    #[serde(rename = "type")]
    pub kind: Option<String>,
    pub via: Via,
    pub received_at: Time,
    pub headers: BTreeMap<String, String>,
}

/// A message, but for its body.
#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WorkMessage<'a> {
    v: u32,
    source: &'a SourceName,
    event_id: &'a ReceivedId,
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    kind: Option<&'a str>,
    via: Via,
    received_at: Rfc3339,
    headers: &'a BTreeMap<String, String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub replayed: bool,
    /// Why it is a dead letter, if it is one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<&'a str>,
}

#[derive(Serialize)]
enum WorkBody<'a> {
    #[serde(rename = "body")]
    Text(&'a str),
    #[serde(rename = "bodyBase64")]
    Base64(String),
    #[serde(rename = "bodyUrl")]
    Url(&'a str),
}

impl<'a> WorkMessage<'a> {
    pub fn about(arrival: &'a Arrival) -> Self {
        let Arrival { source, event_id, kind, via, received_at, headers } = arrival;
        let (kind, via, received_at) = (kind.as_deref(), *via, Rfc3339(*received_at));
        Self { v: FORMAT, source, event_id, kind, via, received_at, headers, replayed: false, error: None }
    }

    /// `None` if the body fits no message.
    pub fn holding(&self, body: &[u8]) -> Option<String> {
        let body = Some(body).filter(|body| body.len() <= MAX_MESSAGE_BYTES)?;
        let fitting = |body| Some(self.with(body)).filter(|message| message.len() <= MAX_MESSAGE_BYTES);
        str::from_utf8(body)
            .ok()
            .and_then(|text| fitting(WorkBody::Text(text)))
            .or_else(|| fitting(WorkBody::Base64(BASE64.encode(body))))
    }

    pub fn pointing_to(&self, url: &str) -> String {
        self.with(WorkBody::Url(url))
    }

    fn with(&self, body: WorkBody<'_>) -> String {
        #[derive(Serialize)]
        struct Whole<'a> {
            #[serde(flatten)]
            head: &'a WorkMessage<'a>,
            #[serde(flatten)]
            body: WorkBody<'a>,
        }
        let json = serde_json::to_string(&Whole { head: self, body }).expect("strings");
        // SQS refuses these two as well as the control characters that JSON escapes anyway.
        json.replace('\u{fffe}', "\\ufffe").replace('\u{ffff}', "\\uffff")
    }
}
