//! The DynamoDB table. `docs/storage.md` lists its items.
//!
//! Reads are consistent. Every conditional write carries a random stamp and also passes on finding
//! its own stamp, because the SDK repeats a write that succeeded but answered with an error.

mod accounts;
mod batches;
mod deliveries;
mod due_index;
mod erasure;
mod events;
mod item;
mod limits;
mod pacing;
mod reads;
mod receiving;
mod replays;
mod schema;
mod subscriptions;
mod woken;
mod writes;

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;

pub use due_index::{Chore, DueWalk, Shard};
pub use erasure::Erasure;
pub use item::{Item, Stored};
pub use limits::{Quota, Slot};
pub use reads::Walk;
pub(crate) use receiving::Claim;
pub use subscriptions::Creation;
pub use woken::Woken;

/// For a call with its retries. The feed's mark relies on this being under half of `FEED_WINDOW`.
pub(crate) const CALL_TIMEOUT: Duration = Duration::from_secs(8);
/// Each call in flight takes one of a Lambda function's 1,024 file descriptors.
const MAX_CALLS: usize = 64;
/// How often a call is made in all when it meets a racing writer or is only partly processed.
const TRIES: u32 = 10;

#[derive(Clone)]
pub struct Table {
    client: aws_sdk_dynamodb::Client,
    name: String,
    calls: Arc<Semaphore>,
}

impl Table {
    pub fn new(client: aws_sdk_dynamodb::Client, name: String) -> Self {
        Self { client, name, calls: Arc::new(Semaphore::new(MAX_CALLS)) }
    }

    /// Makes a call in its turn. The SDK's futures are large, so it is boxed: otherwise every future
    /// that might make a call would be as large, and be copied whole each time that it is moved.
    fn call<F: Future>(&self, call: F) -> impl Future<Output = F::Output> {
        let call = Box::pin(call);
        async move {
            let _turn = self.calls.acquire().await.expect("never closed");
            call.await
        }
    }
}

async fn back_off(tried: u32) {
    let longest = (5u64 << tried).min(500);
    tokio::time::sleep(Duration::from_millis(rand::random_range(0..=longest))).await;
}
