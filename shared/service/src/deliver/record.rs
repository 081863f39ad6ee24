//! Stores the steps that a batch's messages lead to, and sends the rows' next messages, in few requests.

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

/// The longest that a row's change waits for others to share its requests. So a hanging endpoint delays no other
/// change.
const LINGER: Duration = Duration::from_millis(50);

/// The result of handling one message.
pub(crate) struct HandledMessage {
    pub wake: Wake,
    /// The row's change, if there is one to store.
    pub next_change: Result<Option<Prepared>>,
}

/// Drives the futures in `handling`, and stores each change soon after it is ready. Returns the messages that failed.
///
/// An attempt that is not recorded is made again. So a throttled write is tried until the invocation's `deadline`.
pub(crate) async fn record(
    cx: &Context,
    handling: FuturesUnordered<impl Future<Output = HandledMessage>>,
    deadline: Deadline,
) -> Vec<(Wake, Error)> {
    let batch_size = handling.len().max(1);
    let cx = &Context { table: cx.table.until(deadline), ..cx.clone() };
    let chunks = tokio_stream::StreamExt::chunks_timeout(handling, batch_size, LINGER);
    chunks.map(|ready| record_together(cx, ready)).buffer_unordered(batch_size).concat().await
}

/// Stores the changes of `ready` together, and counts the finished deliveries. Returns the messages that failed.
async fn record_together(cx: &Context, ready: Vec<HandledMessage>) -> Vec<(Wake, Error)> {
    let mut changes = Vec::new();
    let mut failed = Vec::new();
    for HandledMessage { wake, next_change } in ready {
        match next_change {
            Ok(Some(change)) => changes.push((wake, change)),
            Ok(None) => {}
            Err(error) => failed.push((wake, error)),
        }
    }

    let results = commit::store(cx, &Vec::from_iter(changes.iter().map(|(_, change)| change))).await;
    for ((wake, _), result) in changes.into_iter().zip(results) {
        match result.map(|stored| stored.map(|row| row.status())) {
            Ok(Some(Status::Delivered)) => cx.metrics.count("Delivered", 1),
            Ok(Some(Status::Failed)) => cx.metrics.count("Failed", 1),
            Ok(Some(Status::Pending) | None) => {}
            Err(error) => failed.push((wake, error)),
        }
    }
    failed
}
