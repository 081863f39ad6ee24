//! The time in an upgrade when functions of an earlier format may still run.
//!
//! Until it is over, the new ones write nothing that those could not read. So a stack update that is
//! rolled back leaves a table that the release can go on with.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::time::{Time, minutes};

/// A stack update, and its rollback, take a few minutes.
const LASTS: Duration = minutes(15);
/// A longer gap between the new sweeper's runs may have been a rollback.
const LONGEST_GAP: Duration = minutes(5);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Overlap {
    since: Time,
    swept_at: Time,
    pub is_over: bool,
}

impl Overlap {
    pub fn new(is_over: bool, now: Time) -> Self {
        Self { since: now, swept_at: now, is_over }
    }

    pub fn note_sweep(&mut self, now: Time) {
        if !self.is_over {
            let since = if now.since(self.swept_at) > LONGEST_GAP { now } else { self.since };
            *self = Self { since, swept_at: now, is_over: now.since(since) >= LASTS };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::at;

    #[test]
    fn it_ends_for_good_after_fifteen_minutes_of_sweeps_without_a_gap() {
        let mut overlap = Overlap::new(false, at(0));
        let is_over_after = [5, 10, 16, 21, 26, 30, 31, 99].map(|minute| {
            overlap.note_sweep(at(60 * minute));
            overlap.is_over
        });
        assert_eq!(is_over_after, [false, false, false, false, false, false, true, true]);
    }
}
