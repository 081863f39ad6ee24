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

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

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
            let its_wakes = Wake::parse(message.body.as_deref().unwrap_or_default());
            if its_wakes.is_empty() {
                // Dropping the message loses nothing, since no delivery depends on a message.
                tracing::warn!(
                    message_id = message.message_id,
                    "dropped a message that is not a wake message of this version"
                );
            }
            // A batch can wake the same row twice. Only the first copy is handled.
            for wake in its_wakes {
                if let Entry::Vacant(first_copy) = message_ids.entry((wake.delivery.clone(), wake.wake_number)) {
                    first_copy.insert(message.message_id.clone().unwrap_or_default());
                    wakes.push(wake);
                }
            }
        }

        let sending = BatchSender { cx: &self.cx, keyring: &self.keyring, transport: &*self.transport };
        let mut failed_ids = BTreeSet::new();
        for (wake, error) in sending.handle(&wakes).await {
            tracing::error!(account = %wake.account, delivery = %wake.delivery, %error, "a message will come again");
            failed_ids.insert(&message_ids[&(wake.delivery.clone(), wake.wake_number)]);
        }
        let mut response = SqsBatchResponse::default();
        failed_ids.into_iter().for_each(|id| response.add_failure(id));
        self.cx.metrics.count("Faults", response.batch_item_failures.len() as u64);
        response
    }
}
