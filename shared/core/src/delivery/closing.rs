//! Closing a delivery without an attempt, and how long a finished one is stored.

use std::time::Duration;

use crate::account::policy::Policy;
use crate::delivery::{Delivery, DeliveryState, Finished, redaction};
use crate::subscription::Subscription;
use crate::timing::{CLOCK_SKEW, LONGEST_INVOCATION, MAX_WAIT};
use crate::value::time::Time;

const WAS_OFF: &str = "not sent: the subscription was off; redeliver it if you need it";
const TOO_OLD: &str = "not sent: it was still waiting after 14 days; redeliver it if you need it";

impl Delivery {
    /// The closed row, if this one is waiting but may no longer be sent.
    pub fn closed_if_unsendable(&self, subscription: &Subscription, policy: &Policy, now: Time) -> Option<Self> {
        self.waiting()?;
        let last_chance = self::last_chance(self, policy);
        let too_old_at = if self.held_by().is_some() { last_chance } else { self::too_old_at(self).min(last_chance) };
        if self.epoch < subscription.epoch {
            Some(closed(self, WAS_OFF, policy, subscription.last_off_at.unwrap_or(now)))
        } else {
            (now >= too_old_at).then(|| closed(self, TOO_OLD, policy, too_old_at))
        }
    }

    /// The row as the log shows it, or `None` once it is past retention.
    pub fn as_logged(self, subscription: &Subscription, policy: &Policy, now: Time) -> Option<Self> {
        let row = self.closed_if_unsendable(subscription, policy, now).unwrap_or(self);
        let retained = |finished: &Finished| now < finished.until.min(finished.at + policy.retention());
        row.finished().is_none_or(retained).then_some(row)
    }
}

/// The closed row, if it has been held for so long that its event can be gone.
pub(crate) fn closed_without_event(row: &Delivery, policy: &Policy, now: Time) -> Option<Delivery> {
    (now >= row.created_at() + MAX_WAIT).then(|| closed(row, TOO_OLD, policy, now))
}

/// `None` unless it was [left to be closed].
fn closed_if_spent(row: &Delivery, policy: &Policy, now: Time) -> Option<Delivery> {
    row.waiting().filter(|waiting| waiting.is_spent)?;
    Some(row.stepped(DeliveryState::Failed(Finished::new(now, policy))))
}

/// When it has waited for [`MAX_WAIT`], besides its time under holds.
pub(crate) fn too_old_at(row: &Delivery) -> Time {
    row.created_at() + MAX_WAIT + Duration::from_millis(row.held_ms)
}

/// When its event stops being stored. No hold makes it wait longer.
pub(crate) fn last_chance(row: &Delivery, policy: &Policy) -> Time {
    row.created_at().max(row.event_seq.time() + policy.retention()) + MAX_WAIT
}

pub(crate) fn closed(row: &Delivery, reason: &str, policy: &Policy, at: Time) -> Delivery {
    let was_due = row.waiting().is_some_and(|one| one.held_by.is_none() && one.next_at <= at + CLOCK_SKEW);
    let in_flight_until = was_due.then(|| at + LONGEST_INVOCATION + CLOCK_SKEW);
    let reason = Some(reason.to_owned());
    row.stepped(DeliveryState::Failed(Finished { reason, in_flight_until, ..Finished::new(at, policy) }))
}

/// A finished row is stored for as long as its event, even if the retention has been lowered since.
/// Otherwise a replay would find no row, and take the event for delivered.
pub(crate) fn stored_as_long_as_event(mut row: Delivery, event_until: Time) -> Delivery {
    if let Some(finished) = row.finished_mut() {
        finished.until = finished.until.max(event_until);
    }
    redaction::with_event_stored_until(row, event_until + MAX_WAIT)
}

/// `None` if the row may still be sent. A sender holds the row's message, so no other attempt is in flight.
pub(crate) fn closed_by_sender(
    row: &Delivery,
    subscription: &Subscription,
    policy: &Policy,
    now: Time,
) -> Option<Delivery> {
    let mut closed =
        closed_if_spent(row, policy, now).or_else(|| row.closed_if_unsendable(subscription, policy, now))?;
    closed.finished_mut()?.in_flight_until = None;
    Some(closed)
}

/// `None` if the row is finished, or may go on waiting.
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
    let most = policy.max_waiting?;
    let reason = format!("not sent: more than {most} deliveries were waiting; redeliver it if you need it");
    Some(closed(row, &reason, policy, now))
}
