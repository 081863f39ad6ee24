//! Whether attempts at a subscription are getting through. A delivery that is made at once costs no write for this,
//! since its row is among the newest of the log. Only retries and deliveries from a backlog leave a note.

use serde::{Deserialize, Serialize};
use surehook_core::delivery::Delivery;
use surehook_core::subscription::Subscription;
use surehook_core::timing::{MAX_WAIT, PROMPT_DELIVERY};
use surehook_core::value::ids::{Tenant, Uid};
use surehook_core::value::time::Time;

use crate::db::value::Key;
use crate::error::Result;
use crate::keys::log_partition;
use crate::repo::deliveries;
use crate::table::Table;
use crate::table::item::{Item, Stored};

const ROWS_PER_QUERY: usize = 50;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ProgressNote {
    tenant: Tenant,
    subscription: Uid,
    delivered_at: Time,
}

fn progress_key(tenant: &Tenant, subscription: &Uid) -> Key {
    Key { pk: log_partition(tenant, subscription, 0), sk: "progress".into() }
}

impl Item for ProgressNote {
    fn key(&self) -> Key {
        progress_key(&self.tenant, &self.subscription)
    }

    fn expires(&self) -> Option<Time> {
        Some(self.delivered_at + MAX_WAIT)
    }
}

/// Stores that `row` was delivered at `delivered_at`, in place of its subscription's previous note.
pub async fn note(table: &Table, row: &Delivery, delivered_at: Time) -> Result<()> {
    let note = ProgressNote { tenant: row.tenant.clone(), subscription: row.id.subscription_uid.clone(), delivered_at };
    table.put(&note).await
}

/// Whether an attempt was delivered at `time` or later.
pub async fn delivered_since(table: &Table, subscription: &Subscription, time: Time) -> Result<bool> {
    let note = table.get::<ProgressNote>(&progress_key(&subscription.tenant, &subscription.uid)).await?;
    if note.is_some_and(|note| note.delivered_at >= time) {
        return Ok(true);
    }

    let any_delivered = |rows: &[Stored<Delivery>]| rows.iter().any(|row| row.delivered_at() >= Some(time));
    let log = |since| deliveries::log(table, subscription, since, Time::MAX, None).in_pages_of(ROWS_PER_QUERY);
    let newest = log(Time::MIN).page().await?;
    if any_delivered(&newest) {
        return Ok(true);
    }
    // An older row that was delivered since `time` would have left a note.
    let has_seen_all_recent_rows = newest.last().is_none_or(|row| row.created_at() < time - PROMPT_DELIVERY);
    if has_seen_all_recent_rows {
        return Ok(false);
    }

    // In a burst, the oldest rows are the first to be delivered.
    let oldest = log(time - PROMPT_DELIVERY).forward().page().await?;
    Ok(any_delivered(&oldest))
}
