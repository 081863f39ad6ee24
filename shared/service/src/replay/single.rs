//! Sending one event again, at once and without a job.

use futures::future::try_join_all;
use surehook_core::delivery::Delivery;
use surehook_core::event::Event;
use surehook_core::event::history::{EventResult, Pointer};
use surehook_core::subscription::Subscription;
use surehook_core::subscription::matching::content_of;
use surehook_core::value::document::Document;
use surehook_core::value::ids::{DeliveryId, EventId, SubscriptionId};
use surehook_store::table::item::Stored;
use surehook_store::{payload, repo};

use crate::auth::limit::Action;
use crate::caller::Caller;
use crate::deliver::commit::Committer;
use crate::failure::{Failure, Result};
use crate::replay::latest::Latest;
use crate::replay::pointer::DeliveryRequest;
use crate::replay::{latest, pointer};
use crate::subscription::require_active;
use crate::{deliver, log};

/// Sends the event of `row` to its subscription again, and returns the new row.
pub async fn redeliver(caller: &Caller, subscription: Stored<Subscription>, row: &Delivery) -> Result<Delivery> {
    let event = log::event_of(caller, row).await?;
    Ok(send_again(caller, &event, &[require_active(subscription)?], false).await?.pop().expect("a row for each"))
}

/// One further attempt at `event`, whatever the subscription asks for.
pub async fn resend(caller: &Caller, subscription: Stored<Subscription>, event: &Event) -> Result<()> {
    if event.is_recalled() {
        return Err(Failure::Recalled(event.id.clone()));
    }
    send_again(caller, event, &[require_active(subscription)?], true).await.map(drop)
}

/// Sends an event to one subscription, or else to each active one that it matches.
pub async fn to_matching(caller: &Caller, id: &EventId, to: Option<&SubscriptionId>) -> Result<Vec<Delivery>> {
    let event = caller.event(id).await?;
    let subscriptions = match to {
        Some(id) => vec![require_active(caller.subscription(id).await?)?],
        None => {
            let (mut all, data) = (caller.subscriptions().await?, payload::data_of(&event)?);
            let content = content_of(&data, event.content_type.as_ref());
            let data = Document::new(&content);
            all.retain(|subscription| {
                subscription.is_active()
                    && event.is_for(subscription, caller.format_for(subscription.format.as_ref()), &data)
            });
            all
        }
    };
    send_again(caller, &event, &subscriptions, false).await
}

async fn send_again(
    caller: &Caller,
    event: &Event,
    subscriptions: &[Stored<Subscription>],
    once: bool,
) -> Result<Vec<Delivery>> {
    caller.spend(Action::Replay).await?;
    let (cx, request) = (&caller.cx, &caller.cx.new_ids().seq);
    let redeliver = |subscription| {
        let request = DeliveryRequest { id: request, step: None, once };
        pointer::add_delivery(cx, &event.seq, event, subscription, &caller.policy, request)
    };
    let made = try_join_all(subscriptions.iter().map(|one| redeliver(one)).collect::<Vec<_>>()).await?;
    let (pointers, changes): (Vec<Pointer>, Vec<_>) = made.into_iter().unzip();
    let committed = Committer::new(cx, subscriptions).commit(changes.into_iter().flatten().collect()).await;
    committed.into_iter().try_for_each(|committed| committed.map(drop))?;

    // An earlier try may have written a row. It is shown as that try would have shown it.
    let as_made = |(pointer, subscription): (Pointer, &Stored<Subscription>)| {
        let seq = pointer.delivery.seq;
        Delivery::again(event, subscription, seq.clone(), pointer.request, seq.time())
    };
    Ok(pointers.into_iter().zip(subscriptions).map(as_made).collect())
}

pub enum Resent {
    New(DeliveryId),
    /// A delivery of the event was still waiting, and is tried now.
    Retried(DeliveryId),
    /// The event has arrived meanwhile, so nothing was sent.
    Arrived,
}

pub async fn resend_or_retry(
    caller: &Caller,
    subscription: Stored<Subscription>,
    event: &Event,
    only_undelivered: bool,
) -> Result<Resent> {
    let (subscription, request) = (require_active(subscription)?, caller.cx.new_ids().seq);
    let history = repo::history::recent(&caller.cx.table, &event.tenant, &event.id, &subscription.uid).await?;
    let history = history.ok_or_else(|| Failure::NoEvent(event.id.clone()))?;
    // An earlier try at this call must be completed, and not be taken for somebody else's delivery.
    if history.pointer(&subscription.uid, &request).is_none() && history.deliveries(&subscription.uid).next().is_some()
    {
        match latest::read(&caller.cx, &history, &subscription, &caller.policy).await? {
            Latest::Waiting(row) => {
                return Ok(Resent::Retried(deliver::manual::retry(caller, &subscription, &row).await?.id));
            }
            Latest::Over(EventResult::Delivered) if only_undelivered => return Ok(Resent::Arrived),
            Latest::InFlight(_) => return Err(Failure::AttemptUnderWay),
            _ => {}
        }
    }
    Ok(Resent::New(send_again(caller, event, &[subscription], false).await?.remove(0).id))
}
