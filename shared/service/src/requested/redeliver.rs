//! Making a new delivery of a stored event, and finding out what became of the earlier ones.

use std::time::Duration;

use surehook_core::accounts::policy::Policy;
use surehook_core::deliveries::delivery::Delivery;
use surehook_core::deliveries::event::Event;
use surehook_core::deliveries::history::{EventResult, History, Pointer};
use surehook_core::deliveries::standing::Standing;
use surehook_core::subscriptions::missing::Trace;
use surehook_core::subscriptions::subscription::Subscription;
use surehook_core::values::ids::{DeliveryId, Seq};
use surehook_core::values::time::Time;
use surehook_store::error::{Error, Result};
use surehook_store::fresh;
use surehook_store::table::item::Stored;

use crate::deliver::commit::RowChange;
use crate::services::Services;

/// How an event's latest delivery to one subscription stands.
pub enum Latest {
    Waiting(Box<Stored<Delivery>>),
    Canceled,
    /// It was closed, but an attempt that began before may deliver it until this time.
    InFlight(Time),
    Over(EventResult),
}

/// What asks for a new delivery.
pub(crate) struct Request<'a> {
    pub id: &'a Seq,
    /// See [`Pointer::step`].
    pub step: Option<&'a str>,
    /// Whether the delivery gets one attempt, and no retry.
    pub once: bool,
}

pub(crate) async fn read(
    cx: &Services,
    history: &History,
    subscription: &Subscription,
    policy: &Policy,
) -> Result<Latest> {
    let mut ids: Vec<DeliveryId> = history.deliveries(&subscription.uid).collect();
    ids.sort();
    for id in ids.iter().rev() {
        let row = surehook_store::table::deliveries::get(&cx.table, &subscription.tenant, id).await?;
        let trace = match &row {
            Some(row) => Some(Trace::of_row(row, subscription, policy, cx.now())),
            None => crate::missing::traces::read_without_row(cx, history, id, policy).await?,
        };
        let Some(trace) = trace else { continue };
        return Ok(match (trace.standing(), trace.in_flight_until(cx.now()), row) {
            (Standing::Untried | Standing::Retrying, _, Some(row)) => Latest::Waiting(Box::new(row)),
            (Standing::Canceled, ..) => Latest::Canceled,
            (Standing::Delivered, ..) => Latest::Over(EventResult::Delivered),
            (_, Some(until), _) => Latest::InFlight(until),
            (_, None, _) => Latest::Over(EventResult::Failed),
        });
    }
    let was_missed = history.event.was_missed_by(&subscription.uid);
    Ok(Latest::Over(if was_missed { EventResult::Missed } else { EventResult::Delivered }))
}

/// Stores the pointer of the one delivery of `event` to `subscription` that `request` asks for.
/// Returns the pointer, and the change that adds the delivery's row, unless that row has been trimmed already.
///
/// The row goes after `latest` in the log even if that was placed by a faster clock, since an
/// event's last row says what became of it.
pub(crate) async fn add_delivery(
    cx: &Services,
    latest: &Seq,
    event: &Event,
    subscription: &Subscription,
    policy: &Policy,
    Request { id: request, step, once }: Request<'_>,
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
            let stored = surehook_store::table::events::pointer(&cx.table, event, &subscription.uid, request).await?;
            stored.ok_or_else(|| Error::new("redeliver", "the event is being erased"))
        };
        pointer = stored().await?;
        if let Some(row) = surehook_store::table::deliveries::get(&cx.table, &event.tenant, &pointer.delivery).await? {
            return Ok((pointer, Some(RowChange::adding(row.into_inner(), policy, true))));
        }
        // A trim marks the pointer before it removes the row, so only a later read tells why there is none.
        pointer = stored().await?;
    }
    let row = Delivery::again(event, subscription, pointer.delivery.seq.clone(), request.clone(), now);
    let change = pointer.trimmed.is_none().then(|| RowChange::adding(Delivery { once, ..row }, policy, false));
    Ok((pointer, change))
}
