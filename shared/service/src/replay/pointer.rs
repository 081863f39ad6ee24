//! Making a new delivery of a stored event, and finding out what became of the earlier ones.

use std::time::Duration;

use surehook_core::account::policy::Policy;
use surehook_core::delivery::Delivery;
use surehook_core::event::Event;
use surehook_core::event::history::Pointer;
use surehook_core::subscription::Subscription;
use surehook_core::value::ids::{DeliveryId, Seq};
use surehook_store::error::{Error, Result};
use surehook_store::{fresh, repo};

use crate::context::Context;
use crate::deliver::commit::RowChange;

/// What asks for a new delivery.
pub(crate) struct DeliveryRequest<'a> {
    pub id: &'a Seq,
    /// See [`Pointer::step`].
    pub step: Option<&'a str>,
    /// Whether the delivery gets one attempt, and no retry.
    pub once: bool,
}

/// Stores the pointer of the one delivery of `event` to `subscription` that `request` asks for.
/// Returns the pointer, and the change that adds the delivery's row, unless that row has been trimmed already.
///
/// The row goes after `latest` in the log even if that was placed by a faster clock, since an
/// event's last row says what became of it.
pub(crate) async fn add_delivery(
    cx: &Context,
    latest: &Seq,
    event: &Event,
    subscription: &Subscription,
    policy: &Policy,
    DeliveryRequest { id: request, step, once }: DeliveryRequest<'_>,
) -> Result<(Pointer, Option<RowChange>)> {
    let now = cx.now();
    let seq = Some(fresh::seq(now)).filter(|seq| seq > latest);
    let seq = seq.unwrap_or_else(|| fresh::seq(latest.time() + Duration::from_millis(1)));
    let mut pointer = Pointer {
        tenant: event.tenant.clone(),
        event: event.id.clone(),
        event_seq: event.seq.clone(),
        request: request.clone(),
        delivery: DeliveryId { seq, subscription: subscription.uid.clone() },
        step: step.map(str::to_owned),
        trimmed: None,
        canceled: false,
        ended: None,
        stored_until: event.stored_until(),
    };
    if cx.table.insert(&pointer).await?.is_none() {
        let stored = async || {
            let stored = repo::history::pointer(&cx.table, event, &subscription.uid, request).await?;
            stored.ok_or_else(|| Error::new("redeliver", "the event is being erased"))
        };
        pointer = stored().await?;
        if let Some(row) = repo::deliveries::get(&cx.table, &event.tenant, &pointer.delivery).await? {
            return Ok((pointer, Some(RowChange::adding(row.into_inner(), policy, true))));
        }
        // A trim marks the pointer before it removes the row, so only a later read tells why there is none.
        pointer = stored().await?;
    }
    let row = Delivery::again(event, subscription, pointer.delivery.seq.clone(), request.clone(), now);
    let change = pointer.trimmed.is_none().then(|| RowChange::adding(Delivery { once, ..row }, policy, false));
    Ok((pointer, change))
}
