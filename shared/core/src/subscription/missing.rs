//! The one definition of a missing event. See [`Subscription::is_missing`].

use serde::{Deserialize, Serialize};

use crate::account::policy::Policy;
use crate::delivery::standing::Standing;
use crate::delivery::{Delivery, Trigger};
use crate::event::Event;
use crate::event::history::{Ended, Pointer};
use crate::subscription::Subscription;
use crate::value::ids::Seq;
use crate::value::time::Time;

/// How many dismissals a subscription keeps. Every publish reads the subscription, so it must stay small. An older
/// dismissal matters only for an event that was being resent during each of the newer dismissals.
const MAX_DISMISSALS: usize = 5;

/// The owner's decision that the events that were missing at one moment are not wanted.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dismissal {
    /// The moment of the dismissal.
    pub at: Seq,
    /// The subscription's epoch at that moment. Every delivery of an earlier epoch was closed by then.
    pub epoch: u32,
}

/// What is known of one delivery, whether its row is still in the log or has been trimmed.
#[derive(Debug, Clone)]
pub struct Trace {
    /// The delivery's seq, which says when it was created.
    seq: Seq,
    standing: Standing,
    /// `None` while the delivery waits, and for a vanished first delivery, whose end does not matter.
    ended: Option<Ended>,
}

impl Trace {
    /// The trace of a row as the log shows it: a waiting row that can no longer be sent counts as closed.
    pub fn of_row(row: &Delivery, subscription: &Subscription, policy: &Policy, now: Time) -> Self {
        let closed = row.closed_if_unsendable(subscription, policy, now);
        let shown = closed.as_ref().unwrap_or(row);
        Self { seq: row.id.seq.clone(), standing: shown.standing(), ended: shown.ended() }
    }

    /// The trace of the row that `pointer` leads to. `None` unless that row has been trimmed.
    pub fn of_trimmed(pointer: &Pointer, event: &Event, policy: &Policy) -> Option<Self> {
        let at_the_latest = Ended { at: pointer.finished_by(event, policy), epoch: u32::MAX, in_flight_until: None };
        let ended = Some(pointer.ended.unwrap_or(at_the_latest));
        Some(Self { seq: pointer.delivery.seq.clone(), standing: pointer.standing()?, ended })
    }

    /// The trace of a first delivery that has left neither a row nor a pointer. It counts as delivered, since trimming
    /// leaves a pointer for a row that failed.
    pub fn of_vanished_first(event: &Event) -> Self {
        Self { seq: event.seq.clone(), standing: Standing::Delivered, ended: None }
    }

    pub fn standing(&self) -> Standing {
        self.standing
    }

    pub fn is_waiting(&self) -> bool {
        matches!(self.standing, Standing::Untried | Standing::Retrying)
    }

    /// Until when an attempt that began before the delivery was closed may still deliver the event. `None` once that
    /// time has passed.
    pub fn in_flight_until(&self, now: Time) -> Option<Time> {
        self.ended?.in_flight_until.filter(|until| now < *until)
    }

    pub fn has_failed(&self) -> bool {
        self.standing == Standing::Failed
    }
}

impl Dismissal {
    /// Whether the delivery of `trace` was waiting at the moment of the dismissal.
    pub fn found_waiting(&self, trace: &Trace) -> bool {
        let ended_later = |ended: Ended| ended.epoch >= self.epoch && ended.at > self.at.time();
        trace.seq < self.at && (trace.is_waiting() || trace.ended.is_some_and(ended_later))
    }

    /// Whether `event` was in the feed, with none of its `deliveries` waiting, at the moment of the dismissal.
    fn covers(&self, event: &Event, deliveries: &[Trace]) -> bool {
        *event.feed_position() < self.at && !deliveries.iter().any(|trace| self.found_waiting(trace))
    }
}

impl Delivery {
    /// Whether the delivery waits because of its endpoint: after a failed attempt, or put off while the endpoint hangs.
    pub fn is_retrying(&self) -> bool {
        self.waiting().is_some_and(|waiting| !self.attempts.is_empty() || waiting.put_offs > 0)
    }

    /// Whether the delivery is among the waiting retries that are counted beside the missing events. A ping never is.
    pub fn waits_for_retry(&self, subscription: &Subscription, policy: &Policy, now: Time) -> bool {
        let is_closed = self.closed_if_unsendable(subscription, policy, now).is_some();
        self.is_retrying() && self.trigger != Trigger::Ping && !is_closed
    }
}

