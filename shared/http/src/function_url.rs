//! Serves a router behind a Lambda Function URL.
//!
//! `lambda_http` builds a URI from an event's text, and panics if that is not valid. Behind CloudFront, `?q=a+b` has
//! been reported to arrive as `q=a b`. So each event is repaired before the adapter sees it.

use std::convert::Infallible;

use axum::Router;
use lambda_http::request::LambdaRequest;
use lambda_http::tower::ServiceExt;
use lambda_http::{Adapter, Context, Error, LambdaEvent};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde::Serialize;

use crate::otlp::Exporter;
use crate::runtime;

/// The characters that a URI's query can hold only if they are encoded. `%` is not among them, so nothing is encoded
/// twice.
const NOT_IN_QUERY: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'#').add(b'<').add(b'>');
const NOT_IN_PATH: &AsciiSet = &NOT_IN_QUERY.add(b'?');

/// Answers invocations until Lambda ends the function.
pub async fn serve(router: Router, exporter: Option<Exporter>) -> Result<(), Error> {
    let handle = |event: LambdaEvent<LambdaRequest>| answer(router.clone(), event.payload, event.context);
    runtime::run(exporter, handle).await
}

/// Returns the reply to one invocation.
pub async fn answer(
    router: Router,
    mut request: LambdaRequest,
    context: Context,
) -> Result<impl Serialize, Infallible> {
    repair(&mut request);
    Adapter::from(router).oneshot(LambdaEvent::new(request, context)).await
}

/// Encodes the characters that would make the event's URI invalid.
fn repair(request: &mut LambdaRequest) {
    let LambdaRequest::ApiGatewayV2(event) = request else { return };
    if let Some(path) = &mut event.raw_path {
        *path = utf8_percent_encode(path, NOT_IN_PATH).to_string();
    }
    if let Some(query) = &mut event.raw_query_string {
        // A space goes back to `+` and not to `%20`, since a vendor may have signed the URL.
        *query = utf8_percent_encode(&query.replace(' ', "+"), NOT_IN_QUERY).to_string();
    }
    // The adapter takes this header for the URI's scheme, and a chain of proxies makes it a list. No handler reads it.
    event.headers.remove("x-forwarded-proto");
}
