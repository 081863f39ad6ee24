//! Putting messages back on a queue that has lost them.

use surehook_core::deliveries::delivery::Delivery;

use crate::services::Services;

/// Sends a message for each of `rows` that expects one. The local queue needs that after a restart.
pub async fn rows(cx: &Services, rows: &[Delivery]) {
    cx.queues.wake(&Vec::from_iter(rows.iter().map(|row| (row, 0))), cx.now()).await;
}
