//! Reads what became of every delivery of one event to one subscription.
//!
//! A [`Trace`] says how one delivery stands. It comes from the delivery's row, or from its pointer if the row has been
//! trimmed.

use surehook_core::account::policy::Policy;
use surehook_core::delivery::Delivery;
use surehook_core::event::history::History;
use surehook_core::subscription::Subscription;
use surehook_core::subscription::missing::Trace;
use surehook_core::value::ids::DeliveryId;
use surehook_store::error::Result;
use surehook_store::repo;

use crate::context::Context;

/// What is known of the row of the event's first delivery, from a read that was made before the event's history was
/// read.
#[derive(Clone, Copy)]
pub(crate) enum FirstRow<'a> {
    NotRead,
    /// The row was looked for. `None` means that it was not in the log.
    Read(Option<&'a Delivery>),
}

/// Returns a trace for each delivery that `history` leads to. If there are over 25 resends, those are the first
/// delivery and the latest resends.
pub(crate) async fn read_all(
    cx: &Context,
    history: &History,
    first_row: FirstRow<'_>,
    subscription: &Subscription,
    policy: &Policy,
) -> Result<Vec<Trace>> {
    let event = &history.event;
    let now = cx.now();
    let mut traces = Vec::new();
    let mut unread: Vec<DeliveryId> = Vec::new();
    for id in history.deliveries(&subscription.uid) {
        let trimmed = history.pointer_to(&id).and_then(|pointer| Trace::of_trimmed(pointer, event, policy));
        match (trimmed, first_row) {
            (Some(trace), _) => traces.push(trace),
            (None, FirstRow::Read(Some(row))) if row.id == id => {
                traces.push(Trace::of_row(row, subscription, policy, now));
            }
            // A trim writes the pointer before it removes the row. The row was gone before the history was read, so a
            // whole history would have the pointer if there were one.
            (None, FirstRow::Read(None)) if id.seq == event.seq && history.has_all_pointers => {
                traces.push(Trace::of_vanished_first(event));
            }
            (None, _) => unread.push(id),
        }
    }

    let rows = repo::deliveries::get_all(&cx.table, &subscription.tenant, &unread).await?;
    traces.extend(rows.iter().map(|row| Trace::of_row(row, subscription, policy, now)));
    for id in &unread {
        let is_gone = rows.iter().all(|row| row.id != *id);
        if is_gone {
            traces.extend(read_without_row(cx, history, id, policy).await?);
        }
    }
    Ok(traces)
}

/// Returns the trace of a delivery whose row was just found to be gone, or `None` if that row was never written.
pub(crate) async fn read_without_row(
    cx: &Context,
    history: &History,
    id: &DeliveryId,
    policy: &Policy,
) -> Result<Option<Trace>> {
    let event = &history.event;
    // The pointer is read again, since the row may have been trimmed after `history` was read.
    let request = history.pointer_to(id).map_or(&event.seq, |pointer| &pointer.request);
    Ok(match repo::history::pointer(&cx.table, event, &id.subscription_uid, request).await? {
        None => Some(Trace::of_vanished_first(event)),
        Some(pointer) => Trace::of_trimmed(&pointer, event, policy),
    })
}
