//! What the slices of one sweep work with, and what they have done.

use std::sync::atomic::{AtomicU64, Ordering};

use surehook_store::Result;
use surehook_store::clock::Deadline;

use crate::Services;

pub(crate) struct Worker {
    pub(super) services: Services,
    pub(super) deadline: Deadline,
    /// Slices of bulk replays, slices of erasures, and failures.
    pub replayed: AtomicU64,
    pub erased: AtomicU64,
    pub faults: AtomicU64,
}

impl Worker {
    pub fn new(services: &Services, deadline: Deadline) -> Self {
        let services = Services { table: services.table.apart(), ..services.clone() };
        Self { services, deadline, replayed: 0.into(), erased: 0.into(), faults: 0.into() }
    }

    /// A job that fails stays due, and stops no other.
    pub(super) fn checked<T>(&self, result: Result<T>) -> Option<T> {
        let note = |error: &_| {
            tracing::error!(%error, "a job failed");
            self.faults.fetch_add(1, Ordering::Relaxed);
        };
        result.inspect_err(note).ok()
    }
}
