//! The loop in which a function takes its invocations from Lambda.

use std::fmt::Debug;

use lambda_http::lambda_runtime::layers::TracingLayer;
use lambda_http::lambda_runtime::{Diagnostic, Runtime};
use lambda_http::{Error, LambdaEvent, service_fn};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tower::util::ThenLayer;

use crate::otlp::Exporter;

/// Has `handle` answer invocations until Lambda ends the function.
///
/// Spans are exported after the answer has been handed to Lambda, and before the next invocation is asked for. So the
/// caller does not wait for them, and Lambda does not freeze the function with spans unsent.
pub async fn run<Event, Answer, Failure, Handling>(
    exporter: Option<Exporter>,
    handle: impl FnMut(LambdaEvent<Event>) -> Handling,
) -> Result<(), Error>
where
    Event: DeserializeOwned,
    Answer: Serialize,
    Failure: Into<Diagnostic> + Debug,
    Handling: Future<Output = Result<Answer, Failure>>,
{
    let exporter = exporter.as_ref();
    let export = move |answered: Result<(), Error>| async move {
        if let Some(exporter) = exporter {
            exporter.export().await;
        }
        answered
    };
    Runtime::new(service_fn(handle)).layer(ThenLayer::new(export)).layer(TracingLayer::new()).run().await
}
