//! The [markers](surehook_core::delivery::marker) that format 3 stored.

use surehook_core::delivery::Delivery;
use surehook_core::delivery::marker::Marker;
use surehook_core::value::ids::Seq;
use surehook_core::value::placement::SHARDS;
use surehook_core::value::time::Time;

use crate::db::request::Write;
use crate::db::value::Key;
use crate::error::Result;
use crate::keys::{activity_partition, log_partition};
use crate::table::Table;
use crate::table::item::{Item, Stored};
use crate::table::query::RangeQuery;
use crate::table::shard::Shard;

pub(crate) const PREFIX: &str = "marker#";
/// How many rows one request looks at. Its filter nearly always leaves none of them.
const ROWS_PER_QUERY: usize = 1000;

impl Item for Marker {
    const LATEST_FORMAT: u64 = 3;

    fn key(&self) -> Key {
        Key { pk: activity_partition(&self.tenant), sk: format!("{PREFIX}{}", self.since.millis()) }
    }

    fn due(&self) -> Option<(Shard, Time)> {
        Some((Shard::Hours, self.due_at()))
    }
}

/// Returns a query for each shard of each of the marker's logs. The queries find the rows of the marker's minute that
/// wait without an entry in the due index.
pub fn rows<'t>(table: &'t Table, marker: &Marker) -> Vec<RangeQuery<'t, Delivery>> {
    let last_shard = if marker.is_sharded { SHARDS } else { 0 };
    let partitions =
        marker.logs.iter().flat_map(|log| (0..=last_shard).map(|shard| log_partition(&marker.tenant, log, shard)));
    let query = |partition| {
        let rows = table.query::<Delivery>(partition, Seq::first_at(marker.since), Seq::last_at(marker.until()));
        rows.without_entries().in_pages_of(ROWS_PER_QUERY)
    };
    partitions.map(query).collect()
}

/// Deletes `marker`, unless it has been added to since it was read.
pub async fn delete(table: &Table, marker: &Stored<Marker>) -> Result<()> {
    table.write(Write::Delete { key: marker.key(), condition: marker.is_unchanged() }).await.map(drop)
}
