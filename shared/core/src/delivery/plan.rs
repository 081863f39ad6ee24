//! What the sender does about a waiting row when its message comes.

use crate::delivery::Delivery;
use crate::delivery::step::{RowRetention, Step, Transition};
use crate::subscription::Subscription;
use crate::value::ids::HoldId;
use crate::value::time::Time;

/// The most attempts that one invocation makes at one subscription, however large its batch. Further rows go back to
/// the queue.
const MAX_ATTEMPTS_PER_SUBSCRIPTION: u64 = 10;

#[derive(Debug, PartialEq, Eq)]
pub enum Plan {
    Attempt,
    /// Make no attempt, and store this transition instead. The row is closed, or waits longer.
    NoAttempt(Box<Transition>),
}

/// The circumstances in which a message is handled.
pub struct WakeContext<'a> {
    pub now: Time,
    /// How many wake messages led to the one being handled.
    pub hops: u32,
    /// How many attempts the batch already means to make at the same subscription.
    pub planned_attempts: u64,
    /// Picks a jitter.
    pub random: u64,
    /// A hold that covers the row.
    pub hold: Option<&'a HoldId>,
}

impl Delivery {
    /// Decides whether to make an attempt now. Returns `None` if the row is finished.
    pub fn plan(
        &self,
        subscription: &Subscription,
        retention: RowRetention<'_>,
        context: &WakeContext<'_>,
    ) -> Option<Plan> {
        let &WakeContext { now, hops, planned_attempts, random, hold } = context;
        let next_at = self.waiting()?.next_at;
        if let Some(closing) = self.apply(Step::Close { subscription, retention }, now) {
            return Some(Plan::NoAttempt(Box::new(closing)));
        }

        let step = if now < next_at {
            Step::Reschedule { at: next_at, hops }
        } else if let Some(hold) = hold {
            Step::Park { hold, policy: retention.policy }
        } else if let Some(not_before) = subscription.resting_until(now) {
            Step::PutOff { not_before, hops, random }
        } else if planned_attempts >= MAX_ATTEMPTS_PER_SUBSCRIPTION {
            Step::Reschedule { at: next_at, hops }
        } else {
            return Some(Plan::Attempt);
        };
        self.apply(step, now).map(Box::new).map(Plan::NoAttempt)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::delivery::schedule;
    use crate::samples::*;

    /// The row that is stored, or `None` for an attempt.
    fn instead(row: &Delivery, subscription: &Subscription, second: u64, planned_attempts: u64) -> Option<Delivery> {
        let context = WakeContext { now: at(second), hops: 0, planned_attempts, random: 0, hold: None };
        let retention = RowRetention { policy: &policy(json!({})), event_until: at(0) };
        match row.plan(subscription, retention, &context).unwrap() {
            Plan::Attempt => None,
            Plan::NoAttempt(next) => Some(next.row),
        }
    }

    #[test]
    fn an_attempt_is_made_when_it_is_due_and_a_connection_is_free() {
        let row = schedule::rescheduled(&row(), at(60), 0, at(0));
        let next = |second, planned| instead(&row, &subscription(), second, planned).map(|row| row.wake_at().unwrap());
        assert_eq!([next(59, 0), next(60, 9), next(60, 10)], [Some(at(60)), None, Some(at(60))]);
    }

    #[test]
    fn a_rest_puts_off_only_what_is_due() {
        let mut resting = subscription();
        resting.rest(at(0));
        assert_eq!(instead(&row(), &resting, 5, 0).unwrap().wake_at(), Some(at(20)));
        assert_eq!(
            instead(&schedule::rescheduled(&row(), at(9), 0, at(0)), &resting, 5, 0).unwrap().wake_at(),
            Some(at(9))
        );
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
