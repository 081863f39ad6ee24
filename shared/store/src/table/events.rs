//! Events, each in a partition with its pointers.

use std::collections::BTreeSet;
use std::fmt::Display;

use futures::future::try_join_all;
use serde::{Deserialize, Serialize};
use surehook_core::deliveries::delivery::Delivery;
use surehook_core::deliveries::event::{Event, FeedEntry};
use surehook_core::deliveries::history::{History, Pointer};
use surehook_core::jobs::receipt::Sent;
use surehook_core::jobs::replay::Replay;
use surehook_core::values::ids::{DeliveryId, EventId, Seq, Tenant, Uid};
use surehook_core::values::time::Time;

use crate::db::value::{Attributes, Key};
use crate::error::{Error, Result};
use crate::table::Table;
use crate::table::deliveries::sort_key_before;
use crate::table::item::{Item, Stored, decode};
use crate::table::shard::Shard;
use crate::table::walk::Walk;
use crate::table::write::overwrite;

pub(crate) const CURRENT: &str = "event";
const FEW_POINTERS: usize = 25;

pub(crate) fn event_partition(tenant: &Tenant, id: impl Display) -> String {
    format!("E#{tenant}#{id}")
}

/// Whether `key` is in the partition of an event.
pub(crate) fn is_of_event(key: &Key) -> bool {
    key.pk.starts_with("E#")
}

pub(crate) fn event_key(tenant: &Tenant, id: &EventId) -> Key {
    Key { pk: event_partition(tenant, id), sk: CURRENT.into() }
}

fn superseded_key(tenant: &Tenant, id: &EventId, seq: &Seq) -> Key {
    Key { pk: event_partition(tenant, id), sk: format!("was#{seq}") }
}

fn pointer_key(tenant: &Tenant, id: &EventId, subscription: &Uid, request: &Seq) -> Key {
    Key { pk: event_partition(tenant, id), sk: format!("row#{subscription}#{request}") }
}

impl Item for Event {
    const VERSION: u64 = 2;

    fn key(&self) -> Key {
        event_key(&self.tenant, &self.id)
    }

    /// A reader of format 1 would send a recalled event, and a test event as a real one.
    fn version(&self) -> u64 {
        // Every field is named, so that a new one does not compile until its effect on older readers is decided.
        let Event {
            recall,
            test,
            tenant: _,
            id: _,
            seq: _,
            kind: _,
            data: _,
            content_type: _,
            targets: _,
            tags: _,
            channels: _,
            alias: _,
            ping: _,
            refed: _,
            until: _,
            data_until: _,
        } = self;
        if recall.is_some() || *test { 2 } else { 1 }
    }

    fn due(&self) -> Option<(Shard, Time)> {
        Some((Shard::of_event(&self.seq), self.data_until?))
    }

    fn expires(&self) -> Option<Time> {
        Some(self.stored_until())
    }

    fn is_same(&self, other: &Self) -> bool {
        self.seq == other.seq
    }
}

/// An event past retention whose id was used again. Deliveries may still be waiting for it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
struct Superseded(Event);

impl Item for Superseded {
    const VERSION: u64 = Event::VERSION;

