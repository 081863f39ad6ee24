//! What the sender does about a waiting row when its message comes.

use crate::delivery::Delivery;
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
}

impl Delivery {
    /// `None` if the row is finished.
    pub fn plan(&self, subscription: &Subscription, policy: &Policy, occasion: &Occasion) -> Option<Plan> {
        let (next_at, &Occasion { now, hops, planned_attempts, random }) = (self.waiting()?.next_at, occasion);
        let next = if let Some(closed) = self.closed_if_unsendable(subscription, policy, now) {
            closed
        } else if let Some(until) = subscription.resting_until(now).filter(|_| next_at <= now) {
            self.put_off(until, hops, now, random)
        } else if now < next_at || planned_attempts >= MAX_CONNECTIONS {
            self.rescheduled(next_at, hops, now)
        } else {
            return Some(Plan::Attempt);
        };
        Some(Plan::NoAttempt(Box::new(next)))
    }
}
