//! The upgrade gate: which storage format every running function knows.
//!
//! During a stack update, functions of two versions run side by side. The new ones write nothing that the
//! old ones would misread until the gate has reached their format. So an update that is rolled back leaves
//! a table that the old version can go on with.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::value::time::{Time, minutes};

/// The storage format of this version.
pub const FORMAT: u64 = 4;

/// How long a new version's sweeper must have run before the gate rises. A stack update, and its rollback, take a few
/// minutes.
pub const UPGRADE_DURATION: Duration = minutes(15);
/// A longer pause between the new sweeper's runs may have been a rollback, so the countdown starts again.
const MAX_SWEEP_PAUSE: Duration = minutes(5);

/// The upgrade gate, which is one item in the table.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct UpgradeGate {
    /// The format that all running functions know.
    pub running_format: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    countdown: Option<Countdown>,
}

/// An unbroken series of sweeps by one version whose format is above the gate.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Countdown {
    format: u64,
    since: Time,
    /// When the latest sweep of the series ran.
    swept_at: Time,
}

impl UpgradeGate {
    pub fn at(running_format: u64) -> Self {
        Self { running_format, countdown: None }
    }

    /// Notes that a sweeper of `format` has run. The gate rises to `format` once such sweeps have gone on for
    /// [`UPGRADE_DURATION`] without a long pause.
    pub fn note_sweep(&mut self, format: u64, now: Time) {
        if format <= self.running_format {
            return;
        }

        let is_unbroken =
            |earlier: &Countdown| earlier.format == format && now.since(earlier.swept_at) <= MAX_SWEEP_PAUSE;
        let since = self.countdown.take().filter(is_unbroken).map_or(now, |earlier| earlier.since);
        if now.since(since) >= UPGRADE_DURATION {
            self.running_format = format;
        } else {
            self.countdown = Some(Countdown { format, since, swept_at: now });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::at;

    fn formats_after<const N: usize>(sweeps: [(u64, u64); N]) -> [u64; N] {
        let mut gate = UpgradeGate::at(3);
        sweeps.map(|(format, minute)| {
            gate.note_sweep(format, at(60 * minute));
            gate.running_format
        })
    }

    #[test]
    fn it_rises_for_good_after_fifteen_minutes_of_sweeps_without_a_gap() {
        let sweeps = [0, 5, 10, 16, 21, 26, 30, 31, 99].map(|minute| (4, minute));
        assert_eq!(formats_after(sweeps), [3, 3, 3, 3, 3, 3, 3, 4, 4]);
    }

    #[test]
    fn a_second_upgrade_begins_the_count_again_and_an_older_sweeper_lowers_nothing() {
        let sweeps = [(4, 0), (4, 5), (4, 10), (5, 15), (5, 20), (5, 25), (5, 30), (4, 31)];
        assert_eq!(formats_after(sweeps), [3, 3, 3, 3, 3, 3, 5, 5]);
    }
}
