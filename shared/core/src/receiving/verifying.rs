//! Checks a received webhook's signature over its raw bytes, and finds its event id.

use std::cell::LazyCell;

use base64::Engine;
use http::HeaderMap;
use secrecy::ExposeSecret;
use subtle::{Choice, ConstantTimeEq};

use crate::document::Document;
use crate::signing::{BASE64, hmac_sha256};
use crate::sources::{Scheme, Verifier};
use crate::work::{ReceivedId, scalar_text};

const TOLERANCE_SECONDS: u64 = 300;

#[derive(Debug, PartialEq, Eq)]
pub enum Verified {
    Event(ReceivedId),
    /// Slack's check of the URL, to be echoed.
    Challenge(String),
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
    #[error("the event id header, which is not signed, differs from the body's id")]
    IdMismatch,
    /// The signature holds.
    #[error("{0} must hold the event's id, of 1 to 1,024 bytes")]
    NoId(&'static str),
}

/// What a request claims: that the MAC of `prefix` and its body is one of `signatures`.
struct Claim<'a> {
    prefix: String,
    timestamp: Option<&'a str>,
    signatures: Vec<Vec<u8>>,
}

/// The first of `names` that is there.
fn header<'a>(headers: &'a HeaderMap, names: &[&str]) -> Result<&'a str, Rejection> {
    let found = names.iter().find_map(|name| headers.get(*name)?.to_str().ok());
    found.ok_or_else(|| Rejection::MissingHeader(names[0].to_owned()))
}

/// `t=SECONDS,v1=HEX,v1=HEX`.
fn stripe_style(value: &str) -> Result<Claim<'_>, Rejection> {
    let values = |name: &'static str| value.split(',').filter_map(move |pair| pair.trim().strip_prefix(name));
    let timestamp = values("t=").next().ok_or(Rejection::BadTimestamp)?;
    let signatures = values("v1=").filter_map(|text| hex::decode(text).ok()).collect();
    Ok(Claim { prefix: format!("{timestamp}."), timestamp: Some(timestamp), signatures })
}

impl Verifier {
    pub fn verify(&self, headers: &HeaderMap, body: &[u8], unix_seconds: u64) -> Result<Verified, Rejection> {
        let claim = self.claim(headers)?;
        let sent_at = claim.timestamp.map(str::parse::<u64>).transpose().map_err(|_| Rejection::BadTimestamp)?;
        let mut matches = Choice::from(0);
        for key in &self.keys {
            let mac = hmac_sha256(key.expose_secret(), &[claim.prefix.as_bytes(), body]);
            claim.signatures.iter().for_each(|signature| matches |= signature.ct_eq(&mac));
        }
        match sent_at.map(|sent_at| sent_at.abs_diff(unix_seconds)) {
            _ if !bool::from(matches) => Err(Rejection::Mismatch),
            Some(off) if off > TOLERANCE_SECONDS => Err(Rejection::Stale(off)),
            _ => self.identify(headers, body),
        }
    }

    fn claim<'a>(&self, headers: &'a HeaderMap) -> Result<Claim<'a>, Rejection> {
        let hex_after = |prefix: &str, value: &str| value.strip_prefix(prefix).and_then(|text| hex::decode(text).ok());
        let of_body = |signature: Option<Vec<u8>>| Claim {
            prefix: String::new(),
            timestamp: None,
            signatures: Vec::from_iter(signature),
        };
        Ok(match self.scheme {
            Scheme::Standard => {
                let id = header(headers, &["webhook-id", "svix-id"])?;
                let timestamp = header(headers, &["webhook-timestamp", "svix-timestamp"])?;
                let listed = header(headers, &["webhook-signature", "svix-signature"])?.split(' ');
                let signatures = listed.filter_map(|one| BASE64.decode(one.strip_prefix("v1,")?).ok()).collect();
                Claim { prefix: format!("{id}.{timestamp}."), timestamp: Some(timestamp), signatures }
            }
            Scheme::Branded => stripe_style(header(headers, &[&self.brand.header_names()[2]])?)?,
            Scheme::Stripe => stripe_style(header(headers, &["stripe-signature"])?)?,
            Scheme::Github => of_body(hex_after("sha256=", header(headers, &["x-hub-signature-256"])?)),
            Scheme::Shopify => of_body(BASE64.decode(header(headers, &["x-shopify-hmac-sha256"])?).ok()),
            Scheme::Slack => {
                let signatures = Vec::from_iter(hex_after("v0=", header(headers, &["x-slack-signature"])?));
                let timestamp = header(headers, &["x-slack-request-timestamp"])?;
                Claim { prefix: format!("v0:{timestamp}:"), timestamp: Some(timestamp), signatures }
            }
        })
    }

    fn identify(&self, headers: &HeaderMap, body: &[u8]) -> Result<Verified, Rejection> {
        let in_header = |names: &[&str]| header(headers, names).ok().map(str::to_owned);
        let json: LazyCell<Option<Document<'_>>, _> = LazyCell::new(|| serde_json::from_slice(body).ok());
        let in_body = |pointer: &str| scalar_text(json.as_ref()?.at(pointer)?.text());
        let (place, id) = match self.scheme {
            Scheme::Standard => ("the header webhook-id", in_header(&["webhook-id", "svix-id"])),
            Scheme::Github => ("the header X-GitHub-Delivery", in_header(&["x-github-delivery"])),
            Scheme::Shopify => {
                ("the header X-Shopify-Event-Id", in_header(&["x-shopify-event-id", "x-shopify-webhook-id"]))
            }
            Scheme::Stripe | Scheme::Branded => ("the body's `id`", in_body("/id")),
            Scheme::Slack if in_body("/type").as_deref() == Some("url_verification") => {
                return Ok(Verified::Challenge(in_body("/challenge").unwrap_or_default()));
            }
            Scheme::Slack => ("the body's `event_id`", in_body("/event_id")),
        };
        let id: ReceivedId = id.and_then(|id| id.try_into().ok()).ok_or(Rejection::NoId(place))?;
        let named = in_header(&[&self.brand.header_names()[0]]).filter(|_| self.scheme == Scheme::Branded);
        if named.is_some_and(|named| named != id.as_str()) {
            return Err(Rejection::IdMismatch);
        }
        Ok(Verified::Event(id))
    }
}
