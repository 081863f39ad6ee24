//! An event's pointers, which lead to those of its deliveries that the event itself does not name.

use std::collections::BTreeSet;

use futures::future::try_join_all;
use surehook_core::event::Event;
use surehook_core::event::history::{History, Pointer};
use surehook_core::job::receipt::ReceiptEntry;
use surehook_core::job::replay::Replay;
use surehook_core::value::ids::{DeliveryId, EventId, Seq, Tenant, Uid};
use surehook_core::value::time::Time;

use crate::db::value::{Attributes, Key};
use crate::error::Result;
use crate::keys::{CURRENT, event_partition};
use crate::repo::deliveries::sort_key_before;
use crate::table::Table;
use crate::table::item::{Item, Stored, decode};
use crate::table::query::RangeQuery;

const FEW_POINTERS: usize = 25;

fn pointer_key(tenant: &Tenant, id: &EventId, subscription: &Uid, request: &Seq) -> Key {
    Key { pk: event_partition(tenant, id), sk: format!("row#{subscription}#{request}") }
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

/// An event with enough of its pointers to tell what became of it for `subscription`.
pub async fn recent(table: &Table, tenant: &Tenant, id: &EventId, subscription: &Uid) -> Result<Option<History>> {
    partial(table, tenant, id, &[subscription], None, FEW_POINTERS).await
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
    let mut query = event_and_pointers(table, tenant, id).in_pages_of(FEW_POINTERS);
    let mut history = history_in(query.raw_page().await?)?;
    if let Some(History { event, pointers, is_whole }) = history.as_mut().filter(|_| query.has_more()) {
        *is_whole = false;
        let reading: Vec<_> =
            subscriptions.iter().map(|uid| self::pointers(table, tenant, id, uid, cursor, most)).collect();
        *pointers = try_join_all(reading).await?.concat();
        pointers.retain(|pointer| pointer.event_seq == event.seq);
    }
    Ok(history)
}

/// All of an event's pointers, however many.
pub async fn pointers_of(table: &Table, event: &Event) -> Result<Vec<Pointer>> {
    let all = table.query_prefix::<Pointer>(event_partition(&event.tenant, &event.id), "row#").take(usize::MAX).await?;
    Ok(all.into_iter().map(Stored::into_inner).filter(|pointer| pointer.event_seq == event.seq).collect())
}

/// Every delivery that `events` have had, also those whose rows are gone.
pub async fn delivery_ids_of(table: &Table, events: &[Event]) -> Result<Vec<DeliveryId>> {
    let pointers = try_join_all(events.iter().map(|event| pointers_of(table, event)).collect::<Vec<_>>()).await?;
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
    let query = table.query_prefix(event_partition(tenant, id), &prefix).backward().after(before);
    Ok(query.in_pages_of(most).take(most).await?.into_iter().map(Stored::into_inner).collect())
}

fn event_and_pointers<'t>(table: &'t Table, tenant: &Tenant, id: &EventId) -> RangeQuery<'t, ()> {
    table.query(event_partition(tenant, id), CURRENT, "row#~")
}

/// The pointer to a delivery that a receipt of `replay` names.
pub async fn pointer_to(table: &Table, replay: &Replay, sent: &ReceiptEntry) -> Result<Option<Pointer>> {
    let key = pointer_key(&replay.tenant, &sent.event, &replay.uid, sent.by.as_ref().unwrap_or(&sent.seq));
    Ok(table.get(&key).await?.map(Stored::into_inner))
}

pub async fn pointer(table: &Table, event: &Event, subscription: &Uid, request: &Seq) -> Result<Option<Pointer>> {
    Ok(table.get(&pointer_key(&event.tenant, &event.id, subscription, request)).await?.map(Stored::into_inner))
}
