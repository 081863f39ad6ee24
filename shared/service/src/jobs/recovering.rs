//! What a recovery does unlike other bulk replays. Of the events in the feed, it takes those that are missing.
//! It finds the waiting retries by the log, as a count does.

use std::sync::atomic::Ordering;

use surehook_core::deliveries::history::{EventResult, History};
use surehook_core::deliveries::step::Step;
use surehook_core::jobs::receipt::Sent;
use surehook_core::jobs::replay::{Replay, Selection};
use surehook_core::values::ids::Seq;
use surehook_store::error::Result;
use surehook_store::table::item::Stored;
use surehook_store::table::lists::Stretch;

use crate::deliver::commit::{Committer, RowChange};
use crate::jobs::replaying::{PAGE, ReplayTarget, Wanted};
use crate::jobs::worker::Worker;
use crate::missing::traces::FirstRow;
use crate::reading::log::ROWS_AT_ONCE;

/// One slice, of the rows after `after`.
pub(crate) async fn bring_retries_forward(
    worker: &Worker,
    replay: &mut Replay,
    after: &Seq,
    to: &ReplayTarget,
) -> Result<()> {
    let Selection::Range { until, .. } = replay.selection else { unreachable!("a recovery is of a range") };
    let (services, ReplayTarget { subscription, policy, .. }) = (&worker.services, to);
    let stretch = Stretch { since: after.time(), until, descending: false, most: ROWS_AT_ONCE };
    let mut rows = surehook_store::table::lists::rows(&services.table, subscription, Some(after), stretch).await?;
    let mut reached = rows.get(ROWS_AT_ONCE - 1).map(|row| row.id.seq.clone());
    rows.retain(|row| row.request.as_ref() != Some(&replay.id));
    rows.retain(|row| row.waits_for_retry(subscription, policy, services.now()));
    if rows.len() > PAGE as usize {
        rows.truncate(PAGE as usize);
        reached = rows.last().map(|row| row.id.seq.clone());
    }
    let ids = Vec::from_iter(rows.iter().map(|row| row.id.clone()));
    let stored: Vec<Stored<_>> =
        surehook_store::table::deliveries::get_all(&services.table, &replay.tenant, &ids).await?;
    let changes = stored.iter().filter_map(|row| RowChange::of(&services, row, Step::RetryNow { policy }));
    let committed = Committer::new(services, std::slice::from_ref(subscription)).commit(changes.collect()).await;
    committed.into_iter().try_for_each(|committed| committed.map(drop))?;
    if let Some(receipt) = replay.next_receipt(rows.iter().map(Sent::of_row).collect()) {
        surehook_store::table::receipts::save(&services.table, &receipt).await?;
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
    let traces =
        crate::missing::traces::read_all(&worker.services, history, FirstRow::NotRead, subscription, policy).await?;
    let result = if traces.is_empty() { EventResult::Missed } else { EventResult::Failed };
    if !replay.selection.includes(result) || !subscription.lacks(&history.event, &traces, policy, worker.services.now())
    {
        return Ok(Wanted::Nothing);
    }
    Ok(traces
        .iter()
        .filter_map(|trace| trace.in_flight_until(worker.services.now()))
        .max()
        .map_or(Wanted::NewRow, Wanted::ToWait))
}
