//! The retentions that an account has had.
//!
//! An event is kept no longer than the retention under which it was accepted. So raising the retention does not bring
//! back an event that has expired, and can leave a hole in the feed that today's policy does not show.
//!
//! Lowering the retention hides older events at once. They are [purged](crate::job::purge) only once the retention has
//! been that low for 14 days, since deliveries may still wait for them.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::timing::MAX_WAIT;
use crate::value::time::{Time, minutes, seconds};

const MAX_PERIODS: usize = 20;
/// For this long after a change of the retention, a publish that was under way may still use the earlier retention.
const PUBLISH_MARGIN: Duration = minutes(1);

/// A time in which one retention was in force. A period lasts until the next begins.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct RetentionPeriod {
    from: Time,
    /// The retention.
    seconds: u64,
}

/// An account's retentions, oldest first. The list is empty for an account of format 1, until its next publish or
/// change.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Retentions(Vec<RetentionPeriod>);

impl Retentions {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether `retention` is the latest that was noted.
    pub fn ends_with(&self, retention: Duration) -> bool {
        self.0.last().is_some_and(|last| seconds(last.seconds) == retention)
    }

    /// Notes that `retention` is in force. A new period begins if the retention has changed.
    pub(crate) fn note(&mut self, retention: Duration, now: Time) {
        if !self.ends_with(retention) {
            let from = if self.is_empty() { Time::MIN } else { now };
            self.0.push(RetentionPeriod { from, seconds: retention.as_secs() });
        }
        // Merge the two oldest periods. The shorter retention stays, so that no hole in the feed is forgotten.
        if self.0.len() > MAX_PERIODS {
            let second = self.0.remove(1);
            self.0[0].seconds = self.0[0].seconds.min(second.seconds);
        }
    }

    /// Whether an event that was accepted at `since` or later may be gone, because its own retention has ended or
    /// because it was purged.
    pub fn may_have_expired_since(&self, since: Time, now: Time) -> bool {
        self.periods().any(|(period, end)| {
            let may_have_expired = since <= end && since.max(period.from) + seconds(period.seconds) < now;
            let may_be_purged = since < self.purge_before(end.min(now));
            may_have_expired || may_be_purged
        })
    }

    /// Returns the time before which everything may be removed `now`, whichever retention it was stored with.
    pub fn purge_before(&self, now: Time) -> Time {
        let window_start = now - MAX_WAIT - PUBLISH_MARGIN;
        // The first period can stand for several, of which only the shortest is known.
        if self.0.get(1).is_none_or(|second| window_start < second.from) {
            return Time::MIN;
        }

        let recent = self.periods().filter(|(period, end)| period.from < now && window_start < *end);
        window_start - seconds(recent.map(|(period, _)| period.seconds).max().unwrap_or(0))
    }

    /// When today's retention will have been in force for long enough that a purge may go by it.
    pub(crate) fn first_purge_at(&self) -> Time {
        self.0.last().map_or(Time::MIN, |last| last.from) + MAX_WAIT + PUBLISH_MARGIN
    }

    /// The latest time at which an item was made that is stored for longer than today's retention. `None` if the
    /// retention has never been longer.
    pub(crate) fn outlasting_until(&self) -> Option<Time> {
        let today = self.0.last()?.seconds;
        let (_, end) = self.periods().filter(|(period, _)| period.seconds > today).last()?;
        // The replay of an event from before the change is stored for as long as that event.
        Some(end + PUBLISH_MARGIN + seconds(today))
    }

    /// The range of time whose events today's retention hides, and the retention `raised` would show again. `None` if
    /// there are no such events.
    pub fn shown_again_by(&self, raised: Duration, now: Time) -> Option<(Time, Time)> {
        let today = seconds(self.0.last()?.seconds);
        let was_longer = self.0.iter().any(|period| seconds(period.seconds) > today);
        (was_longer && raised > today).then(|| (now - raised, now - today))
    }

    /// The latest time at which the retention of an event can end, if the event was accepted `at`.
    pub fn end_for(&self, at: Time) -> Time {
        let periods =
            self.periods().filter(|(period, end)| period.from - PUBLISH_MARGIN <= at && at <= *end + PUBLISH_MARGIN);
        at + seconds(periods.map(|(period, _)| period.seconds).max().unwrap_or(0))
    }

    /// Each period, with the time at which it ends.
    fn periods(&self) -> impl Iterator<Item = (&RetentionPeriod, Time)> {
        let ends = self.0.iter().skip(1).map(|next| next.from).chain([Time::MAX]);
        self.0.iter().zip(ends)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::value::time::days;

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
            assert_eq!(retentions.may_have_expired_since(day(since), day(now)), has_gap, "since {since}, on {now}");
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
        assert!(
            retentions.may_have_expired_since(day(1), day(100))
                && !retentions.may_have_expired_since(day(90), day(100))
        );
    }

    #[test]
    fn a_shorter_retention_purges_once_it_has_held_for_14_days() {
        let just_after = |number| day(number) + PUBLISH_MARGIN;
        let mut retentions = Retentions::default();
        for (retention, from) in [(30, 0), (1, 100), (2, 110)] {
            retentions.note(days(retention), day(from));
        }
        let purged = [113, 114, 130].map(|today| retentions.purge_before(just_after(today)));
        assert_eq!(purged, [Time::MIN, day(98), day(114)]);
        assert_eq!(retentions.outlasting_until(), Some(just_after(102)));

        retentions.note(days(30), day(115));
        assert_eq!(retentions.outlasting_until(), None);
        assert!(retentions.may_have_expired_since(day(97), day(116)));
    }
}
