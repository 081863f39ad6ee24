//! One run of the sweeper: what it has to work with, and what it has done.

use std::sync::Mutex;

use futures::StreamExt;
use serde::Serialize;
use surehook_store::clock::Deadline;
use surehook_store::error::Result;
use surehook_store::mail::Mailer;

use crate::context::Context;

/// How many chores one part of a sweep runs side by side.
pub(crate) const CHORES_AT_ONCE: usize = 8;

/// What one sweep did.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct SweepReport {
    /// Deliveries that got their wake message, for a retry that was too far off for the queue to delay.
    pub woken: u64,
    /// Deliveries that got another wake message, because their last message seems lost.
    pub rescued: u64,
    /// Subscriptions that were turned off for failing too long.
    pub disabled: u64,
    /// Notices to accounts that a subscription was turned off.
    pub notices: u64,
    /// Waiting rows that a trim closed.
    pub closed: u64,
    /// Rows that a trim removed.
    pub trimmed: u64,
    /// Slices of bulk replays.
    pub replayed: u64,
    /// Slices of erasures.
    pub erased: u64,
    /// Slices of the operator's jobs that did something: recalls, replays for all, and releases of holds.
    #[serde(rename = "steered")]
    pub operator_slices: u64,
    /// Notices published to the notice account.
    #[serde(rename = "told")]
    pub notices_flushed: u64,
    /// Chores and jobs that failed, and stay due.
    pub faults: u64,
}

impl SweepReport {
    /// Whether any count other than `faults` is above zero.
    pub fn did_work(&self) -> bool {
        *self != Self { faults: self.faults, ..Self::default() }
    }
}

/// What one part of a sweep works with. All parts share the deadline and the report.
pub(crate) struct Sweep<'a> {
    pub cx: &'a Context,
    pub mailer: &'a dyn Mailer,
    pub deadline: Deadline,
    pub report: &'a Mutex<SweepReport>,
}

impl Sweep<'_> {
    /// Runs `chores` a few at a time, and returns the results of those that succeeded, in no order.
    ///
    /// A failure stops no other chore. The first few chores always run, and no further chore starts after the deadline.
    pub(crate) async fn run_chores<T>(&self, chores: Vec<impl Future<Output = Result<T>>>) -> Vec<T> {
        let mut running = futures::stream::FuturesUnordered::new();
        let mut chores = chores.into_iter();
        running.extend(chores.by_ref().take(CHORES_AT_ONCE));

        let mut results = Vec::new();
        while let Some(result) = running.next().await {
            results.extend(self.ok_or_log(result));
            if !self.deadline.has_passed() {
                running.extend(chores.next());
            }
        }
        results
    }

    /// Returns the value of `result`. An error is logged and counted as a fault, and gives `None`.
    pub(crate) fn ok_or_log<T>(&self, result: Result<T>) -> Option<T> {
        let log_and_count = |error: &_| {
            tracing::error!(%error, "a chore failed");
            self.update_report(|report| report.faults += 1);
        };
        result.inspect_err(log_and_count).ok()
    }

    /// Applies `update` to the sweep's report.
    pub(crate) fn update_report(&self, update: impl FnOnce(&mut SweepReport)) {
        update(&mut self.report.lock().expect("never poisoned"));
    }
}
