//! Puts the routes together.

use std::sync::Arc;

use axum::middleware::from_fn_with_state;
use axum::response::IntoResponse;
use axum::routing::get;
use axum::{Json, Router};
use serde_json::json;
use surehook_api_base::state::Api;
use surehook_api_base::{auth, idempotency};
use surehook_api_v1::{openapi, routes};
use surehook_http::panics;
use surehook_http::problem::Problem;
use surehook_service::probe;

/// `further` routes stand behind the same authentication. Their handlers ask for [`Admin`](auth::Admin).
pub fn router(api: Api, further: Router) -> Router {
    let api = Arc::new(api);
    let (keyed, description) = routes::keyed().split_for_parts();
    let keyed = keyed.route_layer(from_fn_with_state(api.clone(), idempotency::once));
    let keyed = keyed.with_state(api.clone()).merge(further);
    let description = Arc::new(openapi::complete(description));
    let is_up = async || Json(json!({"status": "ok"}));
    let cx = api.cx.clone();
    let is_healthy = async move || match probe::is_healthy(&cx).await {
        true => Ok(is_up().await),
        false => Err(Problem::unavailable("the table cannot be read or written")),
    };
    keyed
        .route_layer(from_fn_with_state(api.clone(), auth::authenticate))
        .merge(surehook_api_svix::routes::router(api.clone()))
        .merge(surehook_api_dashboard::router(api))
        // `surehook doctor` has an attempt sent here.
        .route("/healthz", get(is_healthy).post(is_up))
        .route("/openapi.json", get(async move || Json(&*description).into_response()))
        .fallback(async || Problem::not_found("there is no such route; /openapi.json lists them"))
        .method_not_allowed_fallback(async || Problem::method_not_allowed())
        .layer(panics::caught())
}
