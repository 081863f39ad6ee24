//! Holds a batch's attempts to each subscription's `rateLimit`.

use std::time::Duration;

use surehook_core::subscription::pacing::{Pace, RateLimit};
use surehook_store::error::Result;
use surehook_store::repo;

use crate::deliver::target::Target;

/// An attempt must start in the second that it asked for. With less than this left, it asks for the next.
const MARGIN_MS: u64 = 100;

impl Target<'_> {
    /// `None` without a limit.
    pub(crate) async fn pace(&self) -> Result<Option<Pace>> {
        let Some(limit) = self.subscription.rate_limit else { return Ok(None) };
        self.pace.get_or_init(|| self.ask(limit)).await.clone().map(Some)
    }

    async fn ask(&self, limit: RateLimit) -> Result<Pace> {
        let Self { cx, subscription, policy, attempts, .. } = self;
        let left = 1000 - cx.now().millis() % 1000;
        if left < MARGIN_MS {
            tokio::time::sleep(Duration::from_millis(left)).await;
        }
        let asked_at = cx.now();
        let admitted = repo::pacing::admit(&cx.table, subscription, limit, *attempts, asked_at).await?;
        let first_slot = match attempts - admitted {
            0 => 0,
            refused => {
                repo::pacing::reserve(&cx.table, subscription, limit, refused, limit.open_slots(policy, asked_at))
                    .await?
            }
        };
        Ok(Pace { limit, asked_at, admitted, first_slot })
    }
}
