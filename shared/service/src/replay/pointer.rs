//! Makes a new delivery of a stored event.
//!
//! The delivery's *pointer* is written first, beside the event and under the id of the request. A request that is
//! repeated finds its pointer, and so makes the same row again instead of a second row.

use std::time::Duration;

use surehook_core::account::policy::Policy;
use surehook_core::delivery::Delivery;
use surehook_core::event::Event;
use surehook_core::event::history::Pointer;
use surehook_core::subscription::Subscription;
use surehook_core::value::ids::{DeliveryId, Seq};
use surehook_core::value::time::Time;
use surehook_store::error::{Error, Result};
use surehook_store::{fresh, repo};

use crate::context::Context;
use crate::deliver::commit::RowChange;

/// A request for a new delivery. One request makes at most one delivery of an event to a subscription.
pub(crate) struct DeliveryRequest<'a> {
    /// The id of the bulk replay or of the API call.
    pub id: &'a Seq,
    /// Where a bulk replay found the event. It is stored as [`Pointer::found_at`].
    pub found_at: Option<&'a str>,
    /// Whether the delivery gets one attempt, and no retry.
    pub single_attempt: bool,
}

/// Stores the pointer for the delivery of `event` to `subscription` that `request` asks for. Returns the pointer, and
/// the change that adds the delivery's row. There is no change if a trim has removed the row of an earlier try.
///
/// An event's last row says what became of it. So the new row goes after the event's first delivery, and after each
/// resend among `earlier_pointers`, even if one of those was made by a faster clock.
pub(crate) async fn write_pointer_and_build_row(
    cx: &Context,
    event: &Event,
    earlier_pointers: &[Pointer],
    subscription: &Subscription,
    policy: &Policy,
    request: DeliveryRequest<'_>,
) -> Result<(Pointer, Option<RowChange>)> {
    let now = cx.now();
    let earlier_seqs = event.deliveries(earlier_pointers, &subscription.uid).map(|id| id.seq);
    let latest_seq = earlier_seqs.fold(event.seq.clone(), Seq::max);
    let mut pointer = Pointer {
        tenant: event.tenant.clone(),
        event: event.id.clone(),
        event_seq: event.seq.clone(),
        request: request.id.clone(),
        delivery: DeliveryId { seq: seq_after(&latest_seq, now), subscription_uid: subscription.uid.clone() },
        found_at: request.found_at.map(str::to_owned),
        trimmed: None,
        canceled: false,
        ended: None,
        stored_until: event.stored_until(),
    };

    let has_earlier_try = cx.table.insert(&pointer).await?.is_none();
    if has_earlier_try {
        pointer = read_pointer(cx, event, subscription, request.id).await?;
        if let Some(row) = repo::deliveries::get(&cx.table, &event.tenant, &pointer.delivery).await? {
            return Ok((pointer, Some(RowChange::already_added(row.into_inner(), policy))));
        }
        // The row was either never written or trimmed. A trim updates the pointer before it removes the row, so only a
        // read of the pointer after the read of the row shows which.
        pointer = read_pointer(cx, event, subscription, request.id).await?;
    }
    if pointer.trimmed.is_some() {
        return Ok((pointer, None));
    }

    let row = Delivery::replayed(event, subscription, pointer.delivery.seq.clone(), request.id.clone(), now);
    let change = RowChange::adding(Delivery { is_single_attempt: request.single_attempt, ..row }, policy);
    Ok((pointer, Some(change)))
}

/// Returns a new seq for the time `now`, or for just after `after_seq` if `now` would not sort after that.
fn seq_after(after_seq: &Seq, now: Time) -> Seq {
    let seq = fresh::seq(now);
    if seq > *after_seq { seq } else { fresh::seq(after_seq.time() + Duration::from_millis(1)) }
}

/// Reads the pointer that an earlier try at the request has written.
async fn read_pointer(cx: &Context, event: &Event, subscription: &Subscription, request_id: &Seq) -> Result<Pointer> {
    let pointer = repo::history::pointer(&cx.table, event, &subscription.uid, request_id).await?;
    pointer.ok_or_else(|| Error::new("resend", "the account or subscription is being deleted"))
}
