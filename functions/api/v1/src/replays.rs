//! Deliveries on request: a ping, a redelivery, a replay of one event, and a bulk replay.

use axum::Json;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use surehook_api_base::Result;
use surehook_api_base::auth::{ForAccount, ForOperator};
use surehook_api_base::input::{Body, body_bytes};
use surehook_api_base::views::{DeliveryView, ReplayView, replay_id};
use surehook_core::job::replay_for_all::NewReplayForAll;
use surehook_core::job::selection::NewReplay;
use surehook_core::value::ids::{EventId, EventType, SubscriptionId};
use surehook_http::extract::Path;
use surehook_http::parsing::parse;
use surehook_service::failure::Failure;
use surehook_service::publish::ping::TestEvent;
use surehook_service::{publish, replay};
use utoipa::ToSchema;

use crate::jobs::JobView;
use crate::log::DeliveryPath;

#[derive(Deserialize, ToSchema)]
pub(crate) struct Ping {
    /// Sends this type's first example instead, marked as a test.
    r#type: Option<EventType>,
}

/// Send a ping, or a test event, to one subscription
#[utoipa::path(
    post, path = "/v1/webhooks/{id}/ping", operation_id = "pingWebhook", tag = "webhooks",
    request_body = Ping,
    responses((status = 202, description = "The new delivery", body = DeliveryView)),
)]
pub(crate) async fn ping(
    ForAccount(caller): ForAccount,
    Path(id): Path<SubscriptionId>,
    body: axum::body::Body,
) -> Result<(StatusCode, Json<DeliveryView>)> {
    // Earlier releases accepted any body here and ignored it. So only a body that has `type` is parsed strictly.
    let body = body_bytes(body).await?;
    let names_type = parse::<Value>(&body).is_ok_and(|fields| fields.get("type").is_some());
    let kind = if names_type { parse::<Ping>(&body)?.r#type } else { None };

    let row = match kind {
        Some(kind) => {
            // Report an unknown subscription before an unknown type.
            caller.subscription(&id).await?;
            let data = publish::ping::example(&caller, &kind, 0).await.map_err(|failure| match failure {
                Failure::NoEventType(_) => Failure::invalid("type", failure),
                other => other,
            })?;
            publish::ping::send_test(&caller, &id, TestEvent { id: None, kind, data }).await?
        }
        None => publish::ping::send(&caller, &id).await?,
    };
    Ok((StatusCode::ACCEPTED, Json((&row).into())))
}

/// Send a delivery again
#[utoipa::path(
    post, path = "/v1/deliveries/{did}/redeliver", operation_id = "redeliver", tag = "replays",
    responses((status = 202, description = "The new delivery", body = DeliveryView)),
)]
pub(crate) async fn redeliver(
    ForAccount(caller): ForAccount,
    Path(path): Path<DeliveryPath>,
) -> Result<(StatusCode, Json<DeliveryView>)> {
    let (subscription, row) = path.find(&caller).await?;
    let new_row = replay::single::redeliver(&caller, subscription, &row).await?;
    Ok((StatusCode::ACCEPTED, Json((&new_row).into())))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct EventReplay {
    /// By default, each active subscription that matches.
    webhook: Option<SubscriptionId>,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct NewDeliveries {
    data: Vec<DeliveryView>,
}

/// Replay one event
#[utoipa::path(
    post, path = "/v1/webhooks/events/{eventId}/replay", operation_id = "replayEvent", tag = "replays",
    request_body = EventReplay,
    responses((status = 202, description = "The new deliveries", body = NewDeliveries)),
)]
pub(crate) async fn one_event(
    ForAccount(caller): ForAccount,
    Path(id): Path<EventId>,
    Body(replay): Body<EventReplay>,
) -> Result<(StatusCode, Json<NewDeliveries>)> {
    let rows = replay::single::replay_event(&caller, &id, replay.webhook.as_ref()).await?;
    Ok((StatusCode::ACCEPTED, Json(NewDeliveries { data: rows.iter().map(Into::into).collect() })))
}

/// Start a bulk replay
#[utoipa::path(
    post, path = "/v1/webhooks/{id}/replay", operation_id = "startReplay", tag = "replays",
    request_body = NewReplay,
    responses((status = 202, description = "It runs in the background", body = ReplayView)),
)]
pub(crate) async fn start(
    ForAccount(caller): ForAccount,
    Path(id): Path<SubscriptionId>,
    Body(new): Body<NewReplay>,
) -> Result<(StatusCode, Json<ReplayView>)> {
    Ok((StatusCode::ACCEPTED, Json(replay::start(&caller, &id, new).await?.into())))
}

/// Read a bulk replay
#[utoipa::path(
    get, path = "/v1/replays/{id}", operation_id = "getReplay", tag = "replays",
    responses((status = 200, description = "Its progress", body = ReplayView)),
)]
pub(crate) async fn read(ForAccount(caller): ForAccount, Path(id): Path<String>) -> Result<Json<ReplayView>> {
    Ok(Json(replay::get(&caller, &replay_id(&id)?).await?.into()))
}

/// Start one replay over every active subscription
#[utoipa::path(
    post, path = "/v1/admin/replays", operation_id = "startReplayForAll", tag = "operator",
    request_body = NewReplayForAll,
    responses((status = 202, description = "It runs in the background", body = JobView)),
)]
pub(crate) async fn start_for_all(
    ForOperator(cx): ForOperator,
    Body(new): Body<NewReplayForAll>,
) -> Result<(StatusCode, Json<JobView>)> {
    Ok((StatusCode::ACCEPTED, Json(replay::for_all::start_replay_for_all(&cx, new).await?.into())))
}
