//! The ingest function: publishes the events on an SQS queue. Each message is the body of a `POST /v1/events`.

use std::sync::Arc;

use aws_lambda_events::sqs::{SqsBatchResponse, SqsEvent, SqsMessage};
use serde::Deserialize;
use surehook_aws::lambda::Lambda;
use surehook_core::value::invalid::Invalid;
use surehook_http::parsing::parse;
use surehook_http::problem::Problem;
use surehook_service::context::Context;
use surehook_service::publish;
use surehook_service::publish::intake::NewEvent;
use surehook_store::queue::{Message, Queue, QueueDelay};

pub struct Ingest {
    pub cx: Context,
    pub dead_letters: Arc<dyn Queue>,
}

/// What SNS wraps a message in, unless raw delivery is on.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct SnsEnvelope {
    message_id: String,
    message: String,
}

/// Parses the event in a message. An event without an id gets one that follows from the message's id.
fn event_in(record: &SqsMessage) -> Result<NewEvent, Problem> {
    let body = record.body.as_deref().unwrap_or_default();
    // SNS can deliver twice, as two SQS messages that share only SNS's id.
    let wrapped = serde_json::from_str::<SnsEnvelope>(body).ok();
    let (id, body) = match &wrapped {
        Some(SnsEnvelope { message_id, message }) => (Some(message_id), message.as_str()),
        None => (record.message_id.as_ref(), body),
    };
    Ok(parse::<NewEvent>(body.as_bytes())?.checked(id.map(String::as_bytes))?)
}

impl Ingest {
    pub fn on(lambda: &Lambda<'_>) -> Result<Self, Invalid> {
        Ok(Self { cx: lambda.cx()?, dead_letters: lambda.queue("SUREHOOK_DEAD_LETTER_QUEUE_URL")? })
    }

    /// Publishes a batch, and returns the messages that must come again. A message is deleted only once its event is
    /// accepted, or the message is on the dead-letter queue.
    pub async fn handle(&self, event: SqsEvent) -> SqsBatchResponse {
        let results = publish::intake::accept_all(&self.cx, event.records.iter().map(event_in).collect()).await;
        let mut response = SqsBatchResponse::default();
        for (record, result) in event.records.into_iter().zip(results) {
            let Err(problem) = result else { continue };
            let message_id = record.message_id.unwrap_or_default();
            if problem.is_retryable() {
                response.add_failure(message_id);
                continue;
            }
            let is_moved = self.move_to_dead_letters(&message_id, record.body.unwrap_or_default(), &problem).await;
            if !is_moved {
                response.add_failure(message_id);
            }
        }
        self.cx.metrics.count("Faults", response.batch_item_failures.len() as u64);
        response
    }

    /// Sends a refused message to the dead-letter queue, and returns whether that worked. The body stays as it came, so
    /// that the message can be redriven once the cause is fixed.
    async fn move_to_dead_letters(&self, message_id: &str, body: String, problem: &Problem) -> bool {
        tracing::warn!(message_id, status = problem.status, why = problem.detail, "refused an event");
        let sent = self.dead_letters.send(&[Message { body, group: None, delay: QueueDelay::default() }]).await;
        sent.inspect_err(|error| tracing::error!(message_id, %error, "a message will come again")).is_ok()
    }
}
