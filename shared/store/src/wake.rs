//! The message that wakes the sender for one delivery, and the two queues that carry it.

use std::sync::Arc;

use futures::StreamExt;
use serde::{Deserialize, Serialize};
use surehook_core::delivery::Delivery;
use surehook_core::value::ids::{AccountId, DeliveryId, EventId, SubscriptionId, Tenant};
use surehook_core::value::time::Time;

use crate::queue::{MAX_BATCH, Message, Queue, QueueDelay};

const FORMAT: u32 = 1;

/// It names the account and the subscription too, so that one read fetches all three.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Wake {
    v: u32,
    pub account: AccountId,
    pub tenant: Tenant,
    pub subscription: SubscriptionId,
    pub delivery: DeliveryId,
    /// It is void unless the row has the same number.
    pub wake: u32,
    /// How many messages led to this one.
    pub hops: u32,
    /// For a first attempt, so that the same read fetches the event. Other messages often lead to no attempt.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub event: Option<EventId>,
}

impl Wake {
    pub fn parse(body: &str) -> Option<Self> {
        serde_json::from_str(body).ok().filter(|wake: &Self| wake.v == FORMAT)
    }
}

#[derive(Clone)]
pub struct Queues {
    /// First attempts.
    pub first: Arc<dyn Queue>,
    /// Retries, put-offs, rescues and replays, so that they never stand before a first attempt.
    pub later: Arc<dyn Queue>,
}

impl Queues {
    /// Sends a message for each row that expects one. Each row comes with its count of hops.
    pub async fn wake(&self, rows: &[(&Delivery, u32)], now: Time) {
        let (mut first, mut later) = (Vec::new(), Vec::new());
        for &(row, hops) in rows {
            let Some(at) = row.message_at(now) else { continue };
            let is_first = row.awaits_first_message();
            let wake = Wake {
                v: FORMAT,
                account: row.account.clone(),
                tenant: row.tenant.clone(),
                subscription: row.subscription.clone(),
                delivery: row.id.clone(),
                wake: row.wake,
                hops,
                event: is_first.then(|| row.event.clone()),
            };
            if is_first { &mut first } else { &mut later }.push(Message {
                body: serde_json::to_string(&wake).expect("strings and numbers"),
                group: Some(row.id.subscription.to_string()),
                delay: QueueDelay::until(at, now),
            });
        }
        tokio::join!(send_all(&*self.first, &first), send_all(&*self.later, &later));
    }
}

async fn send_all(queue: &dyn Queue, messages: &[Message]) {
    let batches = futures::stream::iter(messages.chunks(MAX_BATCH));
    batches
        .for_each_concurrent(16, |batch| async move {
            if let Err(error) = queue.send(batch).await {
                tracing::warn!(%error, "messages were not sent; the sweeper will send them again");
            }
        })
        .await;
}
