//! The inbound log: a record of each received event, each source's list of those records, and its refusals.

use surehook_core::inbound::log::{InboundEntry, InboundRecord};
use surehook_core::inbound::refusals::Refusals;
use surehook_core::inbound::work::ReceivedId;
use surehook_core::value::ids::{Seq, SourceName};
use surehook_core::value::time::Time;

use crate::db::value::Key;
use crate::error::Result;
use crate::keys::received_partition;
use crate::table::Table;
use crate::table::item::{Item, Stored};
use crate::table::query::RangeQuery;

/// The most kinds of refusal that are read. A source has about ten, and gets more only if its description changes.
const MAX_REFUSAL_KINDS: usize = 100;

fn record_key(source: &SourceName, event: &ReceivedId) -> Key {
    Key { pk: received_partition(source, event), sk: "record".into() }
}

/// Returns the partition that lists a source's records. It ends in a shard number, which is always 0.
fn list_partition(source: &SourceName) -> String {
    format!("G#{source}#0")
}

fn refusals_partition(source: &SourceName) -> String {
    format!("N#{source}")
}

impl Item for InboundRecord {
    fn key(&self) -> Key {
        record_key(&self.arrival.source, &self.arrival.event_id)
    }

    fn expires(&self) -> Option<Time> {
        Some(self.until)
    }
}

impl Item for InboundEntry {
    fn key(&self) -> Key {
        Key { pk: list_partition(&self.arrival.source), sk: self.position.to_string() }
    }

    fn expires(&self) -> Option<Time> {
        Some(self.until)
    }
}

impl Item for Refusals {
    fn key(&self) -> Key {
        Key { pk: refusals_partition(&self.source), sk: self.kind.clone() }
    }

    fn expires(&self) -> Option<Time> {
        Some(self.until)
    }
}

/// Stores `record`, and lists it at `position`. The record is written first, so that whatever is listed can be opened.
pub async fn store(table: &Table, record: &InboundRecord, position: Seq) -> Result<()> {
    table.put(record).await?;
    table.put(&record.entry(position)).await
}

pub async fn get(table: &Table, source: &SourceName, event: &ReceivedId) -> Result<Option<InboundRecord>> {
    Ok(table.get(&record_key(source, event)).await?.map(Stored::into_inner))
}

/// Queries a source's entries newest first, back to `since`.
pub fn list<'t>(
    table: &'t Table,
    source: &SourceName,
    since: Time,
    before: Option<&Seq>,
) -> RangeQuery<'t, InboundEntry> {
    table.query(list_partition(source), Seq::first_at(since), Seq::last_at(Time::MAX)).backward().after(before)
}

pub async fn refusals(table: &Table, source: &SourceName) -> Result<Vec<Stored<Refusals>>> {
    table.query_partition(refusals_partition(source)).take(MAX_REFUSAL_KINDS).await
}
