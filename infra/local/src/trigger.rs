//! Lambda's SQS trigger: hands the sender batches, and deletes what it does not report as failed.

use std::sync::Arc;

use aws_lambda_events::sqs::{SqsEvent, SqsMessage};
use surehook_sender::Sender;
use tokio::task::JoinSet;

use crate::queue::{Held, LocalQueue};
use crate::tap::Tap;

pub(crate) async fn run(queue: Arc<LocalQueue>, sender: Arc<Sender>, tap: Arc<Tap>) {
    let mut invocations = JoinSet::new();
    loop {
        let batch = queue.receive().await;
        let (queue, sender) = (queue.clone(), sender.clone());
        tap.bill(|usage| {
            usage.invocations += 1;
            // One receive and one delete.
            usage.queue_requests += 2;
        });
        invocations.spawn(async move {
            let mut event = SqsEvent::default();
            event.records = batch.messages.iter().map(record).collect();
            let failures = sender.handle(event).await.batch_item_failures;
            queue.finish(batch, |held| failures.iter().any(|failure| failure.item_identifier == held.id.to_string()));
        });
        while invocations.try_join_next().is_some() {}
    }
}

fn record(held: &Held) -> SqsMessage {
    let mut record = SqsMessage::default();
    record.message_id = Some(held.id.to_string());
    record.body = Some(held.message.body.clone());
    record.event_source = Some("aws:sqs".into());
    record
}
