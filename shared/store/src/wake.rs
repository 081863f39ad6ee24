//! The message that wakes the sender for one delivery, and the two queues that carry it.

use std::sync::Arc;

use futures::StreamExt;
use serde::{Deserialize, Serialize};
use surehook_core::delivery::Delivery;
use surehook_core::value::ids::{AccountId, DeliveryId, EventId, SubscriptionId, Tenant};
use surehook_core::value::time::Time;

use crate::queue::{MAX_BATCH, Message, Queue, QueueDelay};

const MESSAGE_VERSION: u32 = 1;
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

impl Wake {
    /// Returns `None` if `body` is not a wake message of this version.
    pub fn parse(body: &str) -> Option<Self> {
        serde_json::from_str(body).ok().filter(|wake: &Self| wake.v == MESSAGE_VERSION)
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
            let is_first = row.awaits_first_message();
            let wake = Wake {
                v: MESSAGE_VERSION,
                account: row.account.clone(),
                tenant: row.tenant.clone(),
                subscription: row.subscription.clone(),
                delivery: row.id.clone(),
                wake_number: row.wake_number,
                hops,
                event: is_first.then(|| row.event.clone()),
            };
            let messages = if is_first { &mut first } else { &mut later };
            messages.push(Message {
                body: serde_json::to_string(&wake).expect("strings and numbers"),
                group: Some(row.id.subscription_uid.to_string()),
                delay: QueueDelay::until(at, now),
            });
        }

        tokio::join!(send_all(&*self.first, &first), send_all(&*self.later, &later));
    }
}

async fn send_all(queue: &dyn Queue, messages: &[Message]) {
    let batches = futures::stream::iter(messages.chunks(MAX_BATCH));
    batches
        .for_each_concurrent(BATCHES_AT_ONCE, |batch| async move {
            if let Err(error) = queue.send(batch).await {
                tracing::warn!(%error, "messages were not sent; the sweeper will send them again");
            }
        })
        .await;
}
