//! The items of the [review and the migrations](surehook_core::job::migration).

use std::time::Duration;

use surehook_core::job::migration::{Migration, Review};
use surehook_core::job::operator_job::AccountCursor;
use surehook_core::value::time::Time;

use crate::db::value::Key;
use crate::error::Result;
use crate::keys::{operator_partition, tenant_partition};
use crate::repo::accounts;
use crate::repo::jobs::JobItem;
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
