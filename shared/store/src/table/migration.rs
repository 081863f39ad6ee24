//! The items of the [review and the migrations](surehook_core::jobs::migration).

use std::time::Duration;

use surehook_core::jobs::migration::{Migration, Review};
use surehook_core::operator::operator_job::Accounts;
use surehook_core::values::time::Time;

use crate::db::value::Key;
use crate::error::Result;
use crate::table::Table;
use crate::table::accounts::tenant_partition;
use crate::table::item::Item;
use crate::table::jobs::JobItem;
use crate::table::operator::operator_partition;
use crate::table::shard::Shard;

pub(crate) const REVIEW: &str = "review";
pub(crate) const MIGRATION: &str = "migrate#4";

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

/// Starts a review, unless one knows the default `retention` already.
pub async fn start_review(table: &Table, retention: Duration, now: Time) -> Result<()> {
    if let Some(review) = table.reload(&Review::default()).await? {
        table.modify(&review, |review| review.take_in(retention, now)).await?;
    } else {
        let mut first = Review::default();
        first.take_in(retention, now);
        if crate::table::accounts::next_for_job(table, &Accounts::default(), 1).await?.is_empty() {
            first.after_slice(None, now);
        }
        table.insert(&first).await?;
    }
    Ok(())
}
