//! All that counting needs to know of one row.
//!
//! A row that is removed before it has been counted for good leaves its summary behind. A count reads the rows and then
//! those summaries, so it meets each delivery at least once, and keeps [one summary](one_for_each) for each.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

use crate::counts::Counts;
use crate::counts::latency::Latency;
use crate::delivery::Delivery;
use crate::delivery::standing::Standing;
use crate::planted::is_bug_planted;
use crate::value::ids::Seq;
use crate::value::time::Time;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RowSummary {
    pub seq: Seq,
    /// See [`Delivery::completed_at`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    completed_at: Option<Time>,
    standing: Standing,
    /// When the row was stored as finished. `None` while it waits.
    pub finished_at: Option<Time>,
    attempts: u32,
    latencies: Vec<Latency>,
}

impl RowSummary {
    pub fn of(row: &Delivery) -> Self {
        Self {
            seq: row.id.seq.clone(),
            completed_at: row.completed_at,
            standing: row.standing(),
            finished_at: row.finished().map(|finished| finished.stored_at.unwrap_or(finished.at)),
            attempts: row.attempts_made(),
            latencies: row.earlier_latencies.iter().copied().chain(row.attempts.iter().map(Latency::of)).collect(),
        }
    }

    /// The summary of a row that is gone by `now`. If the row was still waiting, it has thereby failed.
    pub fn of_removed(row: &Delivery, now: Time) -> Self {
        let summary = Self::of(row);
        Self { finished_at: summary.finished_at.or(Some(now)), ..summary.failed_if_waiting() }
    }

    /// Returns the summary of a row that will not be sent again, although that may not be stored yet.
    pub fn failed_if_waiting(self) -> Self {
        match self.standing {
            Standing::Untried | Standing::Retrying => Self { standing: Standing::Failed, ..self },
            Standing::Delivered | Standing::Failed | Standing::Canceled => self,
        }
    }

    pub(crate) fn add_to(&self, counts: &mut Counts) {
        counts.deliveries += 1;
        counts.delivered += u64::from(self.standing == Standing::Delivered);
        counts.failed += u64::from(matches!(self.standing, Standing::Failed | Standing::Canceled));
        counts.canceled += u64::from(self.standing == Standing::Canceled);
        counts.attempts += u64::from(self.attempts);
        self.latencies.iter().for_each(|latency| counts.latencies.record(*latency));
    }
}

/// Keeps one of the summaries of each delivery: the one that knows of most attempts. The choice does not depend on
/// their order, so every count makes the same one.
pub fn one_for_each(mut summaries: Vec<RowSummary>) -> Vec<RowSummary> {
    summaries.sort_by_cached_key(|summary| {
        let progress = (summary.attempts, summary.standing == Standing::Delivered);
        (summary.seq.clone(), summary.completed_at, Reverse(progress), summary.finished_at.unwrap_or(Time::MAX))
    });
    if !is_bug_planted("a row is counted beside its summary") {
        summaries.dedup_by(|later, kept| (&later.seq, later.completed_at) == (&kept.seq, kept.completed_at));
    }
    summaries
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::{at, row};

    #[test]
    fn the_summary_with_most_attempts_stands_for_a_delivery_and_a_row_that_was_made_again_is_another() {
        let waiting = RowSummary::of(&row());
        let removed = RowSummary::of_removed(&row(), at(5));
        let answered_late =
            RowSummary { attempts: 1, standing: Standing::Delivered, ..RowSummary::of_removed(&row(), at(9)) };
        let made_again = RowSummary { completed_at: Some(at(60)), ..waiting.clone() };

        assert_eq!(
            one_for_each(vec![waiting.clone(), removed.clone(), removed.clone()]),
            std::slice::from_ref(&removed)
        );
        let all = vec![made_again.clone(), removed, answered_late.clone(), waiting];
        assert_eq!(one_for_each(all), [answered_late, made_again]);
    }
}
