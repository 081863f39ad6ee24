//! The items of the [review and the migrations](surehook_core::migration).

use std::sync::atomic::Ordering;
use std::time::Duration;

use surehook_core::migration::{Migration, Review};
use surehook_core::operator_job::Accounts;
use surehook_core::time::Time;

use super::accounts::tenant_partition;
use super::item::Key;
use super::operator::operator_partition;
use super::{Item, Shard, Table};
use crate::Result;

pub(super) const REVIEW: &str = "review";
pub(super) const MIGRATION: &str = "migrate#4";

impl Item for Review {
    fn key(&self) -> Key {
        Key { pk: operator_partition(), sk: REVIEW.into() }
    }

    fn due(&self) -> Option<(Shard, Time)> {
        Some((Shard::Jobs, self.due_at?))
    }
}

impl Item for Migration {
    fn key(&self) -> Key {
        Key { pk: tenant_partition(&self.tenant), sk: MIGRATION.into() }
    }

    fn due(&self) -> Option<(Shard, Time)> {
        Some((Shard::Jobs, self.due_at))
    }
}

impl Table {
    /// Starts a review, unless one knows the default `retention` already. An instance asks only once.
    pub async fn start_review(&self, retention: Duration, now: Time) -> Result<()> {
        if self.seen.is_reviewed.load(Ordering::Relaxed) {
            return Ok(());
        }
        if let Some(review) = self.reload(&Review::default()).await? {
            self.modify(&review, |review| review.take_in(retention, now)).await?;
        } else {
            let mut first = Review::default();
            first.take_in(retention, now);
            if self.next_accounts(&Accounts::default(), 1).await?.is_empty() {
                first.after_slice(None, now);
            }
            self.insert(&first).await?;
        }
        self.seen.is_reviewed.store(true, Ordering::Relaxed);
        Ok(())
    }
}
