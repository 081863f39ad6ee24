//! Counting a subscription's deliveries.

use surehook_core::delivery::Status;
use surehook_core::ids::SubscriptionId;
use surehook_core::standing::Standing;
use surehook_core::time::Time;

use crate::log::MAX_EXAMINED;
use crate::{Caller, Failure, Result};

#[derive(Default)]
pub struct Stats {
    pub delivered: u64,
    pub failed: u64,
    pub pending: u64,
    /// Those of the failed that were canceled, and those of the pending that have had an attempt.
    pub canceled: u64,
    pub retrying: u64,
    /// If there were too many rows to read: when the oldest that it counted was created.
    pub truncated_at: Option<Time>,
}

impl Caller {
    /// Of the rows that the log shows, created from `since` to `until`. It counts the newest first.
    pub async fn stats(&self, id: &SubscriptionId, since: Option<Time>, until: Option<Time>) -> Result<Stats> {
        let (since, until) = (since.unwrap_or(Time::MIN), until.unwrap_or(Time::MAX));
        if until < since {
            return Err(Failure::invalid("until", "is before since; swap them"));
        }
        let (subscription, now) = (self.subscription(id).await?, self.services.now());
        let mut walk = self.services.table.log(&subscription, since, until, None).in_pages_of(MAX_EXAMINED / 4 + 1);
        let (mut stats, mut oldest) = (Stats::default(), None);
        for _ in 0..MAX_EXAMINED {
            let Some(row) = walk.next().await? else { return Ok(stats) };
            oldest = Some(row.created_at());
            let Some(row) = row.into_inner().as_logged(&subscription, &self.policy, now) else { continue };
            match row.status() {
                Status::Delivered => stats.delivered += 1,
                Status::Failed => stats.failed += 1,
                Status::Pending => stats.pending += 1,
            }
            stats.canceled += u64::from(row.standing() == Standing::Canceled);
            stats.retrying += u64::from(row.standing() == Standing::Retrying);
        }
        Ok(Stats { truncated_at: walk.next().await?.and(oldest), ..stats })
    }
}
