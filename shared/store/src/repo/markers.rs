//! Markers, and the new rows that they keep out of the due index.

use serde::{Deserialize, Serialize};
use surehook_core::delivery::Delivery;
use surehook_core::delivery::marker::Marker;
use surehook_core::planted::is_bug_planted;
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

/// How many rows one request looks at. Its filter nearly always leaves none of them.
const ROWS_PER_QUERY: usize = 1000;

impl Item for Marker {
    const LATEST_FORMAT: u64 = 3;

    /// Markers have a partition of their own, so that they outlast the deletion of their account. A publish that races
    /// the deletion can still write a row. The marker then leads the sweeper to that row, and a sender deletes it.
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
    /// Whether a stored marker stands for the row, which then needs no entry in the due index.
    #[serde(skip)]
    pub has_marker: bool,
}

impl Item for NewRow {
    fn key(&self) -> Key {
        self.row.key()
    }

    fn due(&self) -> Option<(Shard, Time)> {
        if self.has_marker { None } else { self.row.due() }
    }
}

/// Adds `addition` to the stored marker of its minute, or creates that marker. Returns the marker's count of events.
///
/// The marker gets a new etag, so a sweep that read it earlier can no longer remove it.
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

/// Returns a query for each shard of `log`. The queries find the rows of the marker's minute that wait without an entry
/// in the due index.
pub fn rows<'t>(table: &'t Table, marker: &Marker, log: &Uid) -> Vec<RangeQuery<'t, Delivery>> {
    let query = |shard| {
        let partition = log_partition(&marker.tenant, log, shard);
        (table.query(partition, Seq::first_at(marker.since), Seq::last_at(marker.until())))
            .filtered(Condition::Has("state.pending").and(Condition::Lacks("due")))
            .in_pages_of(ROWS_PER_QUERY)
    };
    let last_shard =
        if marker.is_sharded && !is_bug_planted("a marker is checked in shard 0 alone") { SHARDS } else { 0 };
    (0..=last_shard).map(query).collect()
}

/// Takes `logs` off the marker, and deletes the marker if no log is left. Does nothing if the marker has been added to
/// since it was read.
pub async fn remove_logs(table: &Table, marker: &Stored<Marker>, logs: &[Uid]) -> Result<()> {
    let key = marker.key();
    let condition = if is_bug_planted("a marker is removed though it was added to") {
        Condition::Always
    } else {
        marker.is_unchanged()
    };
    let write = if logs.len() < marker.logs.len() {
        Write::Update { key, updates: vec![AttributeUpdate::Subtract("logs", text_set(logs))], condition }
    } else {
        Write::Delete { key, condition }
    };
    table.write(write).await.map(drop)
}
