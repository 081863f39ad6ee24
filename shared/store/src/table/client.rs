//! The connection to the table, and how its calls take turns and are tried again.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use surehook_core::ids::Uid;
use surehook_core::time::Time;
use tokio::sync::Semaphore;

use super::account_copies::KnownSpread;
use super::branding::KnownLogo;
use super::catalog::KnownTypes;
use super::gate::KnownGate;
use super::holds::KnownHolds;
use super::markers::KnownTraffic;
use super::routing::KnownRouting;

/// For a call with its retries. The feed's mark relies on this being under half of `FEED_WINDOW`.
pub const CALL_TIMEOUT: Duration = Duration::from_secs(8);
/// Each call in flight takes one of a Lambda function's 1,024 file descriptors.
const MAX_CALLS: usize = 64;
/// How often a call is made in all when it meets a racing writer or is only partly processed.
pub(super) const TRIES: u32 = 10;

#[derive(Clone)]
pub struct Table {
    pub(super) client: aws_sdk_dynamodb::Client,
    pub(super) name: String,
    calls: Arc<Semaphore>,
    pub(super) units_read: Arc<AtomicU64>,
    /// When this instance last noted that a subscription is getting through.
    pub(super) progress_noted: Arc<Mutex<HashMap<Uid, Time>>>,
    pub(super) known_holds: Arc<KnownHolds>,
    pub(super) known_types: Arc<KnownTypes>,
    pub(super) known_logo: Arc<KnownLogo>,
    pub(super) known_gate: Arc<KnownGate>,
    pub(super) known_routing: Arc<KnownRouting>,
    pub(super) known_spread: Arc<KnownSpread>,
    pub(super) known_traffic: Arc<KnownTraffic>,
    /// Whether this instance has seen that what earlier versions stored needs no more work.
    pub(super) is_upgraded: Arc<AtomicBool>,
}

impl Table {
    pub fn new(client: aws_sdk_dynamodb::Client, name: String) -> Self {
        Self {
            client,
            name,
            calls: Arc::new(Semaphore::new(MAX_CALLS)),
            units_read: Arc::default(),
            progress_noted: Arc::default(),
            known_holds: Arc::default(),
            known_types: Arc::default(),
            known_logo: Arc::default(),
            known_gate: Arc::default(),
            known_routing: Arc::default(),
            known_spread: Arc::default(),
            known_traffic: Arc::default(),
            is_upgraded: Arc::default(),
        }
    }

    /// The same table, whose calls neither wait for this one's nor hold them up.
    pub fn apart(&self) -> Self {
        Self {
            calls: Arc::new(Semaphore::new(MAX_CALLS)),
            known_holds: Arc::default(),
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
    pub(super) fn call<F: Future>(&self, call: F) -> impl Future<Output = F::Output> {
        let call = Box::pin(call);
        async move {
            let _turn = self.calls.acquire().await.expect("never closed");
            call.await
        }
    }
}

pub(super) async fn back_off(tried: u32) {
    let longest = (5u64 << tried).min(500);
    tokio::time::sleep(Duration::from_millis(rand::random_range(0..=longest))).await;
}
