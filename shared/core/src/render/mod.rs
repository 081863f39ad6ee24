//! What is sent for an event.
//!
//! [`render`] writes the event in a subscription's [`format`](mod@format), which gives a [`Payload`]. A transport then
//! signs the payload with the subscription's credentials ([`signing`], [`secret`], [`headers`]) and sends it. An
//! endpoint may also ask for [`access`]: a password, an OAuth2 [`token`] or a [`tls`] certificate. [`check`] works in
//! the other direction, and tests a request against a format.

pub mod access;
pub mod check;
pub mod format;
pub mod headers;
pub mod secret;
pub mod signing;
pub mod tls;
pub mod token;

use crate::event::Event;
use crate::event::content::Content;
use crate::event::headers::EventHeaders;
use crate::render::format::{Format, HeaderInput, RenderedBody};
use crate::render::signing::Credentials;
use crate::value::brand::Brand;
use crate::value::ids::{EventId, EventType};
use crate::value::time::Time;
use crate::value::trace::{TRACEPARENT, TraceParent};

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
    headers: EventHeaders,
    trace: Option<TraceParent>,
    format: &'a Format,
    brand: &'a Brand,
    body: RenderedBody,
}

/// A payload with its headers.
pub struct SignedPayload {
    /// The headers, in order. Of two headers with the same name, the later one counts.
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

/// Writes `event` in `format`. `content` is the event's.
pub fn render<'a>(event: &Event, content: Content<'_>, format: &'a Format, brand: &'a Brand) -> Payload<'a> {
    let body = format.body(event, content);
    let headers = event.headers.clone();
    Payload {
        id: event.id.clone(),
        kind: event.kind.clone(),
        is_test: event.test,
        headers,
        trace: None,
        format,
        brand,
        body,
    }
}

impl Payload<'_> {
    /// Makes the payload carry `trace` as its `traceparent`.
    pub fn with_trace(self, trace: Option<TraceParent>) -> Self {
        Self { trace, ..self }
    }

    /// Adds the headers that identify and sign the payload. `unix_seconds` is the timestamp that is signed, and `now`
    /// decides which old secrets still sign.
    pub fn sign(self, url: &str, credentials: &Credentials, unix_seconds: u64, now: Time) -> SignedPayload {
        let input = HeaderInput { id: &self.id, kind: &self.kind, url, body: &self.body, unix_seconds };
        // The event's own headers come first, so that they replace no other.
        let mut headers = Vec::from_iter(self.headers.pairs().map(|(name, value)| (name.to_owned(), value.to_owned())));
        headers.extend(self.trace.map(|trace| (TRACEPARENT.to_owned(), trace.to_string())));
        headers.extend(self.format.headers(&input, credentials, self.brand, now));
        if self.is_test {
            headers.push(self.brand.test_header());
        }
        SignedPayload { headers, body: self.body.bytes }
    }
}
