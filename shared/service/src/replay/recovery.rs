//! What a *recovery* does differently from other bulk replays.
//!
//! A recovery makes two passes over a subscription's gap, the stretch of time in which events may be missing. The first
//! reads the feed, and resends the missing events. The second reads the log, and makes the waiting retries due now.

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

use crate::deliver::commit::{Committer, RowChange};
use crate::log::ROWS_PER_READ;
use crate::missing;
use crate::missing::trace::FirstRow;
use crate::replay::choose::{ReplayAction, ReplayScope};
use crate::replay::job::EVENTS_PER_SLICE;
use crate::scheduler::worker::Worker;

/// Decides about an event in the first pass. The event gets a new row if the subscription is missing it.
pub(crate) async fn action_for(
    worker: &Worker,
    replay: &Replay,
    history: &History,
    scope: &ReplayScope,
) -> Result<ReplayAction> {
    let cx = &worker.cx;
    let ReplayScope { subscription, policy, .. } = scope;
    // A trace says how one delivery stands, whether or not its row is still stored.
    let traces = missing::trace::read_all(cx, history, FirstRow::NotRead, subscription, policy).await?;
    let result_if_missing = if traces.is_empty() { EventResult::Missed } else { EventResult::Failed };
    if !replay.selection.includes(result_if_missing)
        || !subscription.is_missing(&history.event, &traces, policy, cx.now())
    {
        return Ok(ReplayAction::Skip);
    }

    let in_flight_until = traces.iter().filter_map(|trace| trace.in_flight_until(cx.now())).max();
    Ok(in_flight_until.map_or(ReplayAction::AddRow, ReplayAction::WaitUntil))
}

/// Does one slice of the second pass: reads the log past the seq `after`, and makes the waiting retries there due now.
pub(crate) async fn bring_retries_forward(
    worker: &Worker,
    replay: &mut Replay,
    after: &Seq,
    scope: &ReplayScope,
) -> Result<()> {
    let cx = &worker.cx;
    let ReplayScope { subscription, policy, .. } = scope;
    let Selection::Range { until, .. } = replay.selection else { unreachable!("a recovery is of a range") };

    let range = RangeRead { since: after.time(), until, descending: false, limit: ROWS_PER_READ };
    let mut rows = repo::lists::rows(&cx.table, subscription, Some(after), range).await?;
    // Only a full page can have another after it.
    let mut next_cursor = rows.get(ROWS_PER_READ - 1).map(|row| row.id.seq.clone());
    // The rows that this recovery has added keep their own schedule.
    rows.retain(|row| row.resend_request.as_ref() != Some(&replay.id));
    rows.retain(|row| row.waits_for_retry(subscription, policy, cx.now()));
    if rows.len() > EVENTS_PER_SLICE as usize {
        rows.truncate(EVENTS_PER_SLICE as usize);
        next_cursor = rows.last().map(|row| row.id.seq.clone());
    }

    let ids = Vec::from_iter(rows.iter().map(|row| row.id.clone()));
    let stored = repo::deliveries::get_all(&cx.table, &replay.tenant, &ids).await?;
    let changes = stored.iter().filter_map(|row| RowChange::for_step(cx, row, Step::RetryNow { policy }));
    let committed = Committer::new(cx, std::slice::from_ref(subscription)).commit(changes.collect()).await;
    committed.into_iter().try_for_each(|committed| committed.map(drop))?;

    if let Some(receipt) = replay.next_receipt(rows.iter().map(ReceiptEntry::of_row).collect()) {
        repo::receipts::save(&cx.table, &receipt).await?;
    }
    replay.retried += rows.len() as u64;
    replay.recovery_log_cursor = next_cursor;
    replay.room = None;
    worker.replay_slices.fetch_add(1, Ordering::Relaxed);
    Ok(())
}
