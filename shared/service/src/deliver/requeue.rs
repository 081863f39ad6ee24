//! Putting messages back on a queue that has lost them.

use async_recursion::async_recursion as boxed;
use surehook_core::delivery::Delivery;

use crate::context::Context;

/// Sends a message for each of `rows` that expects one. The local queue needs that after a restart.
#[boxed]
pub async fn rows(cx: &Context, rows: &[Delivery]) {
    let hops = 0;
    let to_wake = Vec::from_iter(rows.iter().map(|row| (row, hops)));
    cx.queues.wake(&to_wake, cx.now()).await;
}
