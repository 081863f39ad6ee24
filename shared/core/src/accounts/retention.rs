//! The retentions that an account has had.
//!
//! An event is kept no longer than the retention under which it was accepted. So raising the retention
//! brings nothing back, and leaves a gap in the feed that today's policy does not show.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::time::{Time, minutes, seconds};

const MAX_PERIODS: usize = 20;
/// A publish that is under way during a change still uses the retention before it.
const IN_FLIGHT: Duration = minutes(1);

/// It lasts until the next one.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Period {
    from: Time,
    seconds: u64,
}

/// Oldest first. It is empty for an account of format 1, until its next publish or change.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Retentions(Vec<Period>);

impl Retentions {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn ends_with(&self, retention: Duration) -> bool {
        self.0.last().is_some_and(|last| seconds(last.seconds) == retention)
    }

    /// Takes in that `retention` is in force.
    pub fn note(&mut self, retention: Duration, now: Time) {
        if !self.ends_with(retention) {
            self.0.push(Period { from: if self.is_empty() { Time::MIN } else { now }, seconds: retention.as_secs() });
        }
        // The shorter of the two stays, so that no gap is forgotten.
        if self.0.len() > MAX_PERIODS {
            self.0[0].seconds = self.0.remove(1).seconds.min(self.0[0].seconds);
        }
    }

    /// Whether an event that was accepted at `since` or later may have outlived its own retention.
    pub fn has_gap_since(&self, since: Time, now: Time) -> bool {
        let has_gap =
            |(period, end): (&Period, Time)| since <= end && since.max(period.from) + seconds(period.seconds) < now;
        self.periods().any(has_gap)
    }

    /// The latest that the retention of an event can end, if it was accepted `at`.
    pub fn end_for(&self, at: Time) -> Time {
        let periods = self.periods().filter(|(period, end)| period.from - IN_FLIGHT <= at && at <= *end + IN_FLIGHT);
        at + seconds(periods.map(|(period, _)| period.seconds).max().unwrap_or(0))
    }

    /// Each with its end.
    fn periods(&self) -> impl Iterator<Item = (&Period, Time)> {
        self.0.iter().zip(self.0.iter().skip(1).map(|next| next.from).chain([Time::MAX]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::time::days;

    fn day(number: u64) -> Time {
        Time::MIN + days(1000 + number)
    }

    /// Each change is a day and a retention in days.
    fn after(changes: impl IntoIterator<Item = (u64, u64)>) -> Retentions {
        let mut retentions = Retentions::default();
        changes.into_iter().for_each(|(on, retention)| retentions.note(days(retention), day(on)));
        retentions
    }

    #[test]
    fn the_days_of_a_short_retention_are_a_gap_once_it_has_passed() {
        let retentions = after([(0, 30), (10, 2), (15, 30)]);
        for (since, now, has_gap) in [(5, 11, false), (5, 13, true), (14, 15, false), (14, 20, true), (16, 20, false)] {
            assert_eq!(retentions.has_gap_since(day(since), day(now)), has_gap, "since {since}, on {now}");
        }
    }

    #[test]
    fn an_event_ends_by_the_retention_of_its_own_day() {
        let retentions = after([(0, 30), (10, 2), (15, 7)]);
        assert_eq!([5, 10, 11, 16].map(|on| retentions.end_for(day(on))), [35, 40, 13, 23].map(day));
    }

    #[test]
    fn a_long_run_of_changes_stays_small_and_forgets_no_gap() {
        let retentions = after([(0, 500), (1, 1)].into_iter().chain((2..100).map(|on| (on, 500 + on))));
        assert_eq!(retentions.0.len(), MAX_PERIODS);
        assert!(retentions.has_gap_since(day(1), day(100)) && !retentions.has_gap_since(day(90), day(100)));
    }
}
