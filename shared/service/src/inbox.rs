//! The hand-off that the receiver and the reconciler share: claim the id, send, mark it done.
//!
//! Recording the id as seen before sending would lose the event to a crash between the two, since
//! the sender's retry would be answered "seen". A claim that expires lets the retry take over.

use std::sync::Arc;
use std::time::Duration;

use secrecy::ExposeSecret;
use surehook_core::sources::{Sources, parse_sources};
use surehook_core::time::{days, seconds};
use surehook_core::work::Work;
use surehook_store::clock::Clock;
use surehook_store::metrics::Metrics;
use surehook_store::queue::{Message, Queue, QueueDelay};
use surehook_store::secret_source::SecretSource;
use surehook_store::table::{Claim, Table};
use surehook_store::{Error, Result};

/// Longer than the three calls of a hand-off can take.
const CLAIM: Duration = seconds(30);
const DEDUPE_WINDOW: Duration = days(35);
/// How long a copy waits for the one before it, in all well under Slack's three seconds.
const WAITS_MS: [u64; 6] = [20, 50, 100, 200, 400, 800];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum HandOff {
    New,
    Duplicate,
    /// Another copy is being handed off, and may yet fail.
    InFlight,
}

#[derive(Clone)]
pub struct Inbox {
    pub table: Table,
    pub work: Arc<dyn Queue>,
    pub sources: Arc<dyn SecretSource>,
    pub clock: Arc<dyn Clock>,
    pub metrics: Metrics,
}

impl Inbox {
    pub async fn sources(&self, max_age: Duration) -> Result<Sources> {
        parse_sources(self.sources.text(max_age).await?.expose_secret()).map_err(Error::during("read the sources"))
    }

    /// Puts `work` on `queue` unless its id has been seen.
    pub async fn hand_off(&self, work: &Work<'_>, queue: &dyn Queue) -> Result<HandOff> {
        let claim = |done, holds_for: Duration| Claim {
            source: work.source.clone(),
            event: work.event_id.clone(),
            done,
            holds_until: self.clock.now() + holds_for,
        };
        let mut waits = WAITS_MS.iter();
        let held = loop {
            if let Some(held) = self.table.claim(&claim(false, CLAIM), self.clock.now()).await? {
                break held;
            }
            if self.table.handed_off(work.source, &[work.event_id], self.clock.now()).await? == [true] {
                return Ok(HandOff::Duplicate);
            }
            let Some(wait) = waits.next() else { return Ok(HandOff::InFlight) };
            tokio::time::sleep(Duration::from_millis(*wait)).await;
        };

        let group = Some(work.source.to_string());
        let message = Message { body: work.message(self.clock.now()), group, delay: QueueDelay::default() };
        if let Err(error) = queue.send(&[message]).await {
            // So that the retry need not wait for the claim to expire, which it does in any case.
            _ = self.table.replace(&held, &claim(false, Duration::ZERO)).await;
            return Err(error);
        }
        // The event is on the queue. An error now would only call for the copy that makes a duplicate.
        if let Err(error) = self.table.settle_claim(&claim(true, DEDUPE_WINDOW)).await {
            tracing::warn!(source = %work.source, event = %work.event_id, %error, "a later copy will not be seen as one");
        }
        Ok(HandOff::New)
    }
}
