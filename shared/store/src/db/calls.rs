//! The limits on one user's requests to the database, and the count of what they have read.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use surehook_core::timing::CALL_TIMEOUT;
use tokio::sync::Semaphore;

use crate::clock::Deadline;
use crate::error::{Error, Result};

/// Each request in flight takes one of a Lambda function's 1,024 file descriptors.
const MAX_IN_FLIGHT: usize = 64;

/// How long a request is tried.
#[derive(Clone, Copy)]
pub(crate) enum Timeout {
    After(Duration),
    At(Deadline),
}

/// What a handle on the table shares with its clones: a pool of requests, a time-out, and a count of read units.
#[derive(Clone)]
pub struct Calls {
    pub(crate) pool: Arc<Semaphore>,
    pub(crate) timeout: Timeout,
    pub(crate) units_read: Arc<AtomicU64>,
}

impl Default for Calls {
    fn default() -> Self {
        let pool = Arc::new(Semaphore::new(MAX_IN_FLIGHT));
        Self { pool, timeout: Timeout::After(CALL_TIMEOUT), units_read: Arc::default() }
    }
}

impl Calls {
    /// When a request that starts now is given up.
    pub(crate) fn deadline(&self) -> Deadline {
        match self.timeout {
            Timeout::After(timeout) => Deadline::after(timeout),
            Timeout::At(deadline) => deadline,
        }
    }

    /// Waits for a place in the pool, and then makes `request` within the time-out. `doing` names it in the error.
    pub async fn make<T>(&self, doing: &'static str, request: impl Future<Output = T>) -> Result<T> {
        let _place = self.pool.acquire().await.expect("never closed");
        let answer = tokio::time::timeout(self.deadline().left(), request).await;
        answer.map_err(|_| Error::new(doing, "request has timed out: the table kept throttling or failing"))
    }

    /// The read units that have been billed so far.
    pub fn units_read(&self) -> u64 {
        self.units_read.load(Ordering::Relaxed)
    }

    /// Adds the read units that a request was billed.
    pub fn count_read(&self, units: f64) {
        self.units_read.fetch_add(units.ceil() as u64, Ordering::Relaxed);
    }
}
