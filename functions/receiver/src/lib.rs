//! The receiver: verifies a webhook, dedupes it on its event id, and hands it to the work queue.

use axum::body::Body;
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, State};
use axum::http::HeaderMap;
use axum::routing::post;
use axum::{Json, Router};
use serde_json::{Value, json};
use surehook_core::ids::SourceName;
use surehook_core::verifying::{Rejection, Verified};
use surehook_core::work::{MAX_BODY_BYTES, Via, Work};
use surehook_http::parsing::read_body;
use surehook_http::problem::Problem;
use surehook_service::inbox::{HandOff, Inbox};
use surehook_store::clock::{Clock, SystemClock};
use surehook_store::secret_source::{SUSPECT_AGE, USUAL_AGE};

pub fn router(inbox: Inbox) -> Router {
    let route = post(receive).fallback(async || Problem::method_not_allowed());
    Router::new().route("/in/{source}", route).with_state(inbox)
}

fn no_source() -> Problem {
    Problem::not_found("no source of that name takes webhooks; add it to the sources")
}

async fn receive(
    State(inbox): State<Inbox>,
    source: Result<Path<SourceName>, PathRejection>,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Value>, Problem> {
    let Path(source) = source.map_err(|_| no_source())?;
    let body = read_body(body, MAX_BODY_BYTES, "the body is over 260 KiB").await?;
    let verify = async |max_age| -> Result<Verified, Problem> {
        let sources = inbox.sources(max_age).await?;
        let verifier = sources.get(&source).and_then(|source| source.verifier.as_ref()).ok_or_else(no_source)?;
        // The sender's clock is never the moved one.
        verifier.verify(&headers, &body, SystemClock.now().unix_seconds()).map_err(|why| match why {
            Rejection::NoId(_) => Problem::invalid("id", why),
            _ => Problem::unauthorized(&why.to_string()),
        })
    };
    // The source, or its secret, may be newer than what was last read.
    let verified = match verify(USUAL_AGE).await {
        Err(_) => verify(SUSPECT_AGE).await,
        verified => verified,
    };
    let refused = |problem: &Problem| {
        inbox.metrics.count("Refused", 1);
        tracing::info!(%source, status = problem.status, why = problem.detail, "refused a webhook");
    };
    let event_id = match verified.inspect_err(refused)? {
        Verified::Challenge(challenge) => return Ok(Json(json!({"challenge": challenge}))),
        Verified::Event(id) => id,
    };
    let work = Work { source: &source, event_id: &event_id, via: Via::Webhook, body: &body, error: None };
    let duplicate = match inbox.hand_off(&work, &*inbox.work).await? {
        HandOff::InFlight => return Err(Problem::unavailable("a copy of this event is being handed off; try again")),
        handed => handed == HandOff::Duplicate,
    };
    inbox.metrics.count(if duplicate { "Duplicates" } else { "Received" }, 1);
    tracing::info!(%source, event = %event_id, duplicate, "received");
    Ok(Json(json!({"duplicate": duplicate})))
}
