//! The health check.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde_json::{Value, json};

use crate::state::Api;

/// The table stands for all three parts. While it answers, whatever is accepted will be sent.
pub(crate) async fn check(State(api): State<Arc<Api>>) -> (StatusCode, Json<Value>) {
    let (status, part) = match surehook_service::probe::is_healthy(&api.services).await {
        true => (StatusCode::OK, json!({"status": "ok"})),
        false => (StatusCode::INTERNAL_SERVER_ERROR, json!({"status": "error"})),
    };
    (status, Json(json!({"database": part, "queue": part, "cache": part})))
}
