//! The `/dev` routes, beside the functions' own on one port.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Request, State};
use axum::http::{Method, StatusCode};
use axum::middleware::{Next, from_fn, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use surehook_api_base::auth::Admin;
use surehook_api_base::input::Body;
use surehook_api_base::state::Api;
use surehook_core::timing::TAKES_EFFECT;
use surehook_core::value::time::{Rfc3339, days, seconds};
use surehook_http::problem::Problem;
use surehook_store::error::Error;

use crate::scheduler::Scheduler;
use crate::tap::Usage;

/// How the paths end that start a job.
const JOB_ROUTES: [&str; 9] = [
    "/replay",
    "/replays",
    "/recalls",
    "/resend",
    "/confirm",
    "/recover",
    "/replay-missing",
    "/bulk-replay",
    "/expunge-all-contents",
];

pub(crate) fn app(api: Api, scheduler: Arc<Scheduler>) -> Router {
    let clock = api.cx.clock.clone();
    // It takes no key, since a command with any key counts an age back from this time.
    let now = async move || Json(json!({"now": Rfc3339(clock.now())}));
    let dev = Router::new()
        .route("/dev/clock", get(now).post(advance))
        .route("/dev/usage", get(usage))
        .route("/dev/work", get(work));
    let receiver = surehook_receiver::router(scheduler.receiving.receiver.clone());
    surehook_api::router::router(api, dev.with_state(scheduler.clone()))
        .merge(receiver)
        .layer(from_fn_with_state(scheduler, invocation))
        .layer(from_fn(run_to_end))
}

/// As on Lambda, a caller that hangs up does not stop its call halfway.
async fn run_to_end(request: Request, next: Next) -> Response {
    tokio::spawn(next.run(request)).await.unwrap_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response())
}

async fn invocation(State(scheduler): State<Arc<Scheduler>>, request: Request, next: Next) -> Response {
    let path = request.uri().path();
    let starts_job =
        request.method() == Method::POST && JOB_ROUTES.iter().any(|end| path.trim_end_matches('/').ends_with(end));
    let lifts_hold = (request.method() == Method::DELETE && path.starts_with("/v1/admin/holds/"))
        || (request.method() == Method::POST && path.ends_with("/lift"));
    if !path.starts_with("/dev/") {
        scheduler.database.tap.bill(|usage| usage.invocations += 1);
    }
    let nudge = scheduler.nudge.clone();
    let response = next.run(request).await;
    // Someone trying a job on a laptop should not wait for the minute to turn.
    if (starts_job || lifts_hold) && !response.status().is_client_error() {
        tokio::spawn(async move {
            tokio::time::sleep(if lifts_hold { TAKES_EFFECT } else { Duration::ZERO }).await;
            nudge.notify_one();
        });
    }
    response
}

fn fault(error: anyhow::Error) -> Problem {
    Error::new("run a /dev route", format!("{error:#}")).into()
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Advance {
    advance_seconds: u64,
}

async fn advance(
    State(scheduler): State<Arc<Scheduler>>,
    _: Admin,
    Body(advance): Body<Advance>,
) -> Result<Json<Value>, Problem> {
    let by = seconds(advance.advance_seconds);
    if by > days(3650) {
        return Err(Problem::invalid("advanceSeconds", "must be from 0 to 315360000, which is ten years"));
    }
    Ok(Json(json!({"now": Rfc3339(scheduler.advance(by).await.map_err(fault)?)})))
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct UsageAndItems {
    #[serde(flatten)]
    usage: Usage,
    items: i64,
    stored_bytes: u64,
}

async fn usage(State(scheduler): State<Arc<Scheduler>>, _: Admin) -> Result<Json<UsageAndItems>, Problem> {
    let (items, stored_bytes) = scheduler.database.size().await.map_err(fault)?;
    Ok(Json(UsageAndItems { usage: scheduler.database.tap.bill(|usage| *usage), items, stored_bytes }))
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct WorkMessages {
    data: Vec<Box<RawValue>>,
    dead_letters: Vec<Box<RawValue>>,
}

async fn work(State(scheduler): State<Arc<Scheduler>>, _: Admin) -> Json<WorkMessages> {
    let receiving = &scheduler.receiving;
    Json(WorkMessages { data: receiving.work.messages(), dead_letters: receiving.dead_letters.messages() })
}
