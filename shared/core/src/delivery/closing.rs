//! Closing a delivery without an attempt, and how long a finished one is stored.

use std::time::Duration;

use crate::account::policy::Policy;
use crate::delivery::{Delivery, DeliveryState, Finished, redaction};
use crate::planted::is_bug_planted;
use crate::subscription::Subscription;
use crate::timing::{CLOCK_SKEW, LONGEST_INVOCATION, MAX_WAIT};
use crate::value::time::Time;

const WAS_OFF: &str = "not sent: the subscription was off; redeliver it if you need it";
const TOO_OLD: &str = "not sent: it was still waiting after 14 days; redeliver it if you need it";

impl Delivery {
    /// Returns the closed row, if the row is waiting but may no longer be sent: its subscription has been turned off
    /// since the row was made, or the row is too old.
    pub fn closed_if_unsendable(&self, subscription: &Subscription, policy: &Policy, now: Time) -> Option<Self> {
        self.waiting()?;
        if self.epoch < subscription.epoch {
            return Some(closed_since(self, WAS_OFF, policy, subscription.last_off_at.unwrap_or(now), now));
        }

        let event_gone_at = event_gone_at(self, policy);
        let deadline = if self.held_by().is_some() { event_gone_at } else { too_old_at(self).min(event_gone_at) };
        (now >= deadline).then(|| closed_since(self, TOO_OLD, policy, deadline, now))
    }

    /// Returns the row as the log shows it, or `None` once it is past retention. A row that may no longer be sent is
    /// shown as closed, even before that is stored.
    pub fn as_logged(self, subscription: &Subscription, policy: &Policy, now: Time) -> Option<Self> {
        let row = self.closed_if_unsendable(subscription, policy, now).unwrap_or(self);
        let is_retained = |finished: &Finished| now < finished.retained_until.min(finished.at + policy.retention());
        row.finished().is_none_or(is_retained).then_some(row)
    }
}

/// Returns the closed row, if the row is so old that its event can be gone. Only a hold keeps a row that long.
pub(crate) fn closed_without_event(row: &Delivery, policy: &Policy, now: Time) -> Option<Delivery> {
    (now >= row.created_at() + MAX_WAIT).then(|| closed(row, TOO_OLD, policy, now))
}

/// Returns the failed row, if the row has had its last attempt and was only waiting to be closed.
fn failed_if_out_of_attempts(row: &Delivery, policy: &Policy, now: Time) -> Option<Delivery> {
    if !row.waiting()?.has_failed_last_attempt {
        return None;
    }
    Some(row.with_next_state(DeliveryState::Failed(Finished::new(now, policy))))
}

/// When the row will have waited for [`MAX_WAIT`], not counting its time under holds.
pub(crate) fn too_old_at(row: &Delivery) -> Time {
    row.created_at() + MAX_WAIT + Duration::from_millis(row.held_ms)
}

/// When the row's event stops being stored. No hold makes the row wait longer than that.
pub(crate) fn event_gone_at(row: &Delivery, policy: &Policy) -> Time {
    row.created_at().max(row.event_seq.time() + policy.retention()) + MAX_WAIT
}

/// Returns the row as failed for `reason`. If the row was due, it notes until when an attempt may still be under way.
pub(crate) fn closed(row: &Delivery, reason: &str, policy: &Policy, at: Time) -> Delivery {
    let was_due = row.waiting().is_some_and(|waiting| waiting.held_by.is_none() && waiting.may_be_due(at));
    let in_flight_until = was_due.then(|| at + LONGEST_INVOCATION + CLOCK_SKEW);
    let reason = Some(reason.to_owned());
    row.with_next_state(DeliveryState::Failed(Finished { reason, in_flight_until, ..Finished::new(at, policy) }))
}

/// Returns a row that has counted as closed since `at`, as it is stored `now`.
fn closed_since(row: &Delivery, reason: &str, policy: &Policy, at: Time, now: Time) -> Delivery {
    let mut row = closed(row, reason, policy, at);
    if let Some(finished) = row.finished_mut()
        && !is_bug_planted("a row that is closed late is counted by its earlier time")
    {
        finished.stored_at = (now > at).then_some(now);
    }
    row
}

/// Makes a finished row last as long as its event, even if the retention has been lowered since. Otherwise a replay
/// would find no row, and take the event for delivered.
///
/// If the row outlives the event, this also books the removal of the event's data from the row.
pub(crate) fn stored_as_long_as_event(mut row: Delivery, event_until: Time) -> Delivery {
    if let Some(finished) = row.finished_mut() {
        finished.retained_until = finished.retained_until.max(event_until);
    }
    redaction::with_event_stored_until(row, event_until + MAX_WAIT)
}

/// Returns the row as a sender closes it, or `None` if it may still be sent. The sender holds the row's message, so no
/// other attempt is in flight.
pub(crate) fn closed_by_sender(
    row: &Delivery,
    subscription: &Subscription,
    policy: &Policy,
    now: Time,
) -> Option<Delivery> {
    let mut closed =
        failed_if_out_of_attempts(row, policy, now).or_else(|| row.closed_if_unsendable(subscription, policy, now))?;
    closed.finished_mut()?.in_flight_until = None;
    Some(closed)
}

/// Returns the row as a trim closes it, or `None` if it is finished or may go on waiting.
pub(crate) fn closed_by_trim(
    row: &Delivery,
    subscription: &Subscription,
    over_max_waiting: bool,
    policy: &Policy,
    now: Time,
) -> Option<Delivery> {
    row.waiting()?;
    if !over_max_waiting {
        return row.closed_if_unsendable(subscription, policy, now);
    }
    let max_waiting = policy.max_waiting?;
    let reason = format!("not sent: more than {max_waiting} deliveries were waiting; redeliver it if you need it");
    Some(closed(row, &reason, policy, now))
}
