//! An event's pointers, which lead to its resends and to what became of its trimmed rows.

use std::collections::BTreeSet;

use futures::future::try_join_all;
use surehook_core::event::Event;
use surehook_core::event::history::{History, Pointer};
use surehook_core::job::receipt::ReceiptEntry;
use surehook_core::job::replay::Replay;
use surehook_core::value::ids::{DeliveryId, EventId, Seq, Tenant, Uid};
use surehook_core::value::time::Time;

use crate::db::request::Write;
use crate::db::value::{Attributes, Key};
use crate::error::Result;
use crate::keys::{CURRENT_EVENT, event_partition, sort_key_before};
use crate::repo::new_row::NewRow;
use crate::retry::Tries;
use crate::table::Table;
use crate::table::item::{Item, Stored, decode};
use crate::table::query::RangeQuery;
use crate::table::write::insertion;

pub(crate) const POINTER_PREFIX: &str = "row#";
/// Nearly every event has fewer pointers than this, so one small read fetches them all.
pub(crate) const FEW_POINTERS: usize = 25;

fn pointer_key(tenant: &Tenant, id: &EventId, subscription: &Uid, request: &Seq) -> Key {
    Key { pk: event_partition(tenant, id), sk: format!("{POINTER_PREFIX}{subscription}#{request}") }
}

impl Item for Pointer {
    fn key(&self) -> Key {
        pointer_key(&self.tenant, &self.event, &self.delivery.subscription_uid, &self.request)
    }

    fn expires(&self) -> Option<Time> {
        Some(self.stored_until)
    }
}

/// Stores how a delivery ended: as `pointer`, or in the pointer that the delivery has already.
pub(crate) async fn record_outcome(table: &Table, pointer: &Pointer) -> Result<()> {
    let mut tries = Tries::to("store a pointer");
    loop {
        let stored = match table.reload(pointer).await? {
            Some(stored) => table.modify(&stored, |stored| stored.take_outcome_of(pointer)).await?,
            None => table.insert(pointer).await?,
        };
        if stored.is_some() {
            return Ok(());
        }
        tries.lost().await?;
    }
}

/// Inserts those of an event's first `rows` that are neither stored nor trimmed.
///
/// Each insert is a transaction that requires the row to have no pointer, since a trim may leave one at any moment. The
/// pointer would go on saying "failed", whatever became of the row.
pub async fn insert_unless_trimmed(table: &Table, rows: &[NewRow]) -> Result<()> {
    let stored = table.fetch_attributes(rows.iter().map(Item::key).collect()).await?;
    let stored = BTreeSet::from_iter(stored.iter().map(Key::of));
    let insert = async |new: &NewRow| {
        let row = &new.row;
        let key = pointer_key(&row.tenant, &row.event, &row.id.subscription_uid, &row.event_seq);
        table.transact(vec![insertion(new)?, Write::require_absent(key)]).await
    };
    let missing = rows.iter().filter(|new| !stored.contains(&new.key()));
    try_join_all(Vec::from_iter(missing.map(insert))).await.map(drop)
}

/// Decodes an event and the pointers that follow it in `items`. Returns `None` if the first item is not the event.
fn history_in(items: Vec<Attributes>) -> Result<Option<History>> {
    let mut items = items.into_iter().peekable();
    let Some(event) = items.next_if(|item| Key::of(item).sk == CURRENT_EVENT) else { return Ok(None) };
    let event = decode::<Event>(event)?.item;
    let mut pointers: Vec<Pointer> = items.map(|item| Ok(decode(item)?.item)).collect::<Result<_>>()?;
    pointers.retain(|pointer| pointer.event_seq == event.seq);
    Ok(Some(History { event, pointers, has_all_pointers: true }))
}

/// Returns an event with enough of its pointers to tell what became of it for `subscription`.
pub async fn for_subscription(
    table: &Table,
    tenant: &Tenant,
    id: &EventId,
    subscription: &Uid,
) -> Result<Option<History>> {
    with_latest_pointers(table, tenant, id, &[subscription], None, FEW_POINTERS).await
}

