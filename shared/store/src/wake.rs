//! The message that wakes the sender for a delivery, and the two queues that carry it.

use std::sync::Arc;

use futures::StreamExt;
use serde::{Deserialize, Serialize};
use surehook_core::delivery::Delivery;
use surehook_core::value::ids::{AccountId, DeliveryId, EventId, SubscriptionId, Tenant};
use surehook_core::value::time::Time;

use crate::queue::{MAX_BATCH, Message, Queue, QueueDelay};

const MESSAGE_VERSION: u32 = 1;
/// The version of a message that wakes several rows.
const SHARED_VERSION: u32 = 2;
const BATCHES_AT_ONCE: usize = 16;

/// A wake message. It names the account and the subscription as well as the row, so that one read fetches all three.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Wake {
    /// The version of the message's layout.
    v: u32,
    pub account: AccountId,
    pub tenant: Tenant,
    pub subscription: SubscriptionId,
    pub delivery: DeliveryId,
    /// The wake number. The message is ignored unless the row has the same number.
    #[serde(rename = "wake")]
    pub wake_number: u32,
    /// How many messages came before this message in its chain.
    pub hops: u32,
    /// The row's event, so that the read of the row fetches the event too. Only the message for a first attempt names
    /// it, since other messages often lead to no attempt.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub event: Option<EventId>,
}

/// One message for several rows of an event.
#[derive(Serialize, Deserialize)]
struct SharedMessage {
    v: u32,
    wakes: Vec<Wake>,
}

impl Wake {
    /// Returns what the message `body` asks for, which is nothing if it is no wake message of a known version.
    pub fn parse(body: &str) -> Vec<Self> {
        if let Ok(wake @ Self { v: MESSAGE_VERSION, .. }) = serde_json::from_str(body) {
            return vec![wake];
        }
        match serde_json::from_str(body) {
            Ok(SharedMessage { v: SHARED_VERSION, wakes }) => wakes,
            _ => Vec::new(),
        }
    }

    fn of(row: &Delivery, hops: u32) -> Self {
        Self {
            v: MESSAGE_VERSION,
            account: row.account.clone(),
            tenant: row.tenant.clone(),
            subscription: row.subscription.clone(),
            delivery: row.id.clone(),
            wake_number: row.wake_number,
            hops,
            event: row.awaits_first_message().then(|| row.event.clone()),
        }
    }
}

#[derive(Clone)]
pub struct Queues {
    /// The queue for first attempts.
    pub first: Arc<dyn Queue>,
    /// The queue for retries, deferred attempts, rescues and replays, so that they never hold up a first attempt.
    pub later: Arc<dyn Queue>,
}

impl Queues {
    /// Sends a wake message for each row that expects one. Each row comes with its count of hops. A failure is only
    /// logged, since the sweeper rescues a row whose message is lost.
    pub async fn wake(&self, rows: &[(&Delivery, u32)], now: Time) {
        let mut first = Vec::new();
        let mut later = Vec::new();
        for &(row, hops) in rows {
            let Some(at) = row.message_at(now) else { continue };
            let messages = if row.awaits_first_message() { &mut first } else { &mut later };
            messages.push(Message { delay: QueueDelay::until(at, now), ..own_message(row, hops) });
        }

        tokio::join!(send_all(&*self.first, &first), send_all(&*self.later, &later));
    }

    /// Sends the first messages of new rows: one for each of `groups`, whose rows are of one event. Returns for each
    /// group whether its message is known to have been sent.
    pub async fn wake_new(&self, groups: &[Vec<&Delivery>]) -> Vec<bool> {
        let message = |rows: &Vec<&Delivery>| match &rows[..] {
            [row] => own_message(row, 0),
            _ => {
                let wakes = rows.iter().map(|row| Wake::of(row, 0)).collect();
                // The message is of no one subscription, so fair queuing goes by its account.
                message_in_group(&SharedMessage { v: SHARED_VERSION, wakes }, rows[0].tenant.as_str())
            }
        };
        send_all(&*self.first, &Vec::from_iter(groups.iter().map(message))).await
    }
}

fn own_message(row: &Delivery, hops: u32) -> Message {
    message_in_group(&Wake::of(row, hops), row.id.subscription_uid.as_str())
}

fn message_in_group(body: &impl Serialize, group: &str) -> Message {
    let body = serde_json::to_string(body).expect("strings and numbers");
    Message { body, group: Some(group.to_owned()), delay: QueueDelay::default() }
}

/// Returns for each message whether it is known to have been sent.
async fn send_all(queue: &dyn Queue, messages: &[Message]) -> Vec<bool> {
    let sends = Vec::from_iter(messages.chunks(MAX_BATCH).map(|batch| queue.send_batch(batch)));
    let results = futures::stream::iter(sends).buffered(BATCHES_AT_ONCE).concat().await;
    if let Some(error) = results.iter().find_map(|result| result.as_ref().err()) {
        tracing::warn!(%error, "messages were not sent; the sweeper will send them again");
    }
    results.iter().map(Result::is_ok).collect()
}
