//! The sender: hands the queue's wake messages to the use case that delivers, and makes that use case's HTTP requests.
//!
//! [`egress`] makes each attempt, with an HTTP client from `client_cache` and an OAuth2 token from `tokens`. In
//! `http_client` the URL passes the guard, and `pins` makes the connection go to the addresses that passed.

mod client_cache;
pub mod egress;
mod http_client;
mod pins;
mod tokens;
mod trust;

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use aws_lambda_events::sqs::{SqsBatchResponse, SqsEvent};
use surehook_aws::lambda::Lambda;
use surehook_core::value::invalid::Invalid;
use surehook_service::context::Context;
use surehook_service::deliver::batch::BatchSender;
use surehook_service::deliver::transport::Transport;
use surehook_store::keyring::Keyring;
use surehook_store::wake::Wake;

use crate::egress::{Egress, EgressOptions};

pub struct Sender {
    pub cx: Context,
    pub keyring: Keyring,
    pub transport: Box<dyn Transport>,
}

impl Sender {
    pub fn on(lambda: &Lambda<'_>) -> Result<Self, Invalid> {
        let egress =
            Egress::new(lambda.guard()?, &EgressOptions::default()).map_err(|error| Invalid(error.to_string()))?;
        Ok(Self { cx: lambda.cx()?, keyring: lambda.keyring()?, transport: Box::new(egress) })
    }

    /// Handles a batch of wake messages, and returns the messages that must come again. Only a fault of Surehook or AWS
    /// causes that. An endpoint's failure is an ordinary result.
    pub async fn handle(&self, event: SqsEvent) -> SqsBatchResponse {
        let mut message_ids = BTreeMap::new();
        let mut wakes = Vec::new();
        for message in event.records {
            let Some(wake) = message.body.as_deref().and_then(Wake::parse) else {
                // Dropping the message loses nothing, since no delivery depends on a message.
                tracing::warn!(
                    message_id = message.message_id,
                    "dropped a message that is not a wake message of this version"
                );
                continue;
            };
            // A batch can hold the same wake message twice. Only the first copy is handled.
            if let Entry::Vacant(first_copy) = message_ids.entry((wake.delivery.clone(), wake.wake_number)) {
                first_copy.insert(message.message_id.unwrap_or_default());
                wakes.push(wake);
            }
        }

        let sending = BatchSender { cx: &self.cx, keyring: &self.keyring, transport: &*self.transport };
        let mut response = SqsBatchResponse::default();
        for (wake, error) in sending.handle(&wakes).await {
            tracing::error!(account = %wake.account, delivery = %wake.delivery, %error, "a message will come again");
            response.add_failure(&message_ids[&(wake.delivery.clone(), wake.wake_number)]);
        }
        self.cx.metrics.count("Faults", response.batch_item_failures.len() as u64);
        response
    }
}
