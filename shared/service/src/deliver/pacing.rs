//! Keeps a batch's attempts within each subscription's `rateLimit`.
//!
//! A counter in the table *admits* as many attempts as fit into the current second. Each of the others reserves a
//! *slot* in a later second, and comes back then.

use std::time::Duration;

use surehook_core::subscription::pacing::{Pace, RateLimit};
use surehook_store::error::Result;
use surehook_store::repo;

use crate::deliver::batch_subscription::BatchSubscription;

/// An attempt must start in the second for which it was admitted. With less than this left of the current second, the
/// batch waits for the next.
const MIN_LEFT_OF_SECOND_MS: u64 = 100;

impl BatchSubscription<'_> {
    /// Returns which of the batch's attempts may start now, and when the others are to come back. Returns `None` if the
    /// subscription has no rate limit. Only a batch's first call goes to the table.
    pub(crate) async fn pace(&self) -> Result<Option<Pace>> {
        let Some(limit) = self.subscription.rate_limit else { return Ok(None) };
        self.pace.get_or_init(|| self.admit_and_reserve(limit)).await.clone().map(Some)
    }

    /// Asks for all of the batch's attempts to be admitted, and reserves slots for those that are not.
    async fn admit_and_reserve(&self, limit: RateLimit) -> Result<Pace> {
        let Self { cx, subscription, policy, planned_attempts, .. } = self;
        let left_of_second_ms = 1000 - cx.now().millis() % 1000;
        if left_of_second_ms < MIN_LEFT_OF_SECOND_MS {
            tokio::time::sleep(Duration::from_millis(left_of_second_ms)).await;
        }

        let asked_at = cx.now();
        let admitted = repo::pacing::admit(&cx.table, subscription, limit, *planned_attempts, asked_at).await?;
        let refused = planned_attempts - admitted;
        let first_slot = if refused == 0 {
            0
        } else {
            repo::pacing::reserve(&cx.table, subscription, limit, refused, limit.open_slots(policy, asked_at)).await?
        };
        Ok(Pace { limit, asked_at, admitted, first_slot })
    }
}
