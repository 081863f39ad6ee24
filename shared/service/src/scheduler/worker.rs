//! What the jobs of one sweep work with, and what they have done.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use surehook_core::hold::Hold;
use surehook_store::clock::Deadline;
use surehook_store::error::Result;
use surehook_store::repo::jobs::{DueJob, JobId};

use crate::context::Context;

/// The context that each slice of a job gets. All slices of one sweep share it.
pub(crate) struct Worker {
    pub(crate) cx: Context,
    pub(crate) deadline: Deadline,
    /// Jobs that a slice has just started, which the due index may not show yet.
    pub(crate) started_jobs: Mutex<Vec<DueJob>>,
    /// The operator's replays that wait for their parts. Each gets one more slice when all other jobs are done.
    pub(crate) waiting_for_parts: Mutex<Vec<JobId>>,
    /// The holds that the operator is owed an email about.
    pub holds_to_remind_of: Mutex<Vec<Hold>>,
    /// How many slices of bulk replays have run.
    pub replay_slices: AtomicU64,
    /// How many slices of erasures have run.
    pub erasure_slices: AtomicU64,
    /// How many slices of recalls, of the operator's replays and of holds' jobs have done something.
    pub operator_slices: AtomicU64,
    /// How many errors the jobs have met.
    pub faults: AtomicU64,
}

impl Worker {
    pub(crate) fn new(cx: &Context, deadline: Deadline) -> Self {
        Self {
            cx: cx.with_own_pool(),
            deadline,
            started_jobs: Mutex::default(),
            waiting_for_parts: Mutex::default(),
            holds_to_remind_of: Mutex::default(),
            replay_slices: AtomicU64::default(),
            erasure_slices: AtomicU64::default(),
            operator_slices: AtomicU64::default(),
            faults: AtomicU64::default(),
        }
    }

    /// Returns the value of `result`. An error is logged and counted as a fault, and gives `None`.
    /// So a job that fails stays due, and stops no other job.
    pub(crate) fn ok_or_log<T>(&self, result: Result<T>) -> Option<T> {
        let log_and_count = |error: &_| {
            tracing::error!(%error, "a job failed");
            self.faults.fetch_add(1, Ordering::Relaxed);
        };
        result.inspect_err(log_and_count).ok()
    }
}
