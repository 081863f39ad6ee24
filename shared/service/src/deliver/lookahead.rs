//! Sends the messages of long retries shortly before they are due. [`surehook_core::delivery::lookahead`] explains how.

use async_recursion::async_recursion as boxed;
use surehook_core::delivery::lookahead::{Horizon, NEAR, REACH};
use surehook_core::planted::is_bug_planted;
use surehook_core::value::time::Time;
use surehook_store::error::Result;
use surehook_store::repo;
use surehook_store::table::shard::Shard;

use crate::cache::{Cache, NO_EXPIRY};
use crate::context::Context;
use crate::scheduler::sweep::Sweep;

/// How far this instance knows each shard's horizon to have got. A horizon only moves forward.
struct KnownHorizons(Cache<u8, Time>);

impl Default for KnownHorizons {
    fn default() -> Self {
        Self(Cache::new(Shard::delivery_shards().count(), NO_EXPIRY))
    }
}

/// Moves the horizon of `shard` forward if an entry beyond it is near, and sends the messages of the rows that it passes.
/// `latest_near` is the time of the latest near entry that may wait for that.
pub(crate) async fn look_ahead(sweep: &Sweep<'_>, shard: u8, latest_near: Time) -> Result<()> {
    let cx = sweep.cx;
    let known = &cx.caches.of::<KnownHorizons>().0;
    if known.get(&shard, cx.now()).is_some_and(|horizon| latest_near <= horizon) {
        return Ok(());
    }

    let mut horizon = repo::horizons::get(&cx.table, shard).await?;
    let until = cx.now() + REACH;
    loop {
        // An entry that has fallen due is rescued instead.
        let from = horizon.as_ref().map_or(Time::MIN, |horizon| horizon.at).max(cx.now());
        known.insert(shard, from, cx.now());
        if latest_near <= from {
            return Ok(());
        }
        let entries = repo::horizons::entries_ahead(&cx.table, shard, from, until).await?;
        let moved = Horizon { shard, at: entries.complete_to };
        let rows = entries.rows(&cx.table).await?;
        let passed = Vec::from_iter(rows.iter().filter_map(|row| row.passed_by_horizon(from, moved.at)));
        if passed.is_empty() && moved.at == until {
            return Ok(());
        }

        // Of two sweeps that overlap, only the one that moves the horizon sends the messages.
        horizon = match &horizon {
            Some(old) => cx.table.replace(old, &moved).await?,
            None => cx.table.insert(&moved).await?,
        };
        if horizon.is_none() && !is_bug_planted("a sweep sends messages for a horizon that another has moved") {
            return Ok(());
        }
        cx.queues.wake(&Vec::from_iter(passed.iter().map(|row| (row, 0))), cx.now()).await;
        sweep.update_report(|report| report.woken += passed.len() as u64);
        if horizon.is_none() || sweep.deadline.has_passed() {
            return Ok(());
        }
    }
}

/// Returns when a sweep must next move a horizon, if that is no later than `until`. A scheduler on a moved clock skips
/// the sweeps that have no work.
#[boxed]
pub async fn next_move(cx: &Context, shard: u8, until: Time) -> Result<Option<Time>> {
    let horizon = repo::horizons::get(&cx.table, shard).await?;
    let mut from = horizon.map_or(Time::MIN, |horizon| horizon.at).max(cx.now());
    while from < until + NEAR {
        let entries = repo::horizons::entries_ahead(&cx.table, shard, from, until + NEAR).await?;
        if let Some(first_at) = entries.first_at {
            // A message's delay is in whole seconds. From a whole second, it ends when the retry is due, and not just after.
            return Ok(Some(Time::from_millis((first_at - NEAR).millis().next_multiple_of(1000))));
        }
        from = entries.complete_to;
    }
    Ok(None)
}
