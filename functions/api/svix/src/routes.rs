//! The routes of Svix's API, and what they share: any origin may call them, and a trailing slash is ignored.
//!
//! `tests/src/routes.rs` reads the list of routes from this file's text.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::{StatusCode, Uri};
use axum::middleware::{Next, from_fn_with_state, map_response};
use axum::response::Response;
use axum::routing::{any, delete, get, post};
use surehook_api_base::Result;
use surehook_api_base::auth::Admin;
use surehook_api_base::idempotency::{IdempotencyRules, deduplicate_with};
use surehook_api_base::state::Api;
use surehook_core::value::time::hours;
use surehook_http::problem::Problem;
use tower_http::cors::{AllowHeaders, Any, CorsLayer};
use tower_http::normalize_path::NormalizePath;

use crate::{
    applications, attempts, auth, credentials, endpoints, errors, event_types, expunging, health, messages, sending,
    standings, statistics, tasks, tokens,
};

pub fn router(api: Arc<Api>) -> Router {
    // Allowing any origin is safe: a token is never a cookie, so a page can act only with a token that it was given.
    let cors = CorsLayer::new().allow_origin(Any).allow_methods(Any).allow_headers(AllowHeaders::mirror_request());
    let all = (keyed().route_layer(from_fn_with_state(api.clone(), once)).fallback(unknown_route))
        .method_not_allowed_fallback(async || Problem::method_not_allowed())
        .layer(from_fn_with_state(api.clone(), auth::authenticate))
        .route("/event-type/schema/generate-example", post(async || no_such_operation()))
        .route("/health", get(health::check))
        .route("/health/ping", get(async || StatusCode::NO_CONTENT))
        .layer(map_response(errors::in_svix_form))
        .layer(cors.max_age(hours(1)))
        .with_state(api);
    // Svix's API for receiving webhooks has a prefix of its own. Surehook does not implement that API.
    let ingest = any(async || no_such_operation()).layer(map_response(errors::in_svix_form));
    Router::new()
        .nest_service("/api/v1", NormalizePath::trim_trailing_slash(all))
        .route("/ingest/api/v1/{*rest}", ingest)
}

/// Returns the routes that take a key or a token.
fn keyed() -> Router<Arc<Api>> {
    let endpoint = Router::new()
        .route("/", get(endpoints::read).put(endpoints::put).patch(endpoints::patch).delete(endpoints::delete))
        .route("/secret", get(credentials::secret))
        .route("/secret/rotate", post(credentials::rotate))
        .route("/headers", get(credentials::headers).put(credentials::put_headers).patch(credentials::patch_headers))
        .route("/stats", get(standings::stats))
        .route("/attempt-stats", get(statistics::attempts))
        .route("/msg", get(standings::of_endpoint))
        .route("/send-example", post(sending::send_example))
        .route("/recover", post(tasks::recover))
        .route("/replay-missing", post(tasks::replay_missing))
        .route("/bulk-replay", post(tasks::bulk_replay));
    let message = Router::new()
        .route("/", get(messages::read))
        .route("/content", delete(expunging::expunge))
        .route("/endpoint", get(standings::of_message))
        .route("/endpoint/{ep}/resend", post(sending::resend))
        .route("/endpoint/{ep}/attempt", get(attempts::of_message))
        .route("/attempt", get(attempts::of_message))
        .route("/attempt/{attempt}", get(attempts::read))
        .route("/attempt/{attempt}/content", delete(attempts::expunge));
    Router::new()
        .route("/app", get(applications::list).post(applications::create))
        .route(
            "/app/{app}",
            get(applications::read).put(applications::put).patch(applications::patch).delete(applications::delete),
        )
        .route("/app/{app}/endpoint", get(endpoints::list).post(endpoints::create))
        .nest("/app/{app}/endpoint/{ep}", endpoint)
        .route("/app/{app}/msg", get(messages::list).post(messages::create))
        .route("/app/{app}/msg/bulk-expunge", post(expunging::expunge_many))
        .route("/app/{app}/msg/expunge-all-contents", post(tasks::expunge_all))
        .nest("/app/{app}/msg/{msg}", message)
        .route("/app/{app}/attempt/endpoint/{ep}", get(attempts::of_endpoint))
        .route("/app/{app}/attempt/msg/{msg}", get(attempts::of_message))
        .route("/event-type", get(event_types::list).post(event_types::create))
        .route("/event-type/import/openapi", post(event_types::import))
        .route(
            "/event-type/{*name}",
            get(event_types::read).put(event_types::put).patch(event_types::patch).delete(event_types::delete),
        )
        .route("/stats/usage/app", post(statistics::start_usage_task))
        .route("/background-task", get(tasks::list))
        .route("/background-task/{id}", get(tasks::read))
        .route("/auth/app-portal-access/{app}", post(tokens::create))
        .route("/auth/dashboard-access/{app}", post(tokens::create))
        .route("/auth/app/{app}/expire-all", post(tokens::expire_all))
        .route(auth::LOGOUT, post(tokens::log_out))
        // There is nothing to redrive: the sweeper sends a dead letter's delivery again from the table.
        .route("/admin/redrive-dlq", post(async |_: Admin| StatusCode::NO_CONTENT))
}

/// Middleware that applies `Idempotency-Key` as Svix does: for 12 hours, and without comparing bodies.
async fn once(State(api): State<Arc<Api>>, request: Request, next: Next) -> Result<Response> {
    // A stored message is itself the record of the answer, so creating a message stores no separate answer.
    let keeps_answer = !matches!(segments(request.uri())[..], ["app", _, "msg"]);
    deduplicate_with(IdempotencyRules { kept: hours(12), compares_bodies: false, keeps_answer }, &api, request, next)
        .await
}

fn segments(uri: &Uri) -> Vec<&str> {
    uri.path().split('/').skip(1).collect()
}

/// Answers an unknown path: 501 for an operation of Svix's that Surehook lacks, and otherwise 404.
async fn unknown_route(uri: Uri) -> Problem {
    match segments(&uri)[..] {
        ["connector" | "environment" | "ingest" | "management" | "operational-webhook" | "stats" | "stream", ..]
        | ["inbound" | "msg" | "openapi.json" | "transformation-template", ..]
        | ["auth", "api-token" | "one-time-token" | "stream" | "stream-logout" | "stream-portal-access", ..]
        | ["auth", "app", _, "create-message-token" | "poller", ..]
        | ["app", _, "autoconfig" | "destination" | "events" | "integration" | "poller" | "polling-endpoint", ..]
        | ["app", _, "inbound" | "sink" | "stats", ..]
        | ["app", _, "endpoint", _, "auto-config" | "mtls" | "oauth" | "transformation", ..]
        | ["app", _, "msg", "precheck", "active"]
        | ["app", _, "msg", _, "raw"] => no_such_operation(),
        ["api", "v1", ..] => Problem::not_found("the server URL must not end in /api/v1, which the SDK adds"),
        _ => Problem::not_found("there is no such route"),
    }
}

fn no_such_operation() -> Problem {
    Problem::not_implemented("Surehook does not have this operation of Svix's")
}
