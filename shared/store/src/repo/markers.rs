//! Markers, and the new rows that they keep out of the due index.

use serde::{Deserialize, Serialize};
use surehook_core::delivery::Delivery;
use surehook_core::delivery::marker::Marker;
use surehook_core::value::ids::{Seq, Uid};
use surehook_core::value::placement::SHARDS;
use surehook_core::value::time::Time;

use crate::db::request::{AttributeUpdate, Condition, Write};
use crate::db::value::{ETAG, Key, new_etag, number, number_in, text_set};
use crate::error::Result;
use crate::keys::log_partition;
use crate::table::Table;
use crate::table::item::{Item, Stored, encode};
use crate::table::query::RangeQuery;
use crate::table::shard::Shard;

/// A query looks at this many rows, and nearly always brings none.
const ROWS_LOOKED_AT: usize = 1000;

impl Item for Marker {
    const VERSION: u64 = 3;

    /// Where no erasure reaches, since it may be all that leads to a row that is written during one.
    fn key(&self) -> Key {
        Key { pk: format!("W#{}", self.tenant), sk: format!("marker#{}", self.since.millis()) }
    }

    fn due(&self) -> Option<(Shard, Time)> {
        Some((Shard::Markers, self.due_at()))
    }
}

/// A row as a publish writes it. Any later write of a waiting row puts it into the due index.
#[derive(Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub struct NewRow {
    pub row: Delivery,
    /// Whether a stored marker stands for it.
    #[serde(skip)]
    pub is_marked: bool,
}

impl Item for NewRow {
    fn key(&self) -> Key {
        self.row.key()
    }

    fn due(&self) -> Option<(Shard, Time)> {
        self.row.due().filter(|_| !self.is_marked)
    }
}

/// Adds to the marker of that minute, or makes it. Returns its count of events.
///
/// The stamp changes, so a sweep that has read it before can no longer remove it.
pub async fn add(table: &Table, addition: &Marker) -> Result<u64> {
    let item = encode(addition, &new_etag())?;
    let mut names = vec!["v", ETAG, "due", "sweep", "tenant", "since"];
    if addition.is_sharded {
        names.push("isSpread");
    }
    let mut updates = Vec::from_iter(names.into_iter().map(|name| AttributeUpdate::copied_from(&item, name)));
    updates.push(AttributeUpdate::Add("events", number(addition.events)));
    if !addition.logs.is_empty() {
        updates.push(AttributeUpdate::Add("logs", text_set(&addition.logs)));
    }
    let marker = table.update(&addition.key(), updates, Condition::Always).await?;
    Ok(marker.and_then(|marker| number_in(&marker, "events")).unwrap_or(0))
}

/// The rows of `marker`'s minute in `log` that wait without an entry in the due index. A walk for each shard.
pub fn rows<'t>(table: &'t Table, marker: &Marker, log: &Uid) -> Vec<RangeQuery<'t, Delivery>> {
    let query = |shard| {
        let partition = log_partition(&marker.tenant, log, shard);
        (table.query(partition, Seq::first_at(marker.since), Seq::last_at(marker.until())))
            .only(Condition::Has("state.pending").and(Condition::Lacks("due")))
            .in_pages_of(ROWS_LOOKED_AT)
    };
    (0..=if marker.is_sharded { SHARDS } else { 0 }).map(query).collect()
}

/// Takes `logs` off the marker, and removes it with its last. It does nothing if it has been added to since.
pub async fn remove_logs(table: &Table, marker: &Stored<Marker>, logs: &[Uid]) -> Result<()> {
    let key = marker.key();
    let condition = marker.is_unchanged();
    let write = if logs.len() < marker.logs.len() {
        Write::Update { key, updates: vec![AttributeUpdate::Subtract("logs", text_set(logs))], condition }
    } else {
        Write::Delete { key, condition }
    };
    table.write(write).await.map(drop)
}
