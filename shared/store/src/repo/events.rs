//! Events, each in a partition with its pointers.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use surehook_core::delivery::Delivery;
use surehook_core::event::{Event, FeedEntry};
use surehook_core::value::ids::{EventId, Seq, Tenant};
use surehook_core::value::time::Time;

use crate::db::request::{Transacted, Write};
use crate::db::value::Key;
use crate::error::{Error, Result};
use crate::keys::{event_key, event_partition};
use crate::repo::event_parts::Upload;
use crate::repo::{bodies, event_parts};
use crate::table::item::{Item, Stored};
use crate::table::shard::Shard;
use crate::table::write::{overwrite, replacement};
use crate::table::{Table, implied};

const SUPERSEDED_PREFIX: &str = "was#";

/// Whether `key` is in the partition of an event.
pub(crate) fn is_of_event(key: &Key) -> bool {
    key.pk.starts_with("E#")
}

fn superseded_key(tenant: &Tenant, id: &EventId, seq: &Seq) -> Key {
    Key { pk: event_partition(tenant, id), sk: format!("{SUPERSEDED_PREFIX}{seq}") }
}

impl Item for Event {
    const LATEST_FORMAT: u64 = 4;

    fn key(&self) -> Key {
        event_key(&self.tenant, &self.id)
    }

    /// A reader of format 1 would send a recalled event, and a test event as a real one. A reader of format 3
    /// knows no parts, raw bodies or headers.
    fn min_format(&self) -> u64 {
        // Every field is named, so that a new one does not compile until its effect on older readers is decided.
        let Event {
            recall,
            test,
            tenant: _,
            id: _,
            seq: _,
            kind: _,
            data: _,
            parts: _,
            leftover_parts: _,
            raw: _,
            headers: _,
            content_type: _,
            targets: _,
            tags: _,
            channels: _,
            alias: _,
            trace: _,
            ping: _,
            moved_feed_position: _,
            first_moved_position: _,
            retained_until: _,
            data_until: _,
        } = self;
        if self.needs_format_4() {
            return 4;
        }
        if recall.is_some() || *test { 2 } else { 1 }
    }

    fn due(&self) -> Option<(Shard, Time)> {
        let due_at = if self.leftover_parts.is_some() { self.accepted_at() } else { self.data_until? };
        Some((Shard::of_event(&self.seq), due_at))
    }

    fn expires(&self) -> Option<Time> {
        Some(self.stored_until())
    }

    fn is_same(&self, other: &Self) -> bool {
        self.seq == other.seq
    }
}

/// The copy of an event that is past retention, and whose id has been used again. Waiting deliveries may still need the
/// event.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
struct Superseded(Event);

impl Item for Superseded {
    const LATEST_FORMAT: u64 = Event::LATEST_FORMAT;

    fn min_format(&self) -> u64 {
        self.0.min_format()
    }

    fn key(&self) -> Key {
        superseded_key(&self.0.tenant, &self.0.id, &self.0.seq)
    }

    fn due(&self) -> Option<(Shard, Time)> {
        self.0.due()
    }

    fn expires(&self) -> Option<Time> {
        self.0.expires()
    }
}

/// Returns the latest event with this id, which may be past retention.
pub async fn get(table: &Table, tenant: &Tenant, id: &EventId) -> Result<Option<Stored<Event>>> {
    table.get(&event_key(tenant, id)).await
}

/// Returns the latest event with each of `ids`, in one batch. An id whose event cannot be decoded gets `None`.
pub async fn get_each(table: &Table, tenant: &Tenant, ids: &[EventId]) -> Result<Vec<Option<Stored<Event>>>> {
    let keys = Vec::from_iter(ids.iter().map(|id| event_key(tenant, id)));
    let fetched = table.fetch(keys.clone()).await?;
    Ok(keys.iter().map(|key| fetched.readable(key)).collect())
}

/// Inserts each of `events`. `None` means that the id was taken, perhaps by this very write if the SDK has retried it.
/// `storage_format` is the format that every running function knows.
pub async fn insert_each(table: &Table, events: &[&Event], storage_format: u64) -> Vec<Result<Option<Stored<Event>>>> {
    let records = Vec::from_iter(events.iter().map(|event| Stored::new((*event).clone())));
    let insert = |new: &Stored<Event>| {
        Ok(Write::Insert { item: implied::leave_out(new.attributes()?, storage_format), may_refuse_itself: true })
    };
    let written = table.write_each(&records, &insert).await;
    records.into_iter().zip(written).map(|(new, written)| Ok(written?.then_some(new))).collect()
}

/// Gives the id of `old` to `new`, and keeps a copy of `old`. Returns `None` if `old` has changed since it was read.
///
/// Both writes are one transaction. Otherwise the copy could bring back data that has just been erased.
pub async fn supersede(table: &Table, old: &Stored<Event>, new: &Event) -> Result<Option<Stored<Event>>> {
    table.replace_with(old, new, Some(overwrite(&Superseded(old.item.clone()))?)).await
}

/// Stores `new`, whose parts are those of `upload`. If its id is that of `old`, `new` [supersedes](supersede) `old`.
/// Returns `None` if the id has been taken, `old` has changed, or the upload has been abandoned.
pub async fn store_with_parts(
    table: &Table,
    old: Option<&Stored<Event>>,
    new: &Event,
    upload: &Stored<Upload>,
) -> Result<Option<Stored<Event>>> {
    let new = Stored::new(new.clone());
    let mut writes = match old {
        Some(old) => vec![replacement(old, &new)?, overwrite(&Superseded(old.item.clone()))?],
        None => vec![Write::insert(new.attributes()?)],
    };
    writes.push(event_parts::completion(upload));
    Ok((table.transact(writes).await? == Transacted::Done).then_some(new))
}

