//! Stores the steps that a batch leads to and sends their messages, in few calls.

use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use surehook_core::delivery::Status;
use surehook_store::clock::Deadline;
use surehook_store::table::Table;
use surehook_store::wake::Wake;
use surehook_store::{Error, Result};

use super::attempt::{NextStep, Sending};

/// The longest that a step waits for others to share its calls, so that a hanging endpoint holds none up.
const LINGER: Duration = Duration::from_millis(50);

/// What came of one message.
pub(super) struct Handled {
    pub wake: Wake,
    /// The row's next step, if there is one to store.
    pub next: Result<Option<NextStep>>,
}

impl Sending<'_> {
    /// Stores each step soon after it is ready. Returns the messages that failed.
    ///
    /// An attempt that is not recorded is made again. So a throttled write is tried until the invocation's `deadline`.
    pub(super) async fn record(
        &self,
        handling: FuturesUnordered<impl Future<Output = Handled>>,
        deadline: Deadline,
    ) -> Vec<(Wake, Error)> {
        let (all, table) = (handling.len().max(1), self.services.table.until(deadline));
        let groups = tokio_stream::StreamExt::chunks_timeout(handling, all, LINGER);
        groups.map(|group| self.record_group(group, &table)).buffer_unordered(all).concat().await
    }

    async fn record_group(&self, group: Vec<Handled>, table: &Table) -> Vec<(Wake, Error)> {
        let (mut steps, mut failed) = (Vec::new(), Vec::new());
        for Handled { wake, next } in group {
            match next {
                Ok(next) => steps.extend(next.map(|next| (wake, next))),
                Err(error) => failed.push((wake, error)),
            }
        }
        let written = table.save_steps(&steps.iter().map(|(_, next)| &next.row).collect::<Vec<_>>()).await;
        let (mut to_wake, mut lost) = (Vec::new(), Vec::new());
        for ((wake, NextStep { row, tried, unfiled }), written) in steps.iter().zip(written) {
            match (written, row.status()) {
                // Only the winner of a step's write sends its message.
                (Ok(true), Status::Pending) => to_wake.push((&**row, wake.hops + 1)),
                (Ok(true), Status::Delivered) => self.services.metrics.count("Delivered", 1),
                (Ok(true), Status::Failed) => self.services.metrics.count("Failed", 1),
                (Ok(false), _) if tried.is_some() => lost.push((wake, unfiled.as_ref().unwrap_or(row))),
                (Ok(false), _) => {}
                (Err(error), _) => failed.push((wake.clone(), error)),
            }
        }
        self.services.wake_each(&to_wake).await;
        // A trim, a cancel or a recall may have closed the row while its attempt was under way.
        for (wake, row) in lost {
            failed.extend(table.add_attempt_to_closed(row).await.err().map(|error| (wake.clone(), error)));
        }
        failed
    }
}
