//! Counting events, deliveries and attempts. [`surehook_core::counts`] explains how.
//!
//! 1. `booking` stores an account's hour before the first event or row of that hour is written.
//! 2. `sweep` finds the hours that are due, has `scan` read them, and stores their counts.
//! 3. `deletion` counts what a deleted subscription or account leaves, before that is erased.
//! 4. `history` books the hours that an earlier version has left in the logs.
//! 5. [`read`] answers users' questions from the stored counts, and [`task`] does so for Svix's API.

pub(crate) mod booking;
pub(crate) mod deletion;
pub(crate) mod history;
pub mod read;
mod scan;
pub(crate) mod sweep;
pub mod task;

use surehook_store::error::Result;
use surehook_store::table::gate::has_reached_format;

use crate::context::Context;

/// The first format whose sweeper counts hours.
const FORMAT_WITH_COUNTS: u64 = 4;

/// Whether hours are booked and counted, which they are once the upgrade gate has risen. Until then each call reads the
/// gate, so that nothing goes unbooked after the migration has looked for it.
async fn is_on(cx: &Context) -> Result<bool> {
    has_reached_format(&cx.table, FORMAT_WITH_COUNTS).await
}
