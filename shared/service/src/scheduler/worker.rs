//! What the slices of one sweep work with, and what they have done.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use surehook_core::hold::Hold;
use surehook_store::clock::Deadline;
use surehook_store::error::Result;
use surehook_store::repo::jobs::{DueJob, JobId};

use crate::context::Context;

pub(crate) struct Worker {
    pub(crate) cx: Context,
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
    pub operator_slices: AtomicU64,
    pub faults: AtomicU64,
}

impl Worker {
    pub(crate) fn new(cx: &Context, deadline: Deadline) -> Self {
        let cx = cx.with_own_pool();
        let (started, waiting_for_parts, old_holds, replayed, erased, operator_slices, faults) = Default::default();
        Self { cx, deadline, started, waiting_for_parts, old_holds, replayed, erased, operator_slices, faults }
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
