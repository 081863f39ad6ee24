//! The latest requests that the receiver refused for a source. Anyone can cause a refusal, so few are kept, and they
//! are seldom written.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::value::ids::SourceName;
use crate::value::time::{Time, minutes};

/// How many refusals of one kind are kept, and also how many may be written in a minute.
const MAX_PER_KIND: usize = 5;
const MAX_REASON_BYTES: usize = 400;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct RefusedRequest {
    pub at: Time,
    pub status: u16,
    /// Why the request was refused, in Surehook's words. The text never repeats what a request held, so a source has
    /// only a few kinds of refusal.
    pub reason: String,
}

/// A source's latest refusals of one kind. Kinds are stored apart, so that a flood of one kind cannot push out another.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Refusals {
    pub source: SourceName,
    /// The status and a hash of the reason.
    pub kind: String,
    /// Oldest first.
    pub latest: Vec<RefusedRequest>,
    /// When the item expires.
    pub until: Time,
}

impl Refusals {
    /// An empty list for the kind of `refusal`. Reasons that differ only in their numbers are of one kind.
    pub fn empty_for(source: &SourceName, refusal: &RefusedRequest) -> Self {
        let words = refusal.reason.replace(|c: char| c.is_ascii_digit(), "");
        let kind = format!("{}#{}", refusal.status, hex::encode(&Sha256::digest(words)[..8]));
        Self { source: source.clone(), kind, latest: Vec::new(), until: refusal.at }
    }

    /// Adds `refusal`, and keeps the list `until` then. Returns false, and changes nothing, if this kind has used up
    /// its writes for the minute.
    pub fn add(&mut self, refusal: &RefusedRequest, until: Time) -> bool {
        if self.latest.len() >= MAX_PER_KIND {
            if refusal.at < self.latest[0].at + minutes(1) {
                return false;
            }
            self.latest.remove(0);
        }
        let reason = refusal.reason[..refusal.reason.floor_char_boundary(MAX_REASON_BYTES)].to_owned();
        self.latest.push(RefusedRequest { reason, ..*refusal });
        self.until = until;
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::at;

    #[test]
    fn a_flood_of_one_kind_is_written_five_times_a_minute() {
        let stale =
            |second: u64| RefusedRequest { at: at(second), status: 401, reason: format!("it is {second} s off") };
        let empty_for = |refusal| Refusals::empty_for(&"shop".parse().unwrap(), &refusal);
        let mut refusals = empty_for(stale(0));
        let written: Vec<u64> = (0..62).filter(|second| refusals.add(&stale(*second), at(999))).collect();
        assert_eq!((written, refusals.latest.len()), (vec![0, 1, 2, 3, 4, 60, 61], 5));
        assert!(
            empty_for(stale(500)).kind == refusals.kind
                && empty_for(RefusedRequest { reason: "other".into(), ..stale(0) }).kind != refusals.kind
        );
    }
}
