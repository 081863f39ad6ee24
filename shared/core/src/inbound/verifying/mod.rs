//! Checks a received webhook's signature over its raw bytes, and finds out what it is.

use std::collections::BTreeMap;

use base64::Engine;
use secrecy::{ExposeSecret, SecretSlice, SecretString};
use serde_json::Value;

use crate::inbound::request::{InboundRequest, Reading};
use crate::inbound::vendors::{Scheme, ValuePlace, Vendor};
use crate::inbound::work::{ReceivedId, event_name};
use crate::value::brand::Brand;
use crate::value::invalid::Invalid;
use crate::value::signature::{BASE64, Content};
use crate::value::time::Time;

pub(crate) const TOLERANCE_SECONDS: u64 = 300;
/// As seconds, this would be in the year 5138.
pub(crate) const LEAST_MILLISECONDS: u64 = 100_000_000_000;

/// How a source's webhooks are checked. Any of its keys may have signed.
pub struct Verifier {
    scheme: Scheme,
    vendor: Vendor,
    keys: Vec<SecretSlice<u8>>,
}

/// A request whose signature holds.
#[derive(Debug, PartialEq, Eq)]
pub enum VerifiedRequest {
    Event(Facts),
    /// The vendor is checking the URL, and expects this answer.
    Challenge(Value),
}

#[derive(Debug, PartialEq, Eq)]
pub struct Facts {
    /// `None` if nothing tells a copy of it from a new event with the same body.
    pub id: Option<ReceivedId>,
    pub kind: Option<String>,
    /// Those that are passed on.
    pub headers: BTreeMap<String, String>,
    /// Slack shows whatever we answer to the person who typed a command or clicked.
    pub wants_empty_answer: bool,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Rejection {
    #[error("the header {0} is missing")]
    MissingHeader(String),
    #[error("the signature's timestamp is not Unix seconds")]
    BadTimestamp,
    #[error("the signature's timestamp is {0} s off, and 300 s are allowed; check both clocks")]
    Stale(u64),
    #[error("no signature matches; check the secret, and that the body is the raw bytes that were signed")]
    Mismatch,
    /// Under the scheme `hmac`, whose description may be wrong.
    #[error(
        "no signature matches: the header {0} does not have the described form; check the signature's value, encoding and algorithm"
    )]
    OtherForm(String),
    #[error("the event id header, which is not signed, differs from the body's id")]
    IdMismatch,
    /// Only from [`Verifier::verify`]. The signature holds.
    #[error("{0} must hold the event's id, of 1 to 1,024 bytes")]
    NoId(&'static str),
    /// Only from [`FormatCheck`](crate::render::check::FormatCheck).
    #[error("the signature matches, but the format would not send this request: {0}")]
    Unlike(String),
}

/// Unlike for sending, a short secret is allowed: it is the other side's choice.
fn key_of(scheme: Scheme, secret: &str) -> Result<SecretSlice<u8>, &'static str> {
    let bare = secret.strip_prefix("whsec_").unwrap_or(secret);
    match scheme {
        _ if bare.is_empty() => Err("is empty; paste the whole secret"),
        Scheme::Standard => {
            BASE64.decode(bare).map(Into::into).map_err(|_| "is not base64 after whsec_; paste it again")
        }
        _ => Ok(secret.as_bytes().to_vec().into()),
    }
}

impl Verifier {
    /// For a built-in scheme.
    pub fn new(scheme: Scheme, secrets: &[SecretString], brand: Brand) -> Result<Self, Invalid> {
        let undescribed = || Invalid::new("the scheme `hmac` needs a source with a `signature`");
        Self::for_vendor(scheme, Vendor::built_in(scheme, &brand).ok_or_else(undescribed)?, secrets)
    }

    pub(crate) fn for_vendor(scheme: Scheme, vendor: Vendor, secrets: &[SecretString]) -> Result<Self, Invalid> {
        let key = |(index, secret): (usize, &SecretString)| {
            key_of(scheme, secret.expose_secret().trim()).map_err(|why| Invalid(format!("secrets[{index}] {why}")))
        };
        Ok(Self { scheme, vendor, keys: secrets.iter().enumerate().map(key).collect::<Result<_, _>>()? })
    }

    pub fn scheme(&self) -> Scheme {
        self.scheme
    }

