//! What a recovery does unlike other bulk replays. Of the events in the feed, it takes those that are missing.
//! It finds the waiting retries by the log, as a count does.

use std::sync::atomic::Ordering;

use surehook_core::delivery::step::Step;
use surehook_core::event::history::{EventResult, History};
use surehook_core::job::receipt::ReceiptEntry;
use surehook_core::job::replay::Replay;
use surehook_core::job::selection::Selection;
use surehook_core::value::ids::Seq;
use surehook_store::error::Result;
use surehook_store::repo;
use surehook_store::repo::lists::RangeRead;
use surehook_store::table::item::Stored;

use crate::deliver::commit::{Committer, RowChange};
use crate::log::ROWS_AT_ONCE;
use crate::missing;
use crate::missing::trace::FirstRow;
use crate::replay::choose::{ReplayTarget, Wanted};
use crate::replay::job::PAGE;
use crate::scheduler::worker::Worker;

/// One slice, of the rows after `after`.
pub(crate) async fn bring_retries_forward(
    worker: &Worker,
    replay: &mut Replay,
    after: &Seq,
    to: &ReplayTarget,
) -> Result<()> {
    let Selection::Range { until, .. } = replay.selection else { unreachable!("a recovery is of a range") };
    let (cx, ReplayTarget { subscription, policy, .. }) = (&worker.cx, to);
    let range = RangeRead { since: after.time(), until, descending: false, most: ROWS_AT_ONCE };
    let mut rows = repo::lists::rows(&cx.table, subscription, Some(after), range).await?;
    let mut reached = rows.get(ROWS_AT_ONCE - 1).map(|row| row.id.seq.clone());
    rows.retain(|row| row.request.as_ref() != Some(&replay.id));
    rows.retain(|row| row.waits_for_retry(subscription, policy, cx.now()));
    if rows.len() > PAGE as usize {
        rows.truncate(PAGE as usize);
        reached = rows.last().map(|row| row.id.seq.clone());
    }
    let ids = Vec::from_iter(rows.iter().map(|row| row.id.clone()));
    let stored: Vec<Stored<_>> = repo::deliveries::get_all(&cx.table, &replay.tenant, &ids).await?;
    let changes = stored.iter().filter_map(|row| RowChange::of(cx, row, Step::RetryNow { policy }));
    let committed = Committer::new(cx, std::slice::from_ref(subscription)).commit(changes.collect()).await;
    committed.into_iter().try_for_each(|committed| committed.map(drop))?;
    if let Some(receipt) = replay.next_receipt(rows.iter().map(ReceiptEntry::of_row).collect()) {
        repo::receipts::save(&cx.table, &receipt).await?;
    }
    replay.retried += rows.len() as u64;
    (replay.retries_after, replay.room) = (reached, None);
    worker.replayed.fetch_add(1, Ordering::Relaxed);
    Ok(())
}

pub(crate) async fn wanted_for(
    worker: &Worker,
    replay: &Replay,
    history: &History,
    to: &ReplayTarget,
) -> Result<Wanted> {
    let ReplayTarget { subscription, policy, .. } = to;
    let traces = missing::trace::read_all(&worker.cx, history, FirstRow::NotRead, subscription, policy).await?;
    let result = if traces.is_empty() { EventResult::Missed } else { EventResult::Failed };
    if !replay.selection.includes(result) || !subscription.lacks(&history.event, &traces, policy, worker.cx.now()) {
        return Ok(Wanted::Nothing);
    }
    Ok(traces
        .iter()
        .filter_map(|trace| trace.in_flight_until(worker.cx.now()))
        .max()
        .map_or(Wanted::NewRow, Wanted::ToWait))
}
