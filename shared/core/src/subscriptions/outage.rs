//! An outage: the time for which a subscription was failing or off, until what it is owed has been resent.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::delivery::{Delivery, Status, Trigger};
use crate::event::CLOCK_SKEW;
use crate::failure_clock::Failing;
use crate::history::EventResult;
use crate::ids::Seq;
use crate::policy::{MAX_WAIT, Policy};
use crate::replay::{Replay, ReplayStatus, Selection};
use crate::subscription::Subscription;
use crate::time::{Time, minutes, seconds};

/// For so long, a publish may act on a subscription as it read it, and a failure may start no clock.
const BLUR: Duration = minutes(1);
/// Every publish reads the subscription, so it must stay small.
const MAX_BREAKS: usize = 8;

/// Several that follow one another unsettled are one, with breaks.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Outage {
    /// When its failures began, or else when it was turned off.
    pub since: Time,
    /// When it was turned on again, or recovered.
    pub until: Time,
    /// When it was well in between.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub breaks: Vec<(Time, Time)>,
    /// The latest replay that was started for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replay: Option<Seq>,
    /// Whether all that it owes has been queued.
    #[serde(default)]
    was_resent: bool,
    /// Whether a resent delivery has failed for good since the last resend began. It is then owed again.
    #[serde(default)]
    resend_failed: bool,
}

/// What the replay of an outage covers.
///
/// A delivery that was waiting when the outage began fails in it, though its event is older. So the replay
/// walks the outage first, and then earlier events, of which it takes only those.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Owed {
    pub outage: Outage,
    /// Where each part of the walk starts, the likeliest first. Each ends where the one before it starts.
    starts: Vec<Time>,
    until: Time,
}

impl Subscription {
    /// The outage that it is in or has come out of, unless that was settled or its events are past retention.
    pub fn open_outage(&self, policy: &Policy, now: Time) -> Option<Outage> {
        let Some(off_at) = self.last_off_at.filter(|_| !self.is_active()) else { return self.kept_outage(policy, now) };
        let since = self.failing.as_ref().map_or(off_at, |failing| off_at.min(failing.since - BLUR));
        Some(self.outage_since(since, policy, now))
    }

    /// Turns it on, and notes what it is owed.
    pub fn resume_after_outage(&mut self, policy: &Policy, now: Time) {
        if !self.is_active() {
            self.outage = self.open_outage(policy, now);
        }
        self.resume();
    }

    /// Call when a delivered attempt ends `failing`. If that outlasted a delivery's retries, some have failed for good.
    pub(crate) fn note_recovery(&mut self, failing: &Failing, policy: &Policy, now: Time) {
        let retries: u64 = policy.retry_delays.iter().map(|delay| delay + policy.jitter).sum();
        // Well over, since one event that the endpoint cannot take is no outage.
        if failing.last_at.since(failing.since) > seconds(retries) + minutes(15) {
            self.outage = Some(self.outage_since(failing.since - BLUR, policy, now));
        }
    }

    /// `delivery` is as its attempt has left it.
    pub(crate) fn note_failure(&mut self, delivery: &Delivery) {
        let is_lost_resend = delivery.status() == Status::Failed && delivery.trigger == Trigger::Replay;
        self.outage.iter_mut().for_each(|outage| outage.resend_failed |= is_lost_resend);
    }

    fn kept_outage(&self, policy: &Policy, now: Time) -> Option<Outage> {
        let is_open = |outage: &Outage| !outage.was_resent || outage.resend_failed;
        let mut outage =
            self.outage.clone().filter(|outage| is_open(outage) && now < outage.until + policy.retention())?;
        let expired = outage.breaks.partition_point(|(start, _)| *start + policy.retention() <= now);
        outage.since = outage.breaks.drain(..expired).next_back().map_or(outage.since, |(_, end)| end);
        Some(outage)
    }

    fn outage_since(&self, since: Time, policy: &Policy, now: Time) -> Outage {
        let Some(Outage { since: first, until, mut breaks, .. }) = self.kept_outage(policy, now) else {
            return Outage::new(since, now);
        };
        breaks.extend((until + BLUR < since).then_some((until + BLUR, since)));
        if breaks.len() > MAX_BREAKS {
            let shortest = breaks.iter().copied().min_by_key(|(start, end)| end.since(*start));
            breaks.retain(|one| Some(*one) != shortest);
        }
        Outage { breaks, ..Outage::new(first.min(since), now) }
    }
}

