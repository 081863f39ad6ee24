//! What whoever changes a log owes its trim.

use surehook_core::policy::Policy;
use surehook_core::subscription::Subscription;
use surehook_core::time::Time;
use surehook_store::Result;
use surehook_store::table::Stored;

use crate::Services;

impl Services {
    /// Call before adding a row to `subscription`'s log.
    pub async fn arm_trim(&self, subscription: &Stored<Subscription>, policy: &Policy) -> Result<()> {
        self.table.modify(subscription, |subscription| subscription.arm_trim(policy, self.now())).await.map(drop)
    }

    /// Call before canceling a row of its log, or bringing one forward.
    pub(crate) async fn expect_steering(&self, subscription: &Stored<Subscription>, policy: &Policy) -> Result<()> {
        self.table.modify(subscription, |subscription| subscription.expect_steering(policy, self.now())).await.map(drop)
    }

    /// Call after adding rows to it, with the earliest of their times of creation.
    pub(crate) async fn recount_if_late(
        &self,
        subscription: &Stored<Subscription>,
        policy: &Policy,
        earliest: Option<Time>,
    ) -> Result<()> {
        let Some(position) = earliest else { return Ok(()) };
        let recount = |subscription: &mut Subscription| subscription.recount_if_late(position, policy, self.now());
        self.table.modify(subscription, recount).await.map(drop)
    }
}
