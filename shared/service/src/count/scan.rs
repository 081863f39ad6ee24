//! Reads one hour of an account, a stretch at a time, and adds what it finds to the hour's counts.

use surehook_core::counts::account_hour::AccountHour;
use surehook_core::counts::summary::{RowSummary, one_for_each};
use surehook_core::delivery::Delivery;
use surehook_core::delivery::step::Step;
use surehook_core::planted::is_bug_planted;
use surehook_core::value::ids::Uid;
use surehook_store::error::Result;
use surehook_store::repo;
use surehook_store::repo::row_summaries::LogStretch;
use surehook_store::table::item::Stored;

use crate::context::Context;
use crate::deliver::wake;
use crate::scheduler::sweep::Sweep;

/// Counts the next stretch of the hour's feed.
pub(super) async fn count_events(cx: &Context, hour: &mut AccountHour) -> Result<()> {
    let (events, reached) = repo::feed::count_stretch(&cx.table, hour).await?;
    hour.feed.events += events;
    hour.feed.after = reached;
    hour.feed.is_done = hour.feed.after.is_none();
    Ok(())
}

/// Adds the next stretch of `log` to the scan that is under way. In a `sweep`, it also rescues the rows that still wait
/// for their first message. If it cannot, it counts nothing and returns false.
pub(super) async fn count_rows(
    cx: &Context,
    hour: &mut AccountHour,
    log: &Uid,
    sweep: Option<&Sweep<'_>>,
) -> Result<bool> {
    let LogStretch { rows, removed, unreadable, reached } =
        repo::row_summaries::next_stretch(&cx.table, hour, log, hour.logs[log].scanned_to()).await?;
    cx.metrics.count("Faults", unreadable);
    if let Some(sweep) = sweep
        && !rescue(sweep, &rows).await
    {
        return Ok(false);
    }

    let mut summaries = summaries_of(cx, rows).await?;
    summaries.extend(removed);
    hour.logs.get_mut(log).expect("was read above").add_to_scan(one_for_each(summaries), unreadable, reached);
    Ok(true)
}

/// Sends another message for each of `rows` whose first seems lost, which also gives the row an entry in the due index.
/// Returns false if a write failed, or if time ran out.
async fn rescue(sweep: &Sweep<'_>, rows: &[Stored<Delivery>]) -> bool {
    let is_overdue = |row: &&Stored<Delivery>| row.awaits_first_message() && row.is_due_for_sweep(sweep.cx.now());
    let overdue = Vec::from_iter(rows.iter().filter(is_overdue).cloned());
    is_bug_planted("a count rescues no row") || wake::take_step(sweep, &overdue, Step::Sweep).await
}

/// Sums up `rows`, which are of one log.
async fn summaries_of(cx: &Context, rows: Vec<Stored<Delivery>>) -> Result<Vec<RowSummary>> {
    // A waiting row has failed if its subscription has been turned off or deleted, although that is stored only later.
    let waiting = Vec::from_iter(rows.iter().filter(|row| row.waiting().is_some()).take(1).map(|row| &**row));
    let subscription = repo::subscriptions::of_rows(&cx.table, &waiting).await?.pop();
    let may_be_sent = |row: &Delivery| {
        subscription.as_ref().is_some_and(|own| own.uid == row.id.subscription_uid && own.epoch <= row.epoch)
    };

    let mut summaries = Vec::new();
    for row in rows {
        let mut row = row.into_inner();
        let is_from_earlier_format =
            row.earlier_latencies.is_empty() && row.attempts_made() as usize > row.attempts.len();
        if is_from_earlier_format {
            row = repo::archives::with_all_attempts(&cx.table, row).await?;
        }
        let summary = RowSummary::of(&row);
        summaries.push(if may_be_sent(&row) { summary } else { summary.failed_if_waiting() });
    }
    Ok(summaries)
}
