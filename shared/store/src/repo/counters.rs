//! Counters over a window of time. They are updated in place, so they are not typed records.

use surehook_core::value::time::Time;

use crate::db::request::{AttributeUpdate, Condition};
use crate::db::value::{Attributes, Key, number, ttl};
use crate::error::Result;
use crate::table::Table;

type ConditionalUpdate = (Vec<AttributeUpdate>, Condition);

/// Returns `updates`, together with the updates that set the format version and the expiry of an item.
pub(crate) fn with_version_and_ttl(
    updates: impl IntoIterator<Item = AttributeUpdate>,
    expires: Time,
) -> Vec<AttributeUpdate> {
    let common = [AttributeUpdate::set("v", number(1u32)), AttributeUpdate::set("ttl", ttl(expires))];
    common.into_iter().chain(updates).collect()
}

/// Adds to a window's counter, or else opens the window. Returns the counter, or `None` if neither condition held.
pub(crate) async fn add_or_open(
    table: &Table,
    key: &Key,
    add: ConditionalUpdate,
    open: ConditionalUpdate,
) -> Result<Option<Attributes>> {
    // The second `add` is for when another call opened the window first.
    for (updates, condition) in [add.clone(), open, add] {
        if let Some(item) = table.update(key, updates, condition).await? {
            return Ok(Some(item));
        }
    }
    Ok(None)
}
