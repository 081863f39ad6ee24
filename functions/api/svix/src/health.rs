//! The health check.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde_json::{Value, json};
use surehook_api_base::state::Api;
use surehook_service::probe;

/// The table stands for all three parts. While it answers, whatever is accepted will be sent.
pub(crate) async fn check(State(api): State<Arc<Api>>) -> (StatusCode, Json<Value>) {
    let (status, part) = match probe::is_healthy(&api.cx).await {
        true => (StatusCode::OK, json!({"status": "ok"})),
        false => (StatusCode::INTERNAL_SERVER_ERROR, json!({"status": "error"})),
    };
    (status, Json(json!({"database": part, "queue": part, "cache": part})))
}
