//! Turns a handler's panic into a 500 and a log line, in place of a broken connection.

use std::any::Any;

use axum::response::{IntoResponse, Response};
use tower_http::catch_panic::CatchPanicLayer;

use crate::problem::Problem;

type PanicHandler = fn(Box<dyn Any + Send>) -> Response;

/// Returns the layer that catches the panics of a router's handlers.
pub fn catch_layer() -> CatchPanicLayer<PanicHandler> {
    CatchPanicLayer::custom(answer)
}

/// Answers a request whose handler panicked. The process has already printed the panic's message and location.
fn answer(_: Box<dyn Any + Send>) -> Response {
    tracing::error!("a request failed: its handler panicked");
    Problem::internal().into_response()
}