impl Outage {
    fn new(since: Time, until: Time) -> Self {
        Self { since, until, breaks: Vec::new(), replay: None, was_resent: false, resend_failed: false }
    }

    pub fn begin_resend(&mut self, replay: &Seq) {
        (self.replay, self.was_resent, self.resend_failed) = (Some(replay.clone()), false, false);
    }

    /// Call when a count has found that nothing is owed. It is kept, since what is still waiting may yet fail.
    pub fn settle(&mut self) {
        (self.was_resent, self.resend_failed) = (true, false);
    }

    /// Call after a slice of any bulk replay, which was for `asked_for`.
    pub fn after_slice_of(&mut self, replay: &Replay, asked_for: &Selection) {
        match self.is_covered_by(replay, asked_for) {
            true if replay.dry_run => self.settle(),
            is_covered => self.was_resent |= is_covered,
        }
    }

    /// `rows` are those that can have waited during it. `are_all` if there were no others.
    pub fn owed(self, rows: &[Delivery], are_all: bool, policy: &Policy, now: Time) -> Owed {
        let failed_in_it = |row: &&Delivery| {
            row.status() == Status::Failed && row.finished().is_some_and(|finished| finished.at >= self.since)
        };
        let seen = rows.iter().filter(failed_in_it).map(|row| row.event_seq.time()).fold(self.since, Time::min);
        let mut starts = vec![self.since, seen - CLOCK_SKEW];
        starts.extend(Some(now - policy.retention()).filter(|oldest| !are_all && *oldest < starts[1]));
        Owed { starts, until: now.min(self.until + BLUR), outage: self }
    }

    /// Whether no publish can still be adding to it.
    pub fn is_over(&self, now: Time) -> bool {
        now >= self.until + BLUR
    }

    /// Whether `replay` has sent all that is owed for it, or has counted that nothing is.
    fn is_covered_by(&self, replay: &Replay, asked_for: &Selection) -> bool {
        let Selection::Range { since, until, kind: None, .. } = asked_for else { return false };
        let (since, until) =
            replay.owed.as_ref().map_or((*since + MAX_WAIT, *until), |owed| (owed.outage.since, owed.until));
        let takes_both = asked_for.includes(EventResult::Failed) && asked_for.includes(EventResult::Missed);
        let leaves_none = !replay.dry_run || (replay.queued == 0 && self.is_over(replay.id.time()));
        let is_whole = replay.status == ReplayStatus::Done && leaves_none && replay.resending.is_none();
        // Publishers may take it for off a while longer. An account's own replay tells them first, so one that runs
        // up to its own start has all that they skipped. The operator's tells nobody.
        let has_told = replay.part_of.is_none() && until >= replay.id.time();
        is_whole && takes_both && since <= self.since + BLUR && until >= self.until && (has_told || self.is_over(until))
    }

    fn holds(&self, time: Time) -> bool {
        time >= self.since && self.breaks.iter().all(|(start, end)| !(*start..*end).contains(&time))
    }
}

impl Owed {
    /// The outage itself.
    pub fn first_part(&self) -> Selection {
        range(self.outage.since, self.until)
    }

    /// What follows the part that `done` is.
    pub(crate) fn part_after(&self, done: &Selection) -> Option<Selection> {
        let Selection::Range { since: reached, .. } = done else { return None };
        Some(range(*self.starts.iter().find(|start| *start < reached)?, *reached - Duration::from_millis(1)))
    }

    /// Whether it takes an event that was accepted at `accepted`. `ended` is when its last delivery did, at the latest.
    pub fn takes(&self, accepted: Time, ended: Option<Time>) -> bool {
        self.outage.holds(accepted) || self.outage.holds(ended.unwrap_or(accepted + CLOCK_SKEW))
    }
}

