//! Sending to one endpoint on request: a message again, or an example.

use axum::Json;
use axum::http::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};
use surehook_core::catalog::exact_json::ExactJson;
use surehook_core::values::ids::{EventType, MESSAGE_PREFIX};
use surehook_core::values::ksuid::Ksuid;
use surehook_http::problem::Problem;
use surehook_service::failure::Failure;
use surehook_service::requested::ping::TestEvent;

use crate::Result;
use crate::input::Body;
use crate::svix::auth::App;
use crate::svix::input::{Query, Search};
use crate::svix::messages::MessageView;

pub(crate) async fn resend(app: App) -> Result<(StatusCode, Json<Value>)> {
    let (event, endpoint) = (app.message().await?, app.endpoint().await?);
    match surehook_service::requested::replay::resend(&app.caller, endpoint, &event).await {
        Err(Failure::Recalled(_)) => Err(Problem::bad_request("missing_payload", "the message's content was expunged")),
        resent => Ok(resent.map(|()| (StatusCode::ACCEPTED, Json(json!({}))))?),
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Example {
    event_type: EventType,
    example_index: Option<usize>,
    payload: Option<ExactJson>,
}

pub(crate) async fn send_example(
    app: App,
    Query(search): Query<Search>,
    Body(example): Body<Example>,
) -> Result<Json<MessageView>> {
    let (endpoint, caller, kind) = (app.endpoint().await?, &app.caller, example.event_type);
    let data = match example.payload {
        None if kind.as_str() == "svix.ping" => Ok(json!({"success": true}).into()),
        None => surehook_service::requested::ping::example(&caller, &kind, example.example_index.unwrap_or(0)).await,
        Some(payload @ ExactJson::Object(_)) => {
            surehook_service::requested::ping::testable_type(&caller, &kind).await.map(|_| payload)
        }
        Some(_) => return Err(Problem::invalid("payload", "must be a JSON object")),
    };
    let data = data.map_err(|failure| match failure {
        Failure::Invalid { why, .. } => Problem::bad_request("invalid_scheme", why),
        other => other.into(),
    })?;
    let id = Some(Ksuid::id(MESSAGE_PREFIX, &caller.services.new_ids().seq));
    let row = surehook_service::requested::ping::send_test(&caller, &endpoint.id, TestEvent { id, kind, data }).await?;
    Ok(Json(MessageView::of(&surehook_service::reading::log::event_of(&caller, &row).await?, &search)?))
}
