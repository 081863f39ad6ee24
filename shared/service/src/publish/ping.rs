//! Events for one subscription alone: a ping, and a test event with an example from the catalog.

use serde_json::json;
use surehook_catalog::definition::Definition;
use surehook_catalog::exact_json::ExactJson;
use surehook_core::delivery::Delivery;
use surehook_core::value::ids::{EventId, EventType, SubscriptionId, Uid};

use crate::auth::limit::Action;
use crate::caller::Caller;
use crate::failure::{Failure, Result};
use crate::publish::draft::{Audience, Draft, Published};
use crate::publish::intake::check_size;
use crate::subscription::require_active;
use crate::{catalog, log, publish};

pub struct TestEvent {
    /// One is made by default.
    pub id: Option<EventId>,
    pub kind: EventType,
    pub data: ExactJson,
}

pub async fn send(caller: &Caller, id: &SubscriptionId) -> Result<Delivery> {
    let ping = TestEvent { id: None, kind: EventType::ping(), data: json!({"webhookId": id}).into() };
    send_alone(caller, id, ping, Audience::Ping).await
}

/// An event type that a test event may have.
pub async fn testable_type(caller: &Caller, kind: &EventType) -> Result<Definition> {
    let definition = catalog::get(&caller.cx, kind, &caller.viewer()).await?;
    if definition.archived {
        return Err(Failure::invalid("type", format!("the event type {kind} is archived")));
    }
    Ok(definition)
}

/// `index` counts from 0.
pub async fn example(caller: &Caller, kind: &EventType, index: usize) -> Result<ExactJson> {
    let definition = testable_type(caller, kind).await?;
    definition.examples().get(index).cloned().ok_or_else(|| match definition.examples().len() {
        0 => Failure::invalid("type", format!("{kind} has no example to send; the operator can add one")),
        count => Failure::invalid("exampleIndex", format!("must be below {count}, since it counts from 0")),
    })
}

/// It is sent whatever the subscription asks for.
pub async fn send_test(caller: &Caller, id: &SubscriptionId, event: TestEvent) -> Result<Delivery> {
    send_alone(caller, id, event, Audience::Test).await
}

async fn send_alone(
    caller: &Caller,
    id: &SubscriptionId,
    event: TestEvent,
    audience: fn(Uid) -> Audience,
) -> Result<Delivery> {
    let subscription = require_active(caller.subscription(id).await?)?;
    let data = serde_json::value::to_raw_value(&event.data).expect("is JSON");
    check_size(&data)?;
    caller.spend(Action::Ping).await?;
    let event_id = event.id.unwrap_or_else(|| EventId::generated(&caller.cx.new_ids().seq));
    let audience = audience(subscription.uid.clone());
    let draft = Draft::new(Some(event_id.clone()), event.kind, &data, audience);
    match publish::one(&caller.cx, &caller.account, draft).await? {
        Published::Accepted { mut rows, .. } if !rows.is_empty() => Ok(rows.remove(0)),
        // An earlier try made the row, unless the subscription has just been turned off.
        _ => match caller.event(&event_id).await?.first_delivery(&subscription.uid) {
            Some(row) => Ok(log::delivery(caller, &row).await?.1),
            None => Err(Failure::SubscriptionOff(id.clone())),
        },
    }
}
