//! Typed records on top of a [`Db`]. `docs/storage.md` lists the items.
//!
//! An [`Item`](item::Item) is a record with a place in the table. A [`Stored`](item::Stored) is such a record as it was
//! read, and a later write can be made conditional on it. Losing that race is a result, and not an error.
//!
//! [`Table`] reads and writes records by key, and a [`RangeQuery`](query::RangeQuery) reads a range of them. A record
//! that is owed work has an entry in the *due index*, in one [`Shard`](shard::Shard) of it. The upgrade [`gate`] says
//! which storage format may be written.

pub mod companion;
pub(crate) mod cursor;
pub(crate) mod details;
pub mod gate;
pub mod implied;
pub mod item;
pub(crate) mod packed;
pub mod query;
pub(crate) mod read;
pub mod shard;
pub(crate) mod write;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use surehook_core::value::time::Time;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::clock::Deadline;
use crate::db::Db;
use crate::db::calls::{Calls, Timeout};

/// How many large events an instance reads or writes at a time. This bounds its memory, however many a batch or a job
/// has in hand.
const LARGE_CONTENT_AT_ONCE: usize = 2;

/// A handle on the table. Its clones share one pool of requests and one count of read units.
#[derive(Clone)]
pub struct Table {
    db: Arc<dyn Db>,
    calls: Calls,
    /// The running format as this instance last read it from the upgrade gate, and when it did.
    known_format: Arc<Mutex<Option<(u64, Time)>>>,
    large_content_turns: Arc<Semaphore>,
}

impl Table {
    pub fn new(db: Arc<dyn Db>) -> Self {
        let large_content_turns = Semaphore::new(LARGE_CONTENT_AT_ONCE).into();
        Self { db, calls: Calls::default(), known_format: Arc::default(), large_content_turns }
    }

    /// Waits until the parts of a further event may be read or written. The turn lasts until it is dropped.
    pub(crate) async fn turn_for_large_content(&self) -> SemaphorePermit<'_> {
        self.large_content_turns.acquire().await.expect("never closed")
    }

    /// Returns a handle that gives up each request after `timeout`.
    pub fn with_call_timeout(self, timeout: Duration) -> Self {
        Self { calls: Calls { timeout: Timeout::After(timeout), ..self.calls }, ..self }
    }

    /// Returns a handle that tries each request until `deadline`, for a write that cannot be made again later.
    pub fn until(&self, deadline: Deadline) -> Self {
        Self { calls: Calls { timeout: Timeout::At(deadline), ..self.calls.clone() }, ..self.clone() }
    }

    /// Returns a handle whose requests neither wait for this handle's nor hold them up.
    pub fn with_own_pool(&self) -> Self {
        Self { calls: Calls { pool: Calls::default().pool, ..self.calls.clone() }, ..self.clone() }
    }

    /// Returns a handle with its own count of [`units_read`](Self::units_read).
    pub fn metered(&self) -> Self {
        Self { calls: Calls { units_read: Arc::default(), ..self.calls.clone() }, ..self.clone() }
    }

    /// When a request that starts now is given up.
    pub fn call_deadline(&self) -> Deadline {
        self.calls.deadline()
    }

    /// The read units that were billed to this handle and its clones. Reads of the due index are left out.
    pub fn units_read(&self) -> u64 {
        self.calls.units_read()
    }
}
