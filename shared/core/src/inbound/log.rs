//! The inbound log's records, and the bodies that are too large to be carried.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;

use crate::inbound::work::Arrival;
use crate::render::signing::hmac_sha256;
use crate::value::ids::Seq;
use crate::value::time::{Time, days, minutes};

/// As long as a queue keeps a message.
const LINK_LIFE: Duration = days(14);

/// A body that is stored in parts.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct KeptBody {
    pub id: Seq,
    /// Random. It signs the links to this body, so that a link needs no item of its own.
    pub key: String,
    pub parts: usize,
}

/// The last part of a `bodyUrl`.
pub struct BodyToken<'a> {
    pub body: Seq,
    until: Time,
    text: &'a str,
}

impl<'a> BodyToken<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let (body, rest) = text.split_once('-')?;
        Some(Self { body: body.parse().ok()?, until: Time::from_millis(rest.split_once('-')?.0.parse().ok()?), text })
    }
}

impl KeptBody {
    /// A replay on the last day of the log gives a link that must work for its whole life.
    pub fn stored_until(keep: Duration, now: Time) -> Time {
        now + keep + LINK_LIFE + days(1)
    }

    /// The token of a link that is made `now`. It has a minute more, for the message to be sent.
    pub fn token(&self, now: Time) -> String {
        self.token_until(now + LINK_LIFE + minutes(1))
    }

    pub fn opens_with(&self, token: &BodyToken<'_>, now: Time) -> bool {
        now < token.until && self.token_until(token.until).as_bytes().ct_eq(token.text.as_bytes()).into()
    }

    fn token_until(&self, until: Time) -> String {
        let signed = format!("{}-{}", self.id, until.millis());
        format!("{signed}-{}", hex::encode(hmac_sha256(self.key.as_bytes(), &[signed.as_bytes()])))
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum LoggedBody {
    Compressed(#[serde(with = "serde_bytes")] Vec<u8>),
    Kept(KeptBody),
}

/// An event in the log, found by its id.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct InboundRecord {
    pub arrival: Arrival,
    pub body: LoggedBody,
    pub until: Time,
}

/// Its place in the log's list. It has no headers, to keep it small.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct InboundEntry {
    pub position: Seq,
    pub arrival: Arrival,
    pub until: Time,
}

impl InboundRecord {
    pub fn entry(&self, position: Seq) -> InboundEntry {
        InboundEntry {
            position,
            arrival: Arrival { headers: Default::default(), ..self.arrival.clone() },
            until: self.until,
        }
    }
}

/// `until` is its own end, and `keep` today's setting. A shorter one hides it at once, and a longer one adds nothing.
pub fn is_shown(arrival: &Arrival, until: Time, keep: Duration, now: Time) -> bool {
    now < until.min(arrival.received_at + keep)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::at;

    #[test]
    fn a_token_opens_one_body_for_fourteen_days_and_cannot_be_lengthened() {
        let body = KeptBody { id: Seq::first_at(at(0)), key: "a".into(), parts: 1 };
        let opens = |body: &KeptBody, token: &str, now| body.opens_with(&BodyToken::parse(token).unwrap(), now);
        let token = body.token(at(0));
        assert!(opens(&body, &token, at(0) + days(14)) && !opens(&body, &token, at(60) + days(14)));
        assert!(!opens(&KeptBody { key: "b".into(), ..body.clone() }, &token, at(0)));
        assert!(!opens(&body, &token.replacen('-', "-9", 1), at(0)));
    }
}
