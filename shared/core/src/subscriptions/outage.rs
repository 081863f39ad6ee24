//! An outage: the time for which a subscription was failing or off, until what it is owed has been resent.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::delivery::{Delivery, Status};
use crate::event::CLOCK_SKEW;
use crate::history::EventResult;
use crate::ids::Seq;
use crate::policy::{MAX_WAIT, Policy};
use crate::replay::{Replay, ReplayStatus, Selection};
use crate::subscription::Subscription;
use crate::time::{Time, minutes};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outage {
    /// When its failure clock started, or else when it was turned off.
    pub since: Time,
    /// When it was turned on again.
    pub until: Time,
    /// The latest replay that was started for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replay: Option<Seq>,
}

/// What the replay of an outage covers.
///
/// A delivery that was waiting when the outage began fails in it, though its event is older. So the replay
/// walks the outage first, and then the earlier events, of which it takes only those.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Owed {
    pub since: Time,
    pub until: Time,
    /// No event that is owed is older.
    pub reach: Time,
}

impl Subscription {
    /// The outage that it is in or has come out of, unless that was settled or its events are past retention.
    pub fn open_outage(&self, policy: &Policy, now: Time) -> Option<Outage> {
        let earlier = self.outage.clone().filter(|outage| now < outage.until + policy.retention());
        let Some(off_at) = self.last_off_at.filter(|_| !self.is_active()) else { return earlier };
        let starts = self.failing.iter().map(|failing| failing.since).chain(earlier.map(|earlier| earlier.since));
        Some(Outage { since: starts.fold(off_at, Time::min), until: now, replay: None })
    }

    /// Turns it on, and notes what it is owed.
    pub fn resume_after_outage(&mut self, policy: &Policy, now: Time) {
        self.outage = self.open_outage(policy, now);
        self.resume();
    }
}

impl Outage {
    /// `rows` are all that were made from [`MAX_WAIT`] before it to its end, if those are known.
    pub fn owed(&self, rows: Option<&[Delivery]>, policy: &Policy, now: Time) -> Owed {
        let failed_in_it = |row: &&Delivery| {
            row.status() == Status::Failed && row.finished().is_some_and(|finished| finished.at >= self.since)
        };
        let reach = match rows {
            Some(rows) => rows.iter().filter(failed_in_it).map(|row| row.event_seq.time()).fold(self.since, Time::min),
            None => self.since.min(now - policy.retention()),
        };
        // A publish that is under way may have read the subscription while it was still off.
        Owed { since: self.since, until: now.min(self.until + minutes(1)), reach: reach - CLOCK_SKEW }
    }

    /// Whether `replay` has sent all that is owed for it.
    pub fn is_settled_by(&self, replay: &Replay, asked_for: &Selection) -> bool {
        let Selection::Range { since, until, kind: None, .. } = asked_for else { return false };
        let (since, until) = replay.owed.map_or((*since + MAX_WAIT, *until), |owed| (owed.since, owed.until));
        let takes_both = asked_for.includes(EventResult::Failed) && asked_for.includes(EventResult::Missed);
        let is_whole = replay.status == ReplayStatus::Done && !replay.dry_run && replay.resending.is_none();
        is_whole && takes_both && since <= self.since && until >= self.until
    }
}

impl Owed {
    /// The outage itself.
    pub fn first_part(self) -> Selection {
        Self::range(self.since, self.until)
    }

    /// What follows the part that `done` is.
    pub(crate) fn part_after(self, done: &Selection) -> Option<Selection> {
        let was_first = matches!(done, Selection::Range { since, .. } if *since == self.since);
        was_first.then(|| Self::range(self.reach, self.since - Duration::from_millis(1)))
    }

    /// Whether it takes an event that was accepted at `accepted`. `ended` is when its last delivery did, at the latest.
    pub fn takes(self, accepted: Time, ended: Option<Time>) -> bool {
        ended.unwrap_or(accepted + CLOCK_SKEW) >= self.since
    }

    fn range(since: Time, until: Time) -> Selection {
        Selection::Range {
            since,
            until,
            kind: None,
            include: vec![EventResult::Failed, EventResult::Missed],
            after: None,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::samples::*;
    use crate::time::days;

    fn span(subscription: &Subscription, second: u64) -> Option<(Time, Time)> {
        subscription.open_outage(&policy(json!({})), at(second)).map(|outage| (outage.since, outage.until))
    }

    #[test]
    fn it_runs_from_the_first_failure_until_it_is_on_again_and_takes_in_an_unsettled_one() {
        let (policy, mut subscription) = (policy(json!({})), subscription());
        subscription.observe(&row(), &answered(500, 100), &policy);
        assert_eq!(span(&subscription, 150), None);
        subscription.pause(&policy, at(200));
        assert_eq!(span(&subscription, 250), Some((at(100), at(250))));
        subscription.resume_after_outage(&policy, at(300));
        subscription.resume_after_outage(&policy, at(350));
        assert_eq!(span(&subscription, 400), Some((at(100), at(300))));
        subscription.pause(&policy, at(500));
        subscription.resume_after_outage(&policy, at(600));
        assert_eq!(span(&subscription, 700), Some((at(100), at(600))));
        assert_eq!(span(&subscription, 600 + days(30).as_secs()), None);
    }

    #[test]
    fn it_reaches_back_to_what_failed_in_it_or_else_over_all_of_the_retention() {
        let (policy, outage) =
            (policy(json!({"retention": 3600})), Outage { since: at(5000), until: at(5100), replay: None });
        let reach = |rows| outage.owed(rows, &policy, at(6000)).reach + CLOCK_SKEW;
        let [before, within] = [4999, 5000].map(|second| [row().closed("off", &policy, at(second))]);
        assert_eq!([reach(Some(&before)), reach(Some(&within)), reach(None)], [at(5000), at(0), at(2400)]);
    }

    #[test]
    fn its_replay_walks_the_outage_and_then_what_came_before_and_only_then_settles_it() {
        let outage = Outage { since: at(500), until: at(600), replay: None };
        let owed = outage.owed(Some(&[]), &policy(json!({})), at(1000));
        let mut replay =
            Replay { owed: Some(owed), ..Replay::new(Seq::first_at(at(1000)), &subscription(), owed.first_part()) };
        replay.finish();
        assert_eq!(replay.selection, Owed::range(at(490), at(500) - Duration::from_millis(1)));
        assert!(!outage.is_settled_by(&replay, &replay.selection));
        replay.finish();
        assert!(outage.is_settled_by(&replay, &owed.first_part()));
        assert!(!Outage { until: at(900), ..outage }.is_settled_by(&replay, &owed.first_part()));
    }
}