/// Returns the event that was accepted at `seq`, even if its id has been used again.
pub async fn get_at(table: &Table, tenant: &Tenant, id: &EventId, seq: &Seq) -> Result<Option<Event>> {
    modify_item(table, tenant, id, seq, |_| ()).await
}

/// Applies `change` to the event that was accepted at `seq`, even if its id has been used again. Returns the event as
/// it is then stored, or `None` if it is gone.
///
/// If the event has then lost its data, this deletes its parts. Should that fail, the event stays due for the sweeper.
pub async fn modify(
    table: &Table,
    tenant: &Tenant,
    id: &EventId,
    seq: &Seq,
    change: impl FnMut(&mut Event),
) -> Result<Option<Event>> {
    let event = modify_item(table, tenant, id, seq, change).await?;
    let Some(leftover) = event.as_ref().and_then(|event| event.leftover_parts) else { return Ok(event) };
    bodies::delete(table, seq, leftover).await?;
    modify_item(table, tenant, id, seq, |event| event.leftover_parts = None).await
}

async fn modify_item(
    table: &Table,
    tenant: &Tenant,
    id: &EventId,
    seq: &Seq,
    mut change: impl FnMut(&mut Event),
) -> Result<Option<Event>> {
    if let Some(current) = get(table, tenant, id).await?.filter(|event| event.seq == *seq)
        && let Some(changed) = table.modify(&current, &mut change).await?
    {
        return Ok(Some(changed.item));
    }
    let Some(copy) = table.get::<Superseded>(&superseded_key(tenant, id, seq)).await? else { return Ok(None) };
    Ok(table.modify(&copy, |copy| change(&mut copy.0)).await?.map(|copy| copy.item.0))
}

/// Returns the seq of each stored event that has had this id.
pub async fn seqs_of(table: &Table, tenant: &Tenant, id: &EventId) -> Result<Vec<Seq>> {
    // The current event is read first: it may become a copy meanwhile, but a copy never becomes current.
    let current = get(table, tenant, id).await?.map(|event| event.item.seq);
    let copies =
        table.query_prefix::<Superseded>(event_partition(tenant, id), SUPERSEDED_PREFIX).take(usize::MAX).await?;
    let seqs: BTreeSet<Seq> = copies.into_iter().map(|copy| copy.item.0.seq).chain(current).collect();
    Ok(seqs.into_iter().collect())
}

/// Reads the event of each row, in one batch. A row whose event is not stored gets an error.
pub async fn of_rows(table: &Table, rows: &[&Delivery]) -> Result<Vec<Result<Event>>> {
    let require_event = |(row, event): (&&Delivery, Result<Option<Event>>)| {
        event?.ok_or_else(|| Error::new("read an event", format!("{} is not in the table", row.event)))
    };
    Ok(rows.iter().zip(of_rows_if_stored(table, rows).await?).map(require_event).collect())
}

/// Reads the event of each row, in one batch. A row whose event is no longer stored gets `None`.
pub async fn of_rows_if_stored(table: &Table, rows: &[&Delivery]) -> Result<Vec<Result<Option<Event>>>> {
    let fetched = table.fetch(rows.iter().map(|row| event_key(&row.tenant, &row.event)).collect::<Vec<_>>()).await?;
    let mut events = Vec::new();
    for row in rows {
        let event = match fetched.get::<Event>(&event_key(&row.tenant, &row.event)) {
            // The id has been used again, so the row's event is a superseded copy.
            Ok(Some(current)) if current.seq != row.event_seq => {
                table.get(&superseded_key(&row.tenant, &row.event, &row.event_seq)).await
            }
            current => current,
        };
        events.push(event.map(|event| event.map(Stored::into_inner)));
    }
    Ok(events)
}

/// Pairs each of `entries` with the event that currently has its id, which may be a later event than the entry lists.
/// An entry is left out if that event is gone or cannot be decoded.
pub async fn readable_of_entries(table: &Table, entries: Vec<FeedEntry>) -> Result<Vec<(FeedEntry, Event)>> {
    let key = |entry: &FeedEntry| event_key(&entry.tenant, &entry.event);
    let fetched = table.fetch(entries.iter().map(key).collect::<Vec<_>>()).await?;
    let with_event =
        |entry: FeedEntry| fetched.readable::<Event>(&key(&entry)).map(|event| (entry, event.into_inner()));
    Ok(entries.into_iter().filter_map(with_event).collect())
}

/// Returns the event of each entry, or `None` where the event has expired or been superseded.
pub async fn of_entries(table: &Table, entries: &[FeedEntry]) -> Result<Vec<Option<Event>>> {
    let fetched =
        table.fetch(entries.iter().map(|entry| event_key(&entry.tenant, &entry.event)).collect::<Vec<_>>()).await?;
    let event_of = |entry: &FeedEntry| {
        let event = fetched.get::<Event>(&event_key(&entry.tenant, &entry.event))?;
        Ok(event.map(Stored::into_inner).filter(|event| event.seq == entry.event_seq))
    };
    entries.iter().map(event_of).collect()
}
