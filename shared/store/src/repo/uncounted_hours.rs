//! Finds how far the counts of all accounts reach, from the hours' entries in the due index.

use surehook_core::counts::account_hour::first_count_at;
use surehook_core::counts::hour::Hour;
use surehook_core::timing::{FIRST_COUNT_AFTER, FIRST_COUNT_SPREAD};
use surehook_core::value::ids::Tenant;
use surehook_core::value::time::Time;

use crate::db::value::{Attributes, Key, number_in};
use crate::error::Result;
use crate::keys::HOUR_PREFIX;
use crate::repo::due_index;
use crate::repo::due_index::ENTRIES_PER_PAGE;
use crate::table::Table;
use crate::table::shard::Shard;

/// Returns the earliest hour before `limit` that some account is still owed the first count of, or else `limit`.
pub async fn earliest(table: &Table, limit: Hour) -> Result<Hour> {
    let latest_first_count = FIRST_COUNT_AFTER + FIRST_COUNT_SPREAD;
    let due = Time::MIN..=limit.start() + latest_first_count;
    let (entries, next) = due_index::entries(table, Shard::Hours, due, None, ENTRIES_PER_PAGE).await?;
    if let Some(hour) = entries.iter().find_map(hour_of_first_count) {
        return Ok(hour);
    }

    // Behind a whole page of recounts, any hour that fell due after those may be uncounted.
    let unread_from = next.and_then(|key| number_in(&key, "sweep")).map(Time::from_millis);
    Ok(unread_from.map_or(limit, |time| Hour(Hour::of(time - latest_first_count).0.saturating_sub(1))))
}

/// Returns the hour of an entry in the due index, if the entry is for the hour's first count.
fn hour_of_first_count(entry: &Attributes) -> Option<Hour> {
    let Key { pk, sk } = Key::of(entry);
    let tenant: Tenant = pk.rsplit('#').next()?.parse().ok()?;
    let hour = Hour(sk.strip_prefix(HOUR_PREFIX)?.parse().ok()?);
    (number_in(entry, "sweep") == Some(first_count_at(&tenant, hour).millis())).then_some(hour)
}
