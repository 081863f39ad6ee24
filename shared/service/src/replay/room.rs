//! Counts a bulk replay's *room*: how many rows it may add before the subscription's `maxWaiting` is reached.

use surehook_core::account::policy::Policy;
use surehook_core::job::room::Room;
use surehook_core::subscription::Subscription;
use surehook_store::error::Result;
use surehook_store::repo;

use crate::scheduler::worker::Worker;

/// Counts the subscription's waiting rows, from the newest back, and returns the room that they leave.
///
/// The trim's tally has the counts for most of the log. Of the rest, one call reads at most a page. If more must be
/// read, the result is `Room::Counting`, and a later call that gets this as `so_far` goes on from there.
pub(crate) async fn count(
    worker: &Worker,
    so_far: Option<Room>,
    subscription: &Subscription,
    policy: &Policy,
    max_waiting: u64,
) -> Result<Room> {
    let table = &worker.cx.table;
    let now = worker.cx.now();
    let (before, mut waiting) = match so_far {
        Some(Room::Counting { before, waiting }) => (Some(before), waiting),
        Some(Room::Left { .. }) | None => (None, 0),
    };

    let tally = repo::tallies::get(table, subscription, policy, now).await?;
    let (tallied, span_to_read) = tally.known_waiting(before.as_ref(), now);
    waiting += tallied;

    if waiting < max_waiting
        && let Some(span) = span_to_read
    {
        let (span_read, rows) = repo::deliveries::log_page(table, subscription, span).await?;
        // A waiting row of an earlier epoch counts as closed.
        waiting += rows.iter().filter(|row| row.waiting().is_some() && row.epoch == subscription.epoch).count() as u64;

        let (tallied, span_to_read) = tally.known_waiting(Some(&span_read.from), now);
        if waiting < max_waiting && span_to_read.is_some() {
            return Ok(Room::Counting { before: span_read.from, waiting });
        }
        waiting += tallied;
    }
    Ok(Room::Left { count: max_waiting.saturating_sub(waiting), counted_at: now })
}
