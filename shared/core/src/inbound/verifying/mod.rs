//! Checks a received webhook's signature over its raw bytes, and reads its id and its type.
//!
//! A [`Verifier`] holds a source's vendor and keys. It turns a request into a [`VerifiedRequest`], which is an event or
//! the vendor's check of the URL, or else gives a [`Rejection`].

use std::collections::BTreeMap;

use base64::Engine;
use secrecy::{ExposeSecret, SecretSlice, SecretString};
use serde_json::Value;

use crate::inbound::request::{InboundRequest, RequestReader};
use crate::inbound::vendors::{Scheme, ValuePlace, Vendor};
use crate::inbound::work::{ReceivedId, event_name};
use crate::value::brand::Brand;
use crate::value::invalid::Invalid;
use crate::value::signature::{BASE64, Content};
use crate::value::time::Time;

/// How far a signed timestamp may be from the receiver's clock.
pub(crate) const TOLERANCE_SECONDS: u64 = 300;
/// The smallest timestamp that is taken for milliseconds. As seconds, it would be in the year 5138.
pub(crate) const MIN_UNIX_MILLISECONDS: u64 = 100_000_000_000;

/// Checks a source's webhooks. A signature by any of the source's keys passes.
pub struct Verifier {
    scheme: Scheme,
    vendor: Vendor,
    keys: Vec<SecretSlice<u8>>,
}

/// A request whose signature is valid.
#[derive(Debug, PartialEq, Eq)]
pub enum VerifiedRequest {
    Event(VerifiedEvent),
    /// The vendor is checking the URL, and expects this answer.
    Challenge(Value),
}

/// What a verified webhook says about its event.
#[derive(Debug, PartialEq, Eq)]
pub struct VerifiedEvent {
    /// The id to dedupe on. `None` if nothing tells a retry from a new event with the same body.
    pub id: Option<ReceivedId>,
    pub kind: Option<String>,
    /// The headers that are passed on to the consumer.
    pub headers: BTreeMap<String, String>,
    /// Whether the answer must have no body. Slack shows any body to the person who typed a command or clicked.
    pub wants_empty_answer: bool,
}

/// Why a request does not pass.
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
    /// The signature header does not match the configured form, so the configuration may be wrong.
    #[error(
        "no signature matches: the header {0} does not have the described form; \
        check the signature's value, encoding and algorithm"
    )]
    OtherForm(String),
    #[error("the event id header, which is not signed, differs from the body's id")]
    IdMismatch,
    /// The signature is valid, but a [`FormatCheck`](crate::render::check::FormatCheck) found that the format would
    /// send the request differently.
    #[error("the signature matches, but the format would not send this request: {0}")]
    Unlike(String),
}

impl Verifier {
    /// A verifier for a built-in scheme. Fails for [`Scheme::Hmac`], which needs a description of the signature.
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

    /// Verifies `request` at the time `unix_seconds`, and reads what it says about its event.
    pub fn accept(&self, request: &InboundRequest<'_>, unix_seconds: u64) -> Result<VerifiedRequest, Rejection> {
        let reader = RequestReader::new(&self.vendor, request);
        let (key, timestamp) = self.check_signature(&reader, unix_seconds)?;
        if let Some(answer) = self.vendor.challenge.and_then(|challenge| reader.answer_challenge(challenge, key)) {
            return Ok(VerifiedRequest::Challenge(answer));
        }

        let sent_id = reader.first_of(&self.vendor.id);
        let kind = reader.first_of(&self.vendor.kind);
        let id_copy = self.vendor.id_copy_header.as_ref().and_then(|name| reader.header(name));
        if id_copy.zip(sent_id.as_ref()).is_some_and(|(copy, id)| copy != id) {
            return Err(Rejection::IdMismatch);
        }

        let id = sent_id.or_else(|| self.shopify_event_id(&reader, kind.as_deref())).map(ReceivedId::new_or_hashed);
        // Without an id, the signed timestamp and the body together identify a copy.
        let id =
            id.or_else(|| timestamp.map(|timestamp| ReceivedId::hash_of(&[timestamp.as_bytes(), b".", request.body])));
        let is_slack = reader.header("user-agent").is_some_and(|agent| agent.starts_with("Slackbot"));
        Ok(VerifiedRequest::Event(VerifiedEvent {
            id,
            kind: kind.and_then(event_name),
            headers: reader.passed_headers(),
            wants_empty_answer: is_slack && reader.json().is_none(),
        }))
    }

    /// Checks the signature and its age. Returns the key that signed, and the timestamp if the signature covers one.
    fn check_signature<'r>(&self, reader: &RequestReader<'r>, now: u64) -> Result<(&[u8], Option<&'r str>), Rejection> {
        let signature = &self.vendor.signature;
        let InboundRequest { body, url, .. } = reader.request;
        let required = |name: &str| reader.header(name).ok_or_else(|| Rejection::MissingHeader(name.to_lowercase()));
        let offered = signature.read(required(signature.header.as_str())?);
        if offered.signatures.is_empty() && self.scheme == Scheme::Hmac {
            return Err(Rejection::OtherForm(signature.header.as_str().to_lowercase()));
        }

        let id = match (signature.signs("id"), self.vendor.id.first()) {
            (true, Some(ValuePlace::Header(name))) => required(name)?.to_owned(),
            (true, _) => reader.first_of(&self.vendor.id).unwrap_or_default(),
            (false, _) => String::new(),
        };
        let timestamps = match &signature.timestamp_header {
            Some(name) if signature.signs("timestamp") && !signature.has_timestamp_in_value() => {
                &[required(name.as_str())?][..]
            }
            _ => &offered.timestamps,
        };
        let sent = if signature.signs("timestamp") {
            let first_readable = timestamps.iter().find_map(|text| Some((*text, self.seconds_in(text)?)));
            Some(first_readable.ok_or(Rejection::BadTimestamp)?)
        } else {
            None
        };

        let content = Content { body, timestamp: sent.map_or("", |(text, _)| text), id: &id, url };
        let has_signed = |key: &&[u8]| offered.has(&signature.mac(key, &content));
        let key = self.keys.iter().map(|key| key.expose_secret()).find(has_signed).ok_or(Rejection::Mismatch)?;
        match sent.map(|(_, seconds)| seconds.abs_diff(now)) {
            Some(skew) if skew > TOLERANCE_SECONDS => Err(Rejection::Stale(skew)),
            _ => Ok((key, sent.map(|(text, _)| text))),
        }
    }

    /// Parses `timestamp` into Unix seconds. The scheme `hmac` also takes milliseconds and RFC 3339, which some vendors
    /// send.
    fn seconds_in(&self, timestamp: &str) -> Option<u64> {
        match timestamp.parse::<u64>() {
            number if self.scheme != Scheme::Hmac => number.ok(),
            Ok(number) => Some(if number >= MIN_UNIX_MILLISECONDS { number / 1000 } else { number }),
            Err(_) => timestamp.parse().ok().map(Time::unix_seconds),
        }
    }

    /// The id of a Shopify webhook that has no webhook id. The topic is part of it, since one Shopify event id can
    /// cover several topics.
    fn shopify_event_id(&self, reader: &RequestReader<'_>, topic: Option<&str>) -> Option<String> {
        if self.scheme != Scheme::Shopify {
            return None;
        }
        let event = reader.header("x-shopify-event-id")?;
        Some(topic.map_or(event.into(), |topic| format!("{event}@{topic}")))
    }
}

/// The key that `secret` stands for under `scheme`. Unlike in sending, a short secret is allowed, since the sender
/// chose it.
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

#[cfg(test)]
mod tests;
