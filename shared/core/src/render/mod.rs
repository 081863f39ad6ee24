//! What is sent for an event. [`render`] makes the payload, and a transport then signs and sends it.

pub mod access;
pub mod check;
pub mod format;
pub mod headers;
pub mod secret;
pub mod signing;
pub mod tls;
pub mod token;

use serde_json::value::RawValue;

use crate::event::Event;
use crate::render::format::{Format, RenderedBody, Subject};
use crate::render::signing::Credentials;
use crate::value::brand::Brand;
use crate::value::ids::{EventId, EventType};
use crate::value::time::Time;

/// Where a subscription's deliveries go. Only a transport looks inside.
#[derive(Debug, Clone, Copy)]
pub enum Destination<'a> {
    Url(&'a str),
}

/// An event in a subscription's format, not yet signed.
pub struct Payload<'a> {
    id: EventId,
    kind: EventType,
    is_test: bool,
    format: &'a Format,
    brand: &'a Brand,
    body: RenderedBody,
}

/// A payload with its headers.
pub struct SignedPayload {
    /// Of two with one name, the later counts.
    pub headers: Vec<(String, String)>,
    pub body: String,
}

/// `data` is the event's data, decompressed.
pub fn render<'a>(event: &Event, data: &RawValue, format: &'a Format, brand: &'a Brand) -> Payload<'a> {
    let body = format.body(event, data);
    Payload { id: event.id.clone(), kind: event.kind.clone(), is_test: event.test, format, brand, body }
}

impl Payload<'_> {
    /// `unix_seconds` is the timestamp that is signed, and `now` tells which old secrets still sign.
    pub fn sign(self, url: &str, credentials: &Credentials, unix_seconds: u64, now: Time) -> SignedPayload {
        let subject = Subject { id: &self.id, kind: &self.kind, url, body: &self.body, unix_seconds };
        let mut headers = self.format.headers(&subject, credentials, self.brand, now);
        if self.is_test {
            headers.push(self.brand.test_header());
        }
        SignedPayload { headers, body: self.body.text }
    }
}
