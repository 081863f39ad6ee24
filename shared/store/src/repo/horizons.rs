//! The [lookahead](surehook_core::delivery::lookahead)'s horizons, and the entries of the due index beyond them.

use std::time::Duration;

use surehook_core::delivery::Delivery;
use surehook_core::delivery::lookahead::{Horizon, may_await_lookahead};
use surehook_core::value::time::Time;

use crate::db::value::Key;
use crate::error::Result;
use crate::keys::operator_partition;
use crate::repo::due_index;
use crate::repo::due_index::time_of;
use crate::table::Table;
use crate::table::item::{Item, Stored};
use crate::table::shard::{DELIVERY_SHARDS, Shard};

/// How many entries a horizon passes in one move, unless more than that share a time.
const ENTRIES_PER_MOVE: usize = 200;

fn horizon_key(shard: u8) -> Key {
    Key { pk: operator_partition(), sk: format!("horizon#{shard}") }
}

impl Item for Horizon {
    const LATEST_FORMAT: u64 = 4;

    fn key(&self) -> Key {
        horizon_key(self.shard)
    }
}

pub async fn get(table: &Table, shard: u8) -> Result<Option<Stored<Horizon>>> {
    table.get(&horizon_key(shard)).await
}

/// Makes the lookahead send all of its messages again, for a queue that has lost them.
pub async fn delete_all(table: &Table) -> Result<()> {
    let stored = table.fetch_attributes((0..2 * DELIVERY_SHARDS).map(horizon_key).collect()).await?;
    table.delete_all(&Vec::from_iter(stored.iter().map(Key::of))).await
}

/// The next entries beyond a horizon, as far as they may be of rows that wait for the lookahead.
pub struct EntriesAhead {
    keys: Vec<Key>,
    /// The time of the first of them.
    pub first_at: Option<Time>,
    /// There is no further such entry up to this time.
    pub complete_to: Time,
}

impl EntriesAhead {
    /// Reads the rows of the entries. An item that is no row, or cannot be decoded, is left to its entry's own time.
    pub async fn rows(&self, table: &Table) -> Result<Vec<Stored<Delivery>>> {
        let fetched = table.fetch(self.keys.clone()).await?;
        Ok(self.keys.iter().filter_map(|key| fetched.readable(key)).collect())
    }
}

/// Reads the first entries of `shard` that lie after `after`, and no later than `until`.
pub async fn entries_ahead(table: &Table, shard: u8, after: Time, until: Time) -> Result<EntriesAhead> {
    let shard = Shard::Deliveries(shard);
    let range = after + Duration::from_millis(1)..=until;
    let (mut entries, next) = due_index::entries(table, shard, range, None, ENTRIES_PER_MOVE).await?;

    let mut complete_to = until;
    if let Some(last) = entries.last().filter(|_| next.is_some()) {
        // A horizon is only a time, so it must pass all entries of the last time together.
        complete_to = time_of(last);
        entries.retain(|entry| time_of(entry) < complete_to);
        entries.extend(due_index::all_entries(table, shard, complete_to..=complete_to).await?);
    }

    entries.retain(|entry| may_await_lookahead(time_of(entry)) && Key::of(entry).pk.starts_with("L#"));
    Ok(EntriesAhead {
        first_at: entries.first().map(time_of),
        keys: entries.iter().map(Key::of).collect(),
        complete_to,
    })
}
