//! The latest requests that a source refused. Anyone can cause one, so little is kept and seldom written.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::value::ids::SourceName;
use crate::value::time::{Time, minutes};

/// So many of one kind are kept, and no more are written in a minute.
const KEPT: usize = 5;
const MAX_REASON_BYTES: usize = 400;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct RefusedRequest {
    pub at: Time,
    pub status: u16,
    /// Our own words. It never repeats what a request held, so a source has only a few kinds.
    pub reason: String,
}

/// Those of one kind, so that a flood of one cannot push out another.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Refusals {
    pub source: SourceName,
    pub kind: String,
    /// Oldest first.
    pub latest: Vec<RefusedRequest>,
    pub until: Time,
}

impl Refusals {
    /// None yet, of the kind of `refusal`. Reasons that differ only in their numbers are of one kind.
    pub fn like(source: &SourceName, refusal: &RefusedRequest) -> Self {
        let words = refusal.reason.replace(|c: char| c.is_ascii_digit(), "");
        let kind = format!("{}#{}", refusal.status, hex::encode(&Sha256::digest(words)[..8]));
        Self { source: source.clone(), kind, latest: Vec::new(), until: refusal.at }
    }

    /// False if it has had its share for this minute, and stays as it is.
    pub fn add(&mut self, refusal: &RefusedRequest, until: Time) -> bool {
        if self.latest.len() >= KEPT {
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
        let like = |refusal| Refusals::like(&"shop".parse().unwrap(), &refusal);
        let mut refusals = like(stale(0));
        let written: Vec<u64> = (0..62).filter(|second| refusals.add(&stale(*second), at(999))).collect();
        assert_eq!((written, refusals.latest.len()), (vec![0, 1, 2, 3, 4, 60, 61], 5));
        assert!(
            like(stale(500)).kind == refusals.kind
                && like(RefusedRequest { reason: "other".into(), ..stale(0) }).kind != refusals.kind
        );
    }
}
