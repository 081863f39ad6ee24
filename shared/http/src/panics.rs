//! A panic in a handler is a 500 with a log line, and not a broken connection.

use std::any::Any;

use axum::response::{IntoResponse, Response};
use tower_http::catch_panic::CatchPanicLayer;

use crate::problem::Problem;

type Answer = fn(Box<dyn Any + Send>) -> Response;

pub fn caught() -> CatchPanicLayer<Answer> {
    CatchPanicLayer::custom(answer)
}

/// The panic's own message is left out, since it can quote a request. The process has printed where it happened.
fn answer(_: Box<dyn Any + Send>) -> Response {
    tracing::error!("a request failed: its handler panicked");
    Problem::internal().into_response()
}