/// Returns an event with at least its `limit` latest pointers before `cursor`, for each of `subscriptions`. The cursor
/// comes from [`History::page`].
pub async fn with_latest_pointers(
    table: &Table,
    tenant: &Tenant,
    id: &EventId,
    subscriptions: &[&Uid],
    cursor: Option<&DeliveryId>,
    limit: usize,
) -> Result<Option<History>> {
    // Nearly every event has few pointers or none, and then this is the only read.
    let mut query = event_and_pointers(table, tenant, id).in_pages_of(FEW_POINTERS);
    let mut history = history_in(query.raw_page().await?)?;

    if query.has_more()
        && let Some(History { event, pointers, has_all_pointers: is_whole }) = &mut history
    {
        *is_whole = false;
        let reading: Vec<_> =
            subscriptions.iter().map(|uid| self::pointers(table, tenant, id, uid, cursor, limit)).collect();
        *pointers = try_join_all(reading).await?.concat();
        pointers.retain(|pointer| pointer.event_seq == event.seq);
    }
    Ok(history)
}

/// Returns all of an event's pointers, however many there are.
pub async fn pointers_of(table: &Table, event: &Event) -> Result<Vec<Pointer>> {
    let pointers = table
        .query_prefix::<Pointer>(event_partition(&event.tenant, &event.id), POINTER_PREFIX)
        .take(usize::MAX)
        .await?;
    Ok(pointers.into_iter().map(Stored::into_inner).filter(|pointer| pointer.event_seq == event.seq).collect())
}

/// Returns the id of every delivery that `events` have had, including deliveries whose rows are gone.
pub async fn delivery_ids_of(table: &Table, events: &[Event]) -> Result<Vec<DeliveryId>> {
    let pointers = try_join_all(events.iter().map(|event| pointers_of(table, event)).collect::<Vec<_>>()).await?;
    let pointed = pointers.into_iter().flatten().map(|pointer| pointer.delivery);
    let ids: BTreeSet<DeliveryId> = pointed.chain(events.iter().flat_map(Event::first_deliveries)).collect();
    Ok(ids.into_iter().collect())
}

/// Returns up to `limit` of the pointers for `subscription` under the event id `id`, latest request first. Some may
/// belong to an earlier event with the same id.
pub async fn pointers(
    table: &Table,
    tenant: &Tenant,
    id: &EventId,
    subscription: &Uid,
    cursor: Option<&DeliveryId>,
    limit: usize,
) -> Result<Vec<Pointer>> {
    let prefix = format!("{POINTER_PREFIX}{subscription}#");
    let before = cursor.map(|id| format!("{prefix}{}", sort_key_before(id, subscription)));
    let query = table.query_prefix(event_partition(tenant, id), &prefix).backward().after(before);
    Ok(query.in_pages_of(limit).take(limit).await?.into_iter().map(Stored::into_inner).collect())
}

/// Returns the pointers of the latest few requests to send `event` to `subscription`.
pub async fn latest_pointers(table: &Table, event: &Event, subscription: &Uid) -> Result<Vec<Pointer>> {
    pointers(table, &event.tenant, &event.id, subscription, None, FEW_POINTERS).await
}

fn event_and_pointers<'t>(table: &'t Table, tenant: &Tenant, id: &EventId) -> RangeQuery<'t, ()> {
    table.query(event_partition(tenant, id), CURRENT_EVENT, format!("{POINTER_PREFIX}~"))
}

/// Returns the pointer to the delivery that `entry` names, in a receipt of `replay`.
pub async fn pointer_to(table: &Table, replay: &Replay, entry: &ReceiptEntry) -> Result<Option<Pointer>> {
    let key = pointer_key(
        &replay.tenant,
        &entry.event,
        &replay.subscription_uid,
        entry.request.as_ref().unwrap_or(&entry.seq),
    );
    Ok(table.get(&key).await?.map(Stored::into_inner))
}

/// Returns the pointer that `request` left beside `event` for `subscription`.
pub async fn pointer(table: &Table, event: &Event, subscription: &Uid, request: &Seq) -> Result<Option<Pointer>> {
    Ok(table.get(&pointer_key(&event.tenant, &event.id, subscription, request)).await?.map(Stored::into_inner))
}
