//! A panic in a handler is a 500 with a log line, and not a broken connection.

use std::any::Any;

use axum::response::{IntoResponse, Response};
use tower_http::catch_panic::CatchPanicLayer;

use crate::problem::Problem;

type Answer = fn(Box<dyn Any + Send>) -> Response;

pub fn caught() -> CatchPanicLayer<Answer> {
    CatchPanicLayer::custom(answer)
}

/// The process has printed the panic's message and its place already.
fn answer(_: Box<dyn Any + Send>) -> Response {
    tracing::error!("a request failed: its handler panicked");
    Problem::internal().into_response()
}
