//! Counts how much room a bulk replay has under `maxWaiting`, a page of the log at a time.

use surehook_core::account::policy::Policy;
use surehook_core::job::room::Room;
use surehook_core::subscription::Subscription;
use surehook_store::error::Result;
use surehook_store::repo;

use crate::scheduler::worker::Worker;

/// Goes on from `so_far`, if that is a count under way. `most` is `maxWaiting`.
pub(crate) async fn count(
    worker: &Worker,
    so_far: Option<Room>,
    subscription: &Subscription,
    policy: &Policy,
    most: u64,
) -> Result<Room> {
    let (table, now) = (&worker.cx.table, worker.cx.now());
    let (before, mut waiting) = match so_far {
        Some(Room::Counting { before, waiting }) => (Some(before), waiting),
        Some(Room::Left { .. }) | None => (None, 0),
    };
    let tally = repo::tallies::get(table, subscription, policy, now).await?;
    let (known, unknown) = tally.known_waiting(before.as_ref(), now);
    waiting += known;
    if let Some(span) = unknown.filter(|_| waiting < most) {
        let (read, rows) = repo::deliveries::log_page(table, subscription, span).await?;
        waiting += rows.iter().filter(|row| row.waiting().is_some() && row.epoch == subscription.epoch).count() as u64;
        match tally.known_waiting(Some(&read.from), now) {
            (_, Some(_)) if waiting < most => return Ok(Room::Counting { before: read.from, waiting }),
            (known, _) => waiting += known,
        }
    }
    Ok(Room::Left { count: most.saturating_sub(waiting), counted_at: now })
}
