//! The count of an account's events in one minute, over all instances.

use surehook_core::value::ids::Tenant;
use surehook_core::value::time::{Time, minutes};

use crate::db::request::{AttributeUpdate, Condition};
use crate::db::value::{Key, number, number_in};
use crate::error::Result;
use crate::keys::{TRAFFIC_PREFIX, activity_partition};
use crate::repo::counters::with_version_and_ttl;
use crate::table::Table;

/// Adds `events` to the count of the minute that `now` is in, and returns that count.
pub async fn add(table: &Table, tenant: &Tenant, events: u64, now: Time) -> Result<u64> {
    let key = Key { pk: activity_partition(tenant), sk: format!("{TRAFFIC_PREFIX}{}", now.unix_seconds() / 60) };
    let updates = with_version_and_ttl([AttributeUpdate::Add("events", number(events))], now + minutes(2));
    let counter = table.update(&key, updates, Condition::Always).await?;
    Ok(counter.and_then(|counter| number_in(&counter, "events")).unwrap_or(0))
}
