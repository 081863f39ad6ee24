//! The connection to the table, and how its calls take turns and are tried again.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use aws_sdk_dynamodb::config::retry::{RetryConfig, RetryPartition, TokenBucket};
use aws_sdk_dynamodb::error::SdkError;
use surehook_core::ids::Uid;
use surehook_core::time::Time;
use tokio::sync::Semaphore;

use super::account_copies::KnownSpread;
use super::branding::KnownLogo;
use super::catalog::KnownTypes;
use super::gate::KnownGate;
use super::markers::KnownTraffic;
use super::probe::KnownProbe;
use super::restrictions::KnownRestrictions;
use super::routing::KnownRouting;
use crate::clock::Deadline;

/// For a call with its retries. The feed's mark relies on this being under half of `FEED_WINDOW`.
pub const CALL_TIMEOUT: Duration = Duration::from_secs(8);
/// Each call in flight takes one of a Lambda function's 1,024 file descriptors.
const MAX_CALLS: usize = 64;
/// More than the SDK can make in any function's time. It loops over this number, so it must not be huge.
const MAX_ATTEMPTS: u32 = 200;
/// How often a call is made in all when it meets a racing writer.
pub(super) const TRIES: u32 = 10;

/// How long a call is tried.
enum Patience {
    For(Duration),
    Until(Deadline),
}

#[derive(Clone)]
pub struct Table {
    pub(super) client: aws_sdk_dynamodb::Client,
    pub(super) name: String,
    calls: Arc<Semaphore>,
    patience: Arc<Patience>,
    pub(super) units_read: Arc<AtomicU64>,
    /// When this instance last noted that a subscription is getting through.
    pub(super) progress_noted: Arc<Mutex<HashMap<Uid, Time>>>,
    pub(super) known_restrictions: Arc<KnownRestrictions>,
    pub(super) known_probe: Arc<KnownProbe>,
    pub(super) known_types: Arc<KnownTypes>,
    pub(super) known_logo: Arc<KnownLogo>,
    pub(super) known_gate: Arc<KnownGate>,
    pub(super) known_routing: Arc<KnownRouting>,
    pub(super) known_spread: Arc<KnownSpread>,
    pub(super) known_traffic: Arc<KnownTraffic>,
    pub(super) seen: Arc<Seen>,
}

/// What an instance has to see only once.
#[derive(Default)]
pub(super) struct Seen {
    /// That what format 1 stored needs no more work.
    pub is_upgraded: AtomicBool,
    /// That a review knows this instance's settings.
    pub is_reviewed: AtomicBool,
}

impl Table {
    /// It replaces the retry settings in `config`.
    pub fn new(config: aws_sdk_dynamodb::config::Builder, name: String) -> Self {
        // DynamoDB throttles by the second, and the SDK's own four attempts are over sooner. Its quota of retries
        // would run out in a burst. So only the time-out ends a call's retries.
        let retries = RetryConfig::standard()
            .with_max_attempts(MAX_ATTEMPTS)
            .with_initial_backoff(Duration::from_millis(50))
            .with_max_backoff(Duration::from_secs(1));
        let no_quota = RetryPartition::custom("table").token_bucket(TokenBucket::unlimited()).build();
        Self {
            client: aws_sdk_dynamodb::Client::from_conf(config.retry_config(retries).retry_partition(no_quota).build()),
            name,
            calls: Arc::new(Semaphore::new(MAX_CALLS)),
            patience: Patience::For(CALL_TIMEOUT).into(),
            units_read: Arc::default(),
            progress_noted: Arc::default(),
            known_restrictions: Arc::default(),
            known_probe: Arc::default(),
            known_types: Arc::default(),
            known_logo: Arc::default(),
            known_gate: Arc::default(),
            known_routing: Arc::default(),
            known_spread: Arc::default(),
            known_traffic: Arc::default(),
            seen: Arc::default(),
        }
    }

    /// The table, whose calls are tried for `call_timeout` and not for [`CALL_TIMEOUT`].
    pub fn with_call_timeout(self, call_timeout: Duration) -> Self {
        Self { patience: Patience::For(call_timeout).into(), ..self }
    }

    /// The table, whose calls are tried until `deadline`. It is for a write that cannot be made again later.
    pub fn until(&self, deadline: Deadline) -> Self {
        Self { patience: Patience::Until(deadline).into(), ..self.clone() }
    }

    /// When a call that starts now is given up.
    pub fn call_deadline(&self) -> Deadline {
        match *self.patience {
            Patience::For(timeout) => Deadline::after(timeout),
            Patience::Until(deadline) => deadline,
        }
    }

    /// The same table, whose calls neither wait for this one's nor hold them up.
    pub fn apart(&self) -> Self {
        Self {
            calls: Arc::new(Semaphore::new(MAX_CALLS)),
            known_restrictions: Arc::default(),
            known_types: Arc::default(),
            known_routing: Arc::default(),
            known_traffic: Arc::default(),
            ..self.clone()
        }
    }

    /// The same table, with its own count of [`units_read`](Self::units_read).
    pub fn metered(&self) -> Self {
        Self { units_read: Arc::default(), ..self.clone() }
    }

    /// The read units that DynamoDB has billed to this handle and its clones. Reads of the due index are left out.
    pub fn units_read(&self) -> u64 {
        self.units_read.load(Ordering::Relaxed)
    }

    /// Makes a call in its turn. The SDK's futures are large, so it is boxed: otherwise every future
    /// that might make a call would be as large, and be copied whole each time that it is moved.
    pub(super) fn call<T, E, R>(
        &self,
        call: impl Future<Output = Result<T, SdkError<E, R>>>,
    ) -> impl Future<Output = Result<T, SdkError<E, R>>> {
        let call = Box::pin(call);
        async move {
            let _turn = self.calls.acquire().await.expect("never closed");
            let answer = tokio::time::timeout(self.call_deadline().left(), call).await;
            answer.unwrap_or_else(|_| Err(SdkError::timeout_error("the table kept throttling or failing")))
        }
    }
}

pub(super) async fn back_off(tried: u32) {
    let longest = (5u64 << tried.min(TRIES)).min(500);
    tokio::time::sleep(Duration::from_millis(rand::random_range(0..=longest))).await;
}
