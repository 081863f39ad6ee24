//! The items of the [review and the migrations](surehook_core::job::migration).

use std::time::Duration;

use surehook_core::job::migration::{Migration, Review};
use surehook_core::job::operator_job::AccountCursor;
use surehook_core::value::ids::Tenant;
use surehook_core::value::time::Time;

use crate::db::value::Key;
use crate::error::Result;
use crate::keys::{operator_partition, tenant_partition};
use crate::repo::jobs::JobItem;
use crate::repo::{accounts, due_index};
use crate::table::Table;
use crate::table::item::Item;
use crate::table::shard::Shard;

const REVIEW: &str = "review";
const MIGRATION: &str = "migrate#4";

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

impl JobItem for Review {
    const KEY_PREFIX: &str = REVIEW;
}

impl JobItem for Migration {
    const KEY_PREFIX: &str = MIGRATION;
}

/// Whether every account has been brought up to format 4. With a `tenant`, only that one must have been.
pub async fn is_over(table: &Table, tenant: Option<&Tenant>) -> Result<bool> {
    if !table.reload(&Review::default()).await?.is_some_and(|review| review.has_migrated) {
        return Ok(false);
    }
    if let Some(tenant) = tenant {
        return Ok(table.get_attributes(&Key { pk: tenant_partition(tenant), sk: MIGRATION.into() }).await?.is_none());
    }
    let jobs = due_index::all_entries(table, Shard::Jobs, Time::MIN..=Time::MAX).await?;
    Ok(jobs.iter().all(|entry| Key::of(entry).sk != MIGRATION))
}

/// Starts a review, unless the stored review already knows the default `retention`. In a table without accounts, the
/// first review is stored as finished.
pub async fn start_review(table: &Table, retention: Duration, now: Time) -> Result<()> {
    if let Some(review) = table.reload(&Review::default()).await? {
        table.modify(&review, |review| review.restart_if_retention_changed(retention, now)).await?;
    } else {
        let mut first = Review::default();
        first.restart_if_retention_changed(retention, now);
        if accounts::next_for_job(table, &AccountCursor::default(), 1).await?.is_empty() {
            first.after_slice(None, now);
        }
        table.insert(&first).await?;
    }
    Ok(())
}
