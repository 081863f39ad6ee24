//! Stores the steps that a batch leads to and sends their messages, in few calls.

use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use surehook_core::delivery::Status;
use surehook_store::clock::Deadline;
use surehook_store::error::{Error, Result};
use surehook_store::wake::Wake;

use crate::context::Context;
use crate::deliver::commit;
use crate::deliver::commit::Prepared;

/// The longest that a step waits for others to share its calls, so that a hanging endpoint holds none up.
const LINGER: Duration = Duration::from_millis(50);

/// What came of one message.
pub(crate) struct Handled {
    pub wake: Wake,
    /// The row's next step, if there is one to store.
    pub next: Result<Option<Prepared>>,
}

/// Stores each step soon after it is ready. Returns the messages that failed.
///
/// An attempt that is not recorded is made again. So a throttled write is tried until the invocation's `deadline`.
pub(crate) async fn record(
    cx: &Context,
    handling: FuturesUnordered<impl Future<Output = Handled>>,
    deadline: Deadline,
) -> Vec<(Wake, Error)> {
    let all = handling.len().max(1);
    let cx = &Context { table: cx.table.until(deadline), ..cx.clone() };
    let groups = tokio_stream::StreamExt::chunks_timeout(handling, all, LINGER);
    groups.map(|group| record_group(cx, group)).buffer_unordered(all).concat().await
}

async fn record_group(cx: &Context, group: Vec<Handled>) -> Vec<(Wake, Error)> {
    let mut steps = Vec::new();
    let mut failed = Vec::new();
    for Handled { wake, next } in group {
        match next {
            Ok(next) => steps.extend(next.map(|next| (wake, next))),
            Err(error) => failed.push((wake, error)),
        }
    }
    let results = commit::store(cx, &Vec::from_iter(steps.iter().map(|(_, next)| next))).await;
    for ((wake, _), result) in steps.into_iter().zip(results) {
        match result.map(|stored| stored.map(|row| row.status())) {
            Ok(Some(Status::Delivered)) => cx.metrics.count("Delivered", 1),
            Ok(Some(Status::Failed)) => cx.metrics.count("Failed", 1),
            Ok(Some(Status::Pending) | None) => {}
            Err(error) => failed.push((wake, error)),
        }
    }
    failed
}