    pub fn signs_url(&self) -> bool {
        self.vendor.signature.signs("url")
    }

    pub fn accept(&self, request: &InboundRequest<'_>, unix_seconds: u64) -> Result<VerifiedRequest, Rejection> {
        let reading = Reading::new(&self.vendor, request);
        let (key, timestamp) = self.check_signature(&reading, unix_seconds)?;
        if let Some(answer) = self.vendor.challenge.and_then(|challenge| reading.answer_to(challenge, key)) {
            return Ok(VerifiedRequest::Challenge(answer));
        }
        let (own_id, kind) = (reading.first_of(&self.vendor.id), reading.first_of(&self.vendor.kind));
        let copy = self.vendor.id_copy.as_ref().and_then(|name| reading.header(name));
        if copy.zip(own_id.as_ref()).is_some_and(|(copy, id)| copy != id) {
            return Err(Rejection::IdMismatch);
        }
        let id = own_id.or_else(|| self.shopifys_event_id(&reading, kind.as_deref())).map(ReceivedId::fitting);
        let is_slack = reading.header("user-agent").is_some_and(|agent| agent.starts_with("Slackbot"));
        Ok(VerifiedRequest::Event(Facts {
            id: id.or_else(|| Some(ReceivedId::hash_of(&[timestamp?.as_bytes(), b".", request.body]))),
            kind: kind.and_then(event_name),
            headers: reading.passed_headers(),
            wants_empty_answer: is_slack && reading.json().is_none(),
        }))
    }

    /// Gives the key that signed, and the timestamp if that is signed.
    fn check_signature<'r>(&self, reading: &Reading<'r>, now: u64) -> Result<(&[u8], Option<&'r str>), Rejection> {
        let (signature, InboundRequest { body, url, .. }) = (&self.vendor.signature, reading.request);
        let required = |name: &str| reading.header(name).ok_or_else(|| Rejection::MissingHeader(name.to_lowercase()));
        let offered = signature.read(required(signature.header.as_str())?);
        if offered.signatures.is_empty() && self.scheme == Scheme::Hmac {
            return Err(Rejection::OtherForm(signature.header.as_str().to_lowercase()));
        }
        let id = match (signature.signs("id"), self.vendor.id.first()) {
            (true, Some(ValuePlace::Header(name))) => required(name)?.to_owned(),
            (true, _) => reading.first_of(&self.vendor.id).unwrap_or_default(),
            (false, _) => String::new(),
        };
        let timestamps = match &signature.timestamp_header {
            Some(name) if signature.signs("timestamp") && !signature.has_timestamp_in_value() => {
                &[required(name.as_str())?][..]
            }
            _ => &offered.timestamps,
        };
        let first_time = || timestamps.iter().find_map(|text| Some((*text, self.seconds_in(text)?)));
        let sent = signature.signs("timestamp").then(|| first_time().ok_or(Rejection::BadTimestamp)).transpose()?;

        let content = Content { body, timestamp: sent.map_or("", |(text, _)| text), id: &id, url };
        let has_signed = |key: &&[u8]| offered.has(&signature.mac(key, &content));
        let key = self.keys.iter().map(|key| key.expose_secret()).find(has_signed).ok_or(Rejection::Mismatch)?;
        match sent.map(|(_, seconds)| seconds.abs_diff(now)) {
            Some(off) if off > TOLERANCE_SECONDS => Err(Rejection::Stale(off)),
            _ => Ok((key, sent.map(|(text, _)| text))),
        }
    }

    /// Other vendors also count in milliseconds, or write RFC 3339.
    fn seconds_in(&self, timestamp: &str) -> Option<u64> {
        match timestamp.parse::<u64>() {
            number if self.scheme != Scheme::Hmac => number.ok(),
            Ok(number) => Some(if number >= LEAST_MILLISECONDS { number / 1000 } else { number }),
            Err(_) => timestamp.parse().ok().map(Time::unix_seconds),
        }
    }

    /// For want of a webhook id. One event id can cover several topics, so the topic is part of it.
    fn shopifys_event_id(&self, reading: &Reading<'_>, topic: Option<&str>) -> Option<String> {
        let event = reading.header("x-shopify-event-id").filter(|_| self.scheme == Scheme::Shopify)?;
        Some(topic.map_or(event.into(), |topic| format!("{event}@{topic}")))
    }
}

#[cfg(test)]
mod tests;
