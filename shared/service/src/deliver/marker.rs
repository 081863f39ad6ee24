//! The sweeper's check of the markers that have fallen due.
//!
//! A *marker* stands for a minute of a busy account's new rows, which have no entries of their own in the due index.
//! The check reads that minute of each log that the marker names, rescues the rows that still wait, and then removes
//! the marker.

use std::collections::VecDeque;

use futures::StreamExt;
use futures::future::join_all;
use futures::stream::FuturesUnordered;
use surehook_core::delivery::Delivery;
use surehook_core::delivery::marker::Marker;
use surehook_core::delivery::step::Step;
use surehook_core::planted::is_bug_planted;
use surehook_core::round_robin::RoundRobin;
use surehook_core::value::ids::{Tenant, Uid};
use surehook_store::repo;
use surehook_store::repo::due_index::DueItem;
use surehook_store::table::item::Stored;
use surehook_store::table::query::RangeQuery;
use surehook_store::table::shard::Shard;

use crate::deliver::wake;
use crate::scheduler::sweep::Sweep;

const TURNS_AT_ONCE: usize = 16;
/// No further markers are listed while this many accounts stand in line, so that the checks that have begun get
/// finished.
const MAX_ACCOUNTS_IN_LINE: usize = 100;

/// The check of one marker, whose logs are read one after another.
struct MarkerCheck<'a> {
    marker: Stored<Marker>,
    /// The logs that are yet to be finished. The first is the current log.
    remaining_logs: VecDeque<Uid>,
    /// A query for each shard of the current log that may have more rows.
    queries: Vec<RangeQuery<'a, Delivery>>,
    /// Whether a row of the current log could not be read or rescued. The log must then stay on the marker.
    has_unhandled_row: bool,
    /// The logs whose rows were all handled, and that can be taken off the marker.
    finished_logs: Vec<Uid>,
}

/// The accounts that wait for a turn, each with its checks, the earliest marker first.
type MarkerLine<'a> = RoundRobin<Tenant, VecDeque<MarkerCheck<'a>>>;

/// Checks the markers that are due, until all are done or the sweep's deadline has passed.
///
/// Accounts take turns. A turn reads one page from each shard of one log.
pub(crate) async fn check_all<'a>(sweep: &Sweep<'a>) {
    // The turns are not polled while markers are being listed. Listing needs a pool of its own, or it could wait for
    // ever for the requests that the turns hold.
    let listing_table = sweep.cx.table.with_own_pool();
    let mut due = repo::due_index::list(&listing_table, Shard::Markers, sweep.cx.now());
    let mut line = MarkerLine::default();
    let mut turns = FuturesUnordered::new();
    let mut has_more_markers = true;
    let mut has_time = true;
    loop {
        let has_more_work = has_more_markers || line.waiting().len() > 0;
        let can_start_turn = has_time && has_more_work;
        if turns.is_empty() && !can_start_turn {
            break;
        }

        if has_time && has_more_markers && line.waiting().len() < MAX_ACCOUNTS_IN_LINE {
            let page = sweep.ok_or_log(due.page().await).flatten();
            has_more_markers = page.is_some();
            for chore in page.into_iter().flatten() {
                if let Some(DueItem::Marker(marker)) = sweep.ok_or_log(chore) {
                    join_line(sweep, marker, &mut line);
                }
            }
        }

        while has_time
            && turns.len() < TURNS_AT_ONCE
            && let Some((tenant, checks)) = line.start_turn()
        {
            let check = checks.pop_front().expect("is not empty");
            turns.push(async move { (tenant, take_turn(sweep, check).await) });
        }

        if let Some((tenant, unfinished)) = turns.next().await {
            line.end_turn(tenant, |checks| {
                if let Some(check) = unfinished {
                    checks.push_front(check);
                }
                !checks.is_empty()
            });
        }
        has_time = !sweep.deadline.has_passed();
    }

    // Save the progress of the checks that the deadline cut short.
    let saving = line.waiting().filter_map(VecDeque::front).map(|check| remove_finished_logs(sweep, check));
    join_all(saving.collect::<Vec<_>>()).await;
}

/// Adds a check of `marker` to its account's place in `line`.
fn join_line<'a>(sweep: &Sweep<'a>, marker: Stored<Marker>, line: &mut MarkerLine<'a>) {
    // The due index can be stale, so the marker itself must say that it is due.
    if marker.due_at() > sweep.cx.now() {
        return;
    }
    let checks = line.join_last(marker.tenant.clone());
    checks.push_back(MarkerCheck {
        remaining_logs: marker.logs.iter().cloned().collect(),
        marker,
        queries: Vec::new(),
        has_unhandled_row: false,
        finished_logs: Vec::new(),
    });
}

/// Rescues a page of rows from each shard of the check's current log. Returns the check, unless it is finished.
async fn take_turn<'a>(sweep: &Sweep<'a>, mut check: MarkerCheck<'a>) -> Option<MarkerCheck<'a>> {
    if let Some(log) = check.remaining_logs.front() {
        let is_new_log = check.queries.is_empty();
        if is_new_log {
            check.queries = repo::markers::rows(&sweep.cx.table, &check.marker, log);
            check.has_unhandled_row = false;
        }

        let rescuing = std::mem::take(&mut check.queries).into_iter().map(|query| rescue_page(sweep, query));
        for (unfinished_query, handled_all) in join_all(rescuing.collect::<Vec<_>>()).await {
            check.queries.extend(unfinished_query);
            check.has_unhandled_row |= !handled_all && !is_bug_planted("a marker is removed though a rescue failed");
        }

        let is_log_read = check.queries.is_empty();
        if is_log_read {
            let log = check.remaining_logs.pop_front();
            if !check.has_unhandled_row {
                check.finished_logs.extend(log);
            }
        }
    }

    if check.remaining_logs.is_empty() {
        remove_finished_logs(sweep, &check).await;
        return None;
    }
    Some(check)
}

/// Reads the next page of `query`, and gives each waiting row an entry in the due index, with a message if it is due.
/// Returns the query if it has more rows, and whether every row of the page was handled.
async fn rescue_page<'a>(
    sweep: &Sweep<'a>,
    mut query: RangeQuery<'a, Delivery>,
) -> (Option<RangeQuery<'a, Delivery>>, bool) {
    let Some(page) = sweep.ok_or_log(query.page_of_results().await) else { return (None, false) };
    let page_len = page.len();
    let readable_rows = page.into_iter().filter_map(|row| sweep.ok_or_log(row));
    // A row that was written late is not due yet.
    let (due, not_due): (Vec<_>, Vec<_>) = readable_rows.partition(|row| row.is_due_for_sweep(sweep.cx.now()));
    let read_all = due.len() + not_due.len() == page_len;

    let indexed_all = wake::take_step(sweep, &not_due, Step::Index).await;
    let rescued_all = wake::take_step(sweep, &due, Step::Sweep).await;
    (query.has_more().then_some(query), read_all && indexed_all && rescued_all)
}

/// Takes the check's finished logs off its marker. A marker that is left without logs is removed.
async fn remove_finished_logs<'a>(sweep: &Sweep<'a>, MarkerCheck { marker, finished_logs, .. }: &MarkerCheck<'a>) {
    if !finished_logs.is_empty() || marker.logs.is_empty() {
        sweep.ok_or_log(repo::markers::remove_logs(&sweep.cx.table, marker, finished_logs).await);
    }
}
