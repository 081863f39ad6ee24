//! One run of the sweeper: what it has to work with, and what it has done.

use std::sync::Mutex;

use futures::StreamExt;
use serde::Serialize;
use surehook_store::clock::Deadline;
use surehook_store::error::Result;
use surehook_store::mail::Mailer;

use crate::context::Context;

pub(crate) const CHORES_AT_ONCE: usize = 8;

/// What one sweep did.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct SweepReport {
    /// Deliveries given their message for a long retry.
    pub woken: u64,
    /// Deliveries given another message, the last seeming lost.
    pub rescued: u64,
    pub disabled: u64,
    pub notices: u64,
    pub closed: u64,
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
    pub fn did_work(&self) -> bool {
        *self != Self { faults: self.faults, ..Self::default() }
    }
}

pub(crate) struct Sweep<'a> {
    pub cx: &'a Context,
    pub mailer: &'a dyn Mailer,
    pub deadline: Deadline,
    pub report: &'a Mutex<SweepReport>,
}

impl Sweep<'_> {
    /// Runs a few at a time, starting none but the first few after the deadline. A failure stops none of the others.
    pub(crate) async fn each<T>(&self, chores: Vec<impl Future<Output = Result<T>>>) -> Vec<T> {
        let mut running = futures::stream::FuturesUnordered::new();
        let (mut chores, mut results) = (chores.into_iter(), Vec::new());
        running.extend(chores.by_ref().take(CHORES_AT_ONCE));
        while let Some(result) = running.next().await {
            results.extend(self.checked(result));
            if !self.deadline.has_passed() {
                running.extend(chores.next());
            }
        }
        results
    }

    pub(crate) fn checked<T>(&self, result: Result<T>) -> Option<T> {
        let note = |error: &_| {
            tracing::error!(%error, "a chore failed");
            self.count(|report| report.faults += 1);
        };
        result.inspect_err(note).ok()
    }

    pub(crate) fn count(&self, count: impl FnOnce(&mut SweepReport)) {
        count(&mut self.report.lock().expect("never poisoned"));
    }
}
