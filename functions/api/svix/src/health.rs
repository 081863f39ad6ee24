//! The health check.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde_json::{Value, json};
use surehook_api_base::state::Api;
use surehook_service::probe;

/// Reports the table's health for all three of Svix's parts: database, queue and cache. While the table answers, every
/// event that is accepted will be sent.
pub(crate) async fn check(State(api): State<Arc<Api>>) -> (StatusCode, Json<Value>) {
    let (status, part) = if probe::check_health(&api.cx).await {
        (StatusCode::OK, json!({"status": "ok"}))
    } else {
        (StatusCode::INTERNAL_SERVER_ERROR, json!({"status": "error"}))
    };
    (status, Json(json!({"database": part, "queue": part, "cache": part})))
}
