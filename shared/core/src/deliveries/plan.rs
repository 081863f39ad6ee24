//! What the sender does about a waiting row when its message comes.

use crate::delivery::Delivery;
use crate::ids::HoldId;
use crate::policy::Policy;
use crate::subscription::Subscription;
use crate::time::Time;

/// To one subscription from one invocation, however large its batch. The rest go back to the queue.
const MAX_CONNECTIONS: u64 = 10;

#[derive(Debug, PartialEq, Eq)]
pub enum Plan {
    Attempt,
    /// Store this row, which is closed or waits longer, and make no attempt.
    NoAttempt(Box<Delivery>),
}

/// The circumstances in which a message is handled.
pub struct Occasion {
    pub now: Time,
    /// How many messages led to this one.
    pub hops: u32,
    /// How many attempts the batch already means to make at the same subscription.
    pub planned_attempts: u64,
    pub random: u64,
    /// A hold that covers the row.
    pub hold: Option<HoldId>,
}

impl Delivery {
    /// `None` if the row is finished.
    pub fn plan(&self, subscription: &Subscription, policy: &Policy, occasion: &Occasion) -> Option<Plan> {
        let (next_at, &Occasion { now, hops, planned_attempts, random, .. }) = (self.waiting()?.next_at, occasion);
        let next = if let Some(failed) = self.closed_if_spent(policy, now) {
            failed
        } else if let Some(closed) = self.closed_if_unsendable(subscription, policy, now) {
            closed.with_no_attempt_in_flight()
        } else if let Some(hold) = occasion.hold.as_ref().filter(|_| next_at <= now) {
            self.held(hold, policy, now)
        } else if let Some(until) = subscription.resting_until(now).filter(|_| next_at <= now) {
            self.put_off(until, hops, now, random)
        } else if now < next_at || planned_attempts >= MAX_CONNECTIONS {
            self.rescheduled(next_at, hops, now)
        } else {
            return Some(Plan::Attempt);
        };
        Some(Plan::NoAttempt(Box::new(next)))
    }

    /// A sender that closes a row has its message, so no other sender is making an attempt.
    fn with_no_attempt_in_flight(mut self) -> Self {
        if let Some(finished) = self.finished_mut() {
            finished.in_flight_until = None;
        }
        self
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::samples::*;

    /// The row that is stored, or `None` for an attempt.
    fn instead(row: &Delivery, subscription: &Subscription, second: u64, planned_attempts: u64) -> Option<Delivery> {
        let occasion = Occasion { now: at(second), hops: 0, planned_attempts, random: 0, hold: None };
        match row.plan(subscription, &policy(json!({})), &occasion).unwrap() {
            Plan::Attempt => None,
            Plan::NoAttempt(next) => Some(*next),
        }
    }

    #[test]
    fn an_attempt_is_made_when_it_is_due_and_a_connection_is_free() {
        let row = row().rescheduled(at(60), 0, at(0));
        let next = |second, planned| instead(&row, &subscription(), second, planned).map(|row| row.wake_at().unwrap());
        assert_eq!([next(59, 0), next(60, 9), next(60, 10)], [Some(at(60)), None, Some(at(60))]);
    }

    #[test]
    fn a_rest_puts_off_only_what_is_due() {
        let mut resting = subscription();
        resting.rest(at(0));
        assert_eq!(instead(&row(), &resting, 5, 0).unwrap().wake_at(), Some(at(20)));
        assert_eq!(instead(&row().rescheduled(at(9), 0, at(0)), &resting, 5, 0).unwrap().wake_at(), Some(at(9)));
        assert_eq!(instead(&row(), &resting, 15, 0), None);
    }

    #[test]
    fn a_row_is_closed_once_its_subscription_has_been_off_or_it_is_too_old() {
        let mut resumed = subscription();
        resumed.pause(&policy(json!({})), at(1));
        resumed.resume(at(2));
        assert!(instead(&row(), &resumed, 5, 0).unwrap().error().unwrap().contains("was off"));
        assert!(instead(&row(), &subscription(), 14 * 86_400, 0).unwrap().error().unwrap().contains("14 days"));
    }
}