    fn version(&self) -> u64 {
        self.0.version()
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

impl Item for Pointer {
    fn key(&self) -> Key {
        pointer_key(&self.tenant, &self.event, &self.delivery.subscription, &self.request)
    }

    fn expires(&self) -> Option<Time> {
        Some(self.stored_until)
    }
}

fn history_in(items: Vec<Attributes>) -> Result<Option<History>> {
    let mut items = items.into_iter().peekable();
    let Some(event) = items.next_if(|item| Key::of(item).sk == CURRENT) else { return Ok(None) };
    let event = decode::<Event>(event)?.item;
    let mut pointers: Vec<Pointer> = items.map(|item| Ok(decode(item)?.item)).collect::<Result<_>>()?;
    pointers.retain(|pointer| pointer.event_seq == event.seq);
    Ok(Some(History { event, pointers, is_whole: true }))
}

/// The latest event with this id, which may be past retention.
pub async fn get(table: &Table, tenant: &Tenant, id: &EventId) -> Result<Option<Stored<Event>>> {
    table.get(&event_key(tenant, id)).await
}

/// In one transaction, or the copy could bring back data that has just been erased.
pub async fn supersede(table: &Table, old: &Stored<Event>, new: &Event) -> Result<Option<Stored<Event>>> {
    table.replace_with(old, new, Some(overwrite(&Superseded(old.item.clone()))?)).await
}

/// The event that was accepted at `seq`, even if its id has been used again.
pub async fn get_at(table: &Table, tenant: &Tenant, id: &EventId, seq: &Seq) -> Result<Option<Event>> {
    crate::table::events::modify(table, tenant, id, seq, |_| ()).await
}

/// [`modify`] for that event.
pub async fn modify(
    table: &Table,
    tenant: &Tenant,
    id: &EventId,
    seq: &Seq,
    mut change: impl FnMut(&mut Event),
) -> Result<Option<Event>> {
    if let Some(current) = crate::table::events::get(table, tenant, id).await?.filter(|event| event.seq == *seq)
        && let Some(changed) = table.modify(&current, &mut change).await?
    {
        return Ok(Some(changed.item));
    }
    let Some(copy) = table.get::<Superseded>(&superseded_key(tenant, id, seq)).await? else { return Ok(None) };
    Ok(table.modify(&copy, |copy| change(&mut copy.0)).await?.map(|copy| copy.item.0))
}

/// The seq of each stored event that has had this id.
pub async fn seqs_of(table: &Table, tenant: &Tenant, id: &EventId) -> Result<Vec<Seq>> {
    // The current one first: it may become a copy meanwhile, but never the other way round.
    let current = crate::table::events::get(table, tenant, id).await?.map(|event| event.item.seq);
    let copies = table.walk_prefix::<Superseded>(event_partition(tenant, id), "was#").take(usize::MAX).await?;
    let seqs: BTreeSet<Seq> = copies.into_iter().map(|copy| copy.item.0.seq).chain(current).collect();
    Ok(seqs.into_iter().collect())
}

/// The event of each row, in one read. It is an error for a row to have none.
pub async fn of_rows(table: &Table, rows: &[&Delivery]) -> Result<Vec<Result<Event>>> {
    let required = |(row, event): (&&Delivery, Result<Option<Event>>)| {
        event?.ok_or_else(|| Error::new("read an event", format!("{} is not in the table", row.event)))
    };
    Ok(rows.iter().zip(crate::table::events::of_rows_if_stored(table, rows).await?).map(required).collect())
}

/// The event of each row, in one read, or `None` where it is no longer stored.
pub async fn of_rows_if_stored(table: &Table, rows: &[&Delivery]) -> Result<Vec<Result<Option<Event>>>> {
    let fetched = table.fetch(rows.iter().map(|row| event_key(&row.tenant, &row.event)).collect::<Vec<_>>()).await?;
    let mut events = Vec::new();
    for row in rows {
        let event = match fetched.get::<Event>(&event_key(&row.tenant, &row.event)) {
            Ok(Some(later)) if later.seq != row.event_seq => {
                table.get(&superseded_key(&row.tenant, &row.event, &row.event_seq)).await
            }
            current => current,
        };
        events.push(event.map(|event| event.map(Stored::into_inner)));
    }
    Ok(events)
}

/// Each of `entries` with the event that has its id now, which may be a later one. It leaves out those
/// that have none that can be read.
pub async fn readable_of_entries(table: &Table, entries: Vec<FeedEntry>) -> Result<Vec<(FeedEntry, Event)>> {
    let key = |entry: &FeedEntry| event_key(&entry.tenant, &entry.event);
    let fetched = table.fetch(entries.iter().map(key).collect::<Vec<_>>()).await?;
    let with_event =
        |entry: FeedEntry| fetched.readable::<Event>(&key(&entry)).map(|event| (entry, event.into_inner()));
    Ok(entries.into_iter().filter_map(with_event).collect())
}

/// The event of each entry, or `None` where it has expired or been superseded.
pub async fn of_entries(table: &Table, entries: &[FeedEntry]) -> Result<Vec<Option<Event>>> {
    let fetched =
        table.fetch(entries.iter().map(|entry| event_key(&entry.tenant, &entry.event)).collect::<Vec<_>>()).await?;
    let event_of = |entry: &FeedEntry| {
        let event = fetched.get::<Event>(&event_key(&entry.tenant, &entry.event))?;
        Ok(event.map(Stored::into_inner).filter(|event| event.seq == entry.event_seq))
    };
    entries.iter().map(event_of).collect()
}

/// An event with all of its pointers, however many.
pub async fn history(table: &Table, tenant: &Tenant, id: &EventId) -> Result<Option<History>> {
    let (mut walk, mut items) = (crate::table::events::event_and_pointers(table, tenant, id), Vec::new());
    while walk.has_more() {
        items.extend(walk.raw_page().await?);
    }
    history_in(items)
}

/// An event with enough of its pointers to tell what became of it for `subscription`.
pub async fn recent(table: &Table, tenant: &Tenant, id: &EventId, subscription: &Uid) -> Result<Option<History>> {
    crate::table::events::partial(table, tenant, id, &[subscription], None, FEW_POINTERS).await
}

/// An event with at least the `most` latest pointers for each of `subscriptions`, before a cursor of
/// [`History::page`].
pub async fn partial(
    table: &Table,
    tenant: &Tenant,
    id: &EventId,
    subscriptions: &[&Uid],
    cursor: Option<&DeliveryId>,
    most: usize,
) -> Result<Option<History>> {
    // Nearly every event has few pointers or none, and then this one read is all.
    let mut walk = crate::table::events::event_and_pointers(table, tenant, id).in_pages_of(FEW_POINTERS);
    let mut history = history_in(walk.raw_page().await?)?;
    if let Some(History { event, pointers, is_whole }) = history.as_mut().filter(|_| walk.has_more()) {
        *is_whole = false;
        let reading: Vec<_> = subscriptions
            .iter()
            .map(|uid| crate::table::events::pointers(table, tenant, id, uid, cursor, most))
            .collect();
        *pointers = try_join_all(reading).await?.concat();
        pointers.retain(|pointer| pointer.event_seq == event.seq);
    }
    Ok(history)
}

/// All of an event's pointers, however many.
pub async fn pointers_of(table: &Table, event: &Event) -> Result<Vec<Pointer>> {
    let all = table.walk_prefix::<Pointer>(event_partition(&event.tenant, &event.id), "row#").take(usize::MAX).await?;
    Ok(all.into_iter().map(Stored::into_inner).filter(|pointer| pointer.event_seq == event.seq).collect())
}

/// Every delivery that `events` have had, also those whose rows are gone.
pub async fn delivery_ids_of(table: &Table, events: &[Event]) -> Result<Vec<DeliveryId>> {
    let pointers =
        try_join_all(events.iter().map(|event| crate::table::events::pointers_of(table, event)).collect::<Vec<_>>())
            .await?;
    let pointed = pointers.into_iter().flatten().map(|pointer| pointer.delivery);
    let ids: BTreeSet<DeliveryId> = pointed.chain(events.iter().flat_map(Event::first_deliveries)).collect();
    Ok(ids.into_iter().collect())
}

/// The latest request first. They may be those of an earlier event with the same id.
pub async fn pointers(
    table: &Table,
    tenant: &Tenant,
    id: &EventId,
    subscription: &Uid,
    cursor: Option<&DeliveryId>,
    most: usize,
) -> Result<Vec<Pointer>> {
    let prefix = format!("row#{subscription}#");
    let before = cursor.map(|id| format!("{prefix}{}", sort_key_before(id, subscription)));
    let walk = table.walk_prefix(event_partition(tenant, id), &prefix).backward().after(before);
    Ok(walk.in_pages_of(most).take(most).await?.into_iter().map(Stored::into_inner).collect())
}

fn event_and_pointers<'t>(table: &'t Table, tenant: &Tenant, id: &EventId) -> Walk<'t, ()> {
    table.walk(event_partition(tenant, id), CURRENT, "row#~")
}

/// The pointer to a delivery that a receipt of `replay` names.
pub async fn pointer_to(table: &Table, replay: &Replay, sent: &Sent) -> Result<Option<Pointer>> {
    let key = pointer_key(&replay.tenant, &sent.event, &replay.uid, sent.by.as_ref().unwrap_or(&sent.seq));
    Ok(table.get(&key).await?.map(Stored::into_inner))
}

pub async fn pointer(table: &Table, event: &Event, subscription: &Uid, request: &Seq) -> Result<Option<Pointer>> {
    Ok(table.get(&pointer_key(&event.tenant, &event.id, subscription, request)).await?.map(Stored::into_inner))
}
