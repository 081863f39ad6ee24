//! Finds out how an event's latest delivery to one subscription stands.

use surehook_core::account::policy::Policy;
use surehook_core::delivery::Delivery;
use surehook_core::delivery::standing::Standing;
use surehook_core::event::history::{EventResult, History};
use surehook_core::subscription::Subscription;
use surehook_core::subscription::missing::Trace;
use surehook_core::value::ids::DeliveryId;
use surehook_core::value::time::Time;
use surehook_store::error::Result;
use surehook_store::repo;
use surehook_store::table::item::Stored;

use crate::context::Context;
use crate::missing;

/// How an event's latest delivery to one subscription stands.
pub enum LatestDelivery {
    /// This row waits for an attempt.
    Waiting(Box<Stored<Delivery>>),
    Canceled,
    /// The row was closed as failed, but an attempt that began earlier may still deliver the event until this time.
    InFlight(Time),
    /// No delivery is waiting or under way, and this is the event's result. It is `Missed` if the event has had no
    /// delivery because the subscription was off.
    Over(EventResult),
    /// The event has had no delivery, and the subscription was not one of its targets. Nothing is owed, so a replay
    /// treats the event as it does a delivered one.
    NeverTargeted,
}

/// Reads how the event's latest delivery to `subscription` stands, from its row or from what a trim left of the row.
pub(crate) async fn read(
    cx: &Context,
    history: &History,
    subscription: &Subscription,
    policy: &Policy,
) -> Result<LatestDelivery> {
    let mut ids: Vec<DeliveryId> = history.deliveries(&subscription.uid).collect();
    ids.sort();
    for id in ids.iter().rev() {
        let row = repo::deliveries::get(&cx.table, &subscription.tenant, id).await?;
        let trace = match &row {
            Some(row) => Some(Trace::of_row(row, subscription, policy, cx.now())),
            None => missing::trace::read_without_row(cx, history, id, policy).await?,
        };
        // Without a trace, the pointer was written but its row never was. The delivery before it counts then.
        let Some(trace) = trace else { continue };

        return Ok(match (trace.standing(), trace.in_flight_until(cx.now()), row) {
            (Standing::Untried | Standing::Retrying, _, Some(row)) => LatestDelivery::Waiting(Box::new(row)),
            (Standing::Canceled, ..) => LatestDelivery::Canceled,
            (Standing::Delivered, ..) => LatestDelivery::Over(EventResult::Delivered),
            (_, Some(until), _) => LatestDelivery::InFlight(until),
            (_, None, _) => LatestDelivery::Over(EventResult::Failed),
        });
    }

    let was_missed = history.event.was_missed_by(&subscription.uid);
    Ok(if was_missed { LatestDelivery::Over(EventResult::Missed) } else { LatestDelivery::NeverTargeted })
}
