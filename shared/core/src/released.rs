//! Earlier names of what has been renamed. Surehook itself uses none of them.

use crate::delivery::Delivery;
use crate::policy::Policy;
use crate::subscription::Subscription;
use crate::time::Time;

impl Delivery {
    /// The same as [`closed_if_unsendable`](Self::closed_if_unsendable).
    pub fn overtaken(&self, subscription: &Subscription, policy: &Policy, now: Time) -> Option<Self> {
        self.closed_if_unsendable(subscription, policy, now)
    }
}
