//! Holds a batch's attempts to each subscription's `rateLimit`.

use std::time::Duration;

use surehook_aws::Result;
use surehook_core::pacing::RateLimit;
use surehook_core::time::Time;

use crate::Sender;
use crate::attempt::Target;

/// With less than this left of a second, the next one is asked for: leave is void once its second is over.
const MARGIN_MS: u64 = 100;

/// The answer to one batch's attempts at one subscription. They ask together, to spare writes.
#[derive(Clone, Copy)]
pub(crate) struct Pace {
    limit: RateLimit,
    asked_at: Time,
    admitted: u64,
    first_slot: u64,
}

impl Pace {
    /// When the attempt that was `place`th to ask should come back, unless it may start `now`.
    pub fn put_off_until(self, place: u64, now: Time) -> Option<Time> {
        match place.checked_sub(self.admitted) {
            Some(refused) => Some(self.limit.time_of(self.first_slot + refused)),
            None => (now.unix_seconds() != self.asked_at.unix_seconds()).then_some(now),
        }
    }
}

impl Sender {
    /// `None` without a limit.
    pub(crate) async fn pace(&self, target: &Target) -> Result<Option<Pace>> {
        let Some(limit) = target.subscription.rate_limit else { return Ok(None) };
        target.pace.get_or_init(|| self.ask(target, limit)).await.clone().map(Some)
    }

    async fn ask(&self, Target { subscription, policy, attempts, .. }: &Target, limit: RateLimit) -> Result<Pace> {
        let (table, left) = (&self.services.table, 1000 - self.services.now().millis() % 1000);
        if left < MARGIN_MS {
            tokio::time::sleep(Duration::from_millis(left)).await;
        }
        let asked_at = self.services.now();
        let admitted = table.admit(subscription, limit, *attempts, asked_at).await?;
        let first_slot = match attempts - admitted {
            0 => 0,
            refused => table.reserve(subscription, limit, refused, limit.open_slots(policy, asked_at)).await?,
        };
        Ok(Pace { limit, asked_at, admitted, first_slot })
    }
}
