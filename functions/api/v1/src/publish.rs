//! Publishing one event, or a batch of events.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use surehook_api_base::auth::Publisher;
use surehook_api_base::input::Body;
use surehook_api_base::state::Api;
use surehook_api_base::{Result, idempotency};
use surehook_core::value::trace::TraceParent;
use surehook_http::parsing;
use surehook_http::problem::Problem;
use surehook_service::publish;
use surehook_service::publish::intake::{Accepted, NewEvent};
use utoipa::ToSchema;

const MAX_BATCH: usize = 100;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct NewEvents {
    /// Read one by one, so that a bad event fails alone.
    #[schema(value_type = Vec<NewEvent>, max_items = 100)]
    events: Vec<Box<RawValue>>,
}

#[derive(Serialize, ToSchema)]
#[serde(untagged)]
pub(crate) enum BatchResult {
    Accepted(Accepted),
    Refused { error: Problem },
}

#[derive(Serialize, ToSchema)]
pub(crate) struct BatchResults {
    data: Vec<BatchResult>,
}

/// Publish an event
#[utoipa::path(
    post, path = "/v1/events", operation_id = "publishEvent", tag = "publishing",
    request_body = NewEvent,
    params(
        ("Idempotency-Key" = Option<String>, Header, nullable = false, description = "Stands in for a missing id"),
        ("traceparent" = Option<String>, Header, nullable = false, description = "The caller's place in a W3C trace")
    ),
    responses((status = 202, description = "Accepted", body = Accepted)),
)]
pub(crate) async fn one(
    State(api): State<Arc<Api>>,
    _: Publisher,
    headers: HeaderMap,
    Body(event): Body<NewEvent>,
) -> Result<(StatusCode, Json<Accepted>)> {
    let event = event.in_trace(TraceParent::in_headers(&headers)).checked(idempotency::key_in(&headers)?);
    let mut results = publish::intake::accept_all(&api.cx, vec![event]).await;
    let accepted = results.pop().expect("a result for each event")?;
    Ok((StatusCode::ACCEPTED, Json(accepted)))
}

/// Publish up to 100 events
#[utoipa::path(
    post, path = "/v1/events/batch", operation_id = "publishEvents", tag = "publishing",
    request_body = NewEvents,
    params(
        ("Idempotency-Key" = Option<String>, Header, nullable = false, description = "Stands in for a missing id"),
        ("traceparent" = Option<String>, Header, nullable = false, description = "The caller's place in a W3C trace")
    ),
    responses((status = 202, description = "A result for each, in order", body = BatchResults)),
)]
pub(crate) async fn batch(
    State(api): State<Arc<Api>>,
    _: Publisher,
    headers: HeaderMap,
    Body(NewEvents { events }): Body<NewEvents>,
) -> Result<(StatusCode, Json<BatchResults>)> {
    if events.len() > MAX_BATCH {
        return Err(Problem::invalid("events", format!("lists {}; send at most {MAX_BATCH} at a time", events.len())));
    }

    let key = idempotency::key_in(&headers)?;
    let trace = TraceParent::in_headers(&headers);
    let parse = |(index, json): (usize, Box<RawValue>)| {
        // Give each event a key of its own. No header can hold a line break, so this is never another call's key.
        let key = key.map(|key| [key, format!("\n{index}").as_bytes()].concat());
        Ok(parsing::parse::<NewEvent>(json.get().as_bytes())?.in_trace(trace).checked(key.as_deref())?)
    };
    let results = publish::intake::accept_all(&api.cx, events.into_iter().enumerate().map(parse).collect()).await;

    let faults = results.iter().filter(|result| result.as_ref().is_err_and(Problem::is_retryable));
    api.cx.metrics.count("Faults", faults.count() as u64);

    let data = results
        .into_iter()
        .map(|result| result.map_or_else(|error| BatchResult::Refused { error }, BatchResult::Accepted));
    Ok((StatusCode::ACCEPTED, Json(BatchResults { data: data.collect() })))
}