impl Subscription {
    /// Whether `event` is missing at this subscription. `deliveries` are all of the event's deliveries to the
    /// subscription.
    pub fn is_missing(&self, event: &Event, deliveries: &[Trace], policy: &Policy, now: Time) -> bool {
        let can_be_sent = event.is_retained(policy, now) && !event.is_recalled() && !event.ping;
        let was_matched = event.targets.contains_key(&self.uid);
        let all_have_failed = deliveries.iter().all(Trace::has_failed);
        let was_dismissed = self.dismissals.iter().any(|dismissal| dismissal.covers(event, deliveries));
        can_be_sent && was_matched && all_have_failed && !was_dismissed
    }

    /// Records `dismissal`. Recording it a second time changes nothing.
    pub fn dismiss(&mut self, dismissal: &Dismissal) {
        if !self.dismissals.contains(dismissal) {
            self.dismissals.push(dismissal.clone());
            self.dismissals.sort_by(|a, b| b.at.cmp(&a.at));
            self.dismissals.truncate(MAX_DISMISSALS);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::delivery::{manual, schedule};
    use crate::samples::*;
    use crate::value::time::days;

    fn lacks(subscription: &Subscription, event: &Event, rows: &[Delivery]) -> bool {
        let policy = policy(json!({}));
        let traces: Vec<Trace> = rows.iter().map(|row| Trace::of_row(row, subscription, &policy, at(900))).collect();
        subscription.is_missing(event, &traces, &policy, at(900))
    }

    fn ended(row: Delivery, status: u16, second: u64) -> Delivery {
        schedule::after_attempt(&row, &answered(status, second), &policy(json!({"retryDelays": []})), 0, 0)
    }

    fn resent(second: u64) -> Delivery {
        let seq = Seq::first_at(at(second));
        Delivery::replayed(&event(Seq::first_at(at(0))), &subscription(), seq.clone(), seq, at(second))
    }

    #[test]
    fn an_event_is_missing_unless_any_delivery_has_arrived_waits_or_was_canceled() {
        let (subscription, event) = (subscription(), event(Seq::first_at(at(0))));
        let canceled = manual::after_cancel(&row(), &policy(json!({})), at(1)).unwrap();
        assert!(lacks(&subscription, &event, &[]));
        assert!(lacks(&subscription, &event, &[ended(row(), 500, 1), ended(resent(5), 500, 5)]));
        for first in [row(), ended(row(), 200, 1), canceled] {
            assert!(!lacks(&subscription, &event, &[first, ended(resent(5), 500, 5)]));
        }
    }

    #[test]
    fn only_an_event_that_matched_and_can_be_sent_is_missing() {
        let plain = || event(Seq::first_at(at(0)));
        let mut recalled = plain();
        recalled.recall("job", false);
        let others = [
            recalled,
            Event { ping: true, ..plain() },
            Event { targets: Default::default(), ..plain() },
            event(Seq::first_at(at(0) - days(31))),
        ];
        assert_eq!(others.map(|event| lacks(&subscription(), &event, &[])), [false; 4]);
    }

    #[test]
    fn a_dismissal_covers_what_was_missing_then_and_nothing_that_was_waiting() {
        let (mut subscription, old) = (subscription(), event(Seq::first_at(at(0))));
        subscription.dismiss(&Dismissal { at: Seq::first_at(at(100)), epoch: 0 });
        assert!(!lacks(&subscription, &old, &[]));
        assert!(!lacks(&subscription, &old, &[ended(row(), 500, 99), ended(resent(200), 500, 200)]));
        assert!(lacks(&subscription, &old, &[ended(row(), 500, 101)]));
        assert!(lacks(&subscription, &old, &[ended(row(), 500, 1), ended(resent(50), 500, 101)]));
        assert!(lacks(&subscription, &event(Seq::first_at(at(101))), &[]));
    }

    #[test]
    fn a_second_pause_does_not_bring_back_what_the_first_closed_and_was_dismissed() {
        let (policy, mut subscription) = (policy(json!({})), subscription());
        subscription.pause(&policy, at(10));
        subscription.dismiss(&Dismissal { at: Seq::first_at(at(20)), epoch: subscription.epoch });
        subscription.resume(at(30));
        subscription.pause(&policy, at(40));
        assert!(!lacks(&subscription, &event(Seq::first_at(at(0))), &[row()]));
    }
}