fn range(since: Time, until: Time) -> Selection {
    Selection::Range { since, until, kind: None, include: vec![EventResult::Failed, EventResult::Missed], after: None }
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

    fn outage(since: u64, until: u64) -> Outage {
        Outage::new(at(since), at(until))
    }

    #[test]
    fn it_runs_from_the_first_failures_until_it_is_on_again() {
        let (policy, mut subscription) = (policy(json!({})), subscription());
        subscription.observe(&row(), &answered(500, 100), &policy);
        assert_eq!(span(&subscription, 150), None);
        subscription.pause(&policy, at(200));
        assert_eq!(span(&subscription, 250), Some((at(40), at(250))));
        subscription.resume_after_outage(&policy, at(300));
        subscription.resume_after_outage(&policy, at(350));
        assert_eq!(span(&subscription, 400), Some((at(40), at(300))));
        assert_eq!(span(&subscription, 300 + days(30).as_secs()), None);
    }

    #[test]
    fn a_later_one_takes_in_an_unsettled_one_and_not_the_time_between() {
        let (policy, mut subscription) = (policy(json!({})), subscription());
        for start in (1..=20).map(|number| number * 10_000) {
            subscription.pause(&policy, at(start));
            subscription.resume_after_outage(&policy, at(start + 100));
        }
        let owed = subscription.open_outage(&policy, at(201_000)).unwrap().owed(&[], true, &policy, at(201_000));
        assert_eq!(owed.outage.breaks.len(), MAX_BREAKS);
        let takes = |accepted, ended: Option<u64>| owed.takes(at(accepted), ended.map(at));
        assert!(takes(10_050, None) && takes(190_050, Some(195_000)) && takes(195_000, Some(200_000)));
        assert!(!takes(195_000, Some(196_000)) && !takes(9000, Some(9500)));
        assert_eq!(span(&subscription, 195_000 + days(30).as_secs()), Some((at(200_000), at(200_100))));
    }

    #[test]
    fn failing_for_longer_than_the_retries_is_one_even_if_it_recovers_by_itself() {
        let policy = policy(json!({"retryDelays": [1000], "jitter": 0}));
        for (last_failure, expected) in [(1100, None), (3000, Some((at(40), at(4000))))] {
            let mut subscription = subscription();
            for (status, second) in [(500, 100), (500, last_failure), (200, 4000)] {
                subscription.observe(&row(), &answered(status, second), &policy);
            }
            assert_eq!(span(&subscription, 5000), expected);
        }
    }

    #[test]
    fn it_reaches_back_to_what_failed_in_it_and_further_if_that_is_not_all_known() {
        let policy = policy(json!({"retention": 3600}));
        let starts = |closed_at, are_all| {
            outage(5000, 5100).owed(&[row().closed("off", &policy, at(closed_at))], are_all, &policy, at(6000)).starts
        };
        assert_eq!(starts(4999, true), [at(5000), at(4990)]);
        assert_eq!(starts(5000, true), [at(5000), at(0) - CLOCK_SKEW]);
        assert_eq!(starts(4999, false), [at(5000), at(4990), at(2400)]);
    }

    #[test]
    fn its_replay_walks_the_outage_and_then_what_came_before_and_only_then_settles_it() {
        let owed = outage(500, 600).owed(&[], true, &policy(json!({})), at(1000));
        let first = owed.first_part();
        let mut replay =
            Replay { owed: Some(owed), ..Replay::new(Seq::first_at(at(1000)), &subscription(), first.clone()) };
        replay.finish();
        assert_eq!(replay.selection, range(at(490), at(500) - Duration::from_millis(1)));
        assert!(!outage(500, 600).is_covered_by(&replay, &first));
        replay.finish();
        assert!(outage(500, 600).is_covered_by(&replay, &first) && !outage(500, 900).is_covered_by(&replay, &first));
        assert!(!outage(500, 600).is_covered_by(&Replay { dry_run: true, queued: 1, ..replay }, &first));
    }

    #[test]
    fn a_replay_that_ends_just_after_it_settles_it_only_if_publishers_were_told_by_then() {
        let settles = |until, started, is_the_operators: bool| {
            let (id, asked_for) = (Seq::first_at(at(started)), range(at(500) - MAX_WAIT, at(until)));
            let part_of = is_the_operators.then(|| id.clone());
            let mut replay = Replay { part_of, ..Replay::new(id, &subscription(), asked_for.clone()) };
            replay.finish();
            outage(500, 600).is_covered_by(&replay, &asked_for)
        };
        assert!(settles(605, 605, false) && settles(660, 900, false) && settles(660, 660, true));
        assert!(!settles(605, 605, true) && !settles(605, 610, false) && !settles(659, 900, false));
    }
}
