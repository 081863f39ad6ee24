//! What the slices of one sweep work with, and what they have done.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use surehook_core::operator::hold::Hold;
use surehook_store::clock::Deadline;
use surehook_store::error::Result;
use surehook_store::table::jobs::{DueJob, JobId};

use crate::services::Services;

pub(crate) struct Worker {
    pub(crate) services: Services,
    pub(crate) deadline: Deadline,
    /// Jobs that a slice has just started, which the index may not show yet.
    pub(crate) started: Mutex<Vec<DueJob>>,
    /// Jobs that wait for their parts, and so want one more slice when all else is done.
    pub(crate) waiting_for_parts: Mutex<Vec<JobId>>,
    /// The holds that the operator is owed an email about.
    pub old_holds: Mutex<Vec<Hold>>,
    /// These four count as the fields of `Report` do.
    pub replayed: AtomicU64,
    pub erased: AtomicU64,
    pub steered: AtomicU64,
    pub faults: AtomicU64,
}

impl Worker {
    pub fn new(services: &Services, deadline: Deadline) -> Self {
        let services = services.with_own_pool();
        let (started, waiting_for_parts, old_holds, replayed, erased, steered, faults) = Default::default();
        Self { services, deadline, started, waiting_for_parts, old_holds, replayed, erased, steered, faults }
    }

    /// A job that fails stays due, and stops no other.
    pub(crate) fn checked<T>(&self, result: Result<T>) -> Option<T> {
        let note = |error: &_| {
            tracing::error!(%error, "a job failed");
            self.faults.fetch_add(1, Ordering::Relaxed);
        };
        result.inspect_err(note).ok()
    }
}
