//! Rescues the rows that a marker stands for, if they are still waiting, and then removes it.

use std::collections::VecDeque;

use futures::StreamExt;
use futures::future::join_all;
use futures::stream::FuturesUnordered;
use surehook_core::delivery::Delivery;
use surehook_core::delivery::marker::Marker;
use surehook_core::delivery::step::Step;
use surehook_core::round_robin::RoundRobin;
use surehook_core::value::ids::{Tenant, Uid};
use surehook_store::repo;
use surehook_store::repo::due_index::Chore;
use surehook_store::table::item::Stored;
use surehook_store::table::query::RangeQuery;
use surehook_store::table::shard::Shard;

use crate::deliver::wake;
use crate::scheduler::sweep::Sweep;

const TURNS_AT_ONCE: usize = 16;
/// No further markers are listed while this many accounts stand in line. So those that were begun get finished.
const LINE: usize = 100;

/// A marker whose logs are being read, one after another.
struct Check<'a> {
    marker: Stored<Marker>,
    /// The first is the one under way.
    left: VecDeque<Uid>,
    /// Those of its shards that may have more.
    queries: Vec<RangeQuery<'a, Delivery>>,
    /// Whether one of its rows has not been seen to, so that it must stay on the marker.
    has_gap: bool,
    done: Vec<Uid>,
}

/// Each tenant's checks, the earliest first.
type MarkerLine<'a> = RoundRobin<Tenant, VecDeque<Check<'a>>>;

/// Accounts stand in a line. A turn is a page of each shard of one log.
pub(crate) async fn check_all<'a>(sweep: &Sweep<'a>) {
    // Apart, since the turns that are under way stand still while it lists.
    let lister = sweep.cx.table.with_own_pool();
    let mut due = repo::due_index::list(&lister, Shard::Markers, sweep.cx.now());
    let mut line = MarkerLine::default();
    let mut turns = FuturesUnordered::new();
    let mut has_more = true;
    let mut has_time = true;
    while !turns.is_empty() || (has_time && (has_more || line.waiting().len() > 0)) {
        if has_time && has_more && line.waiting().len() < LINE {
            let page = sweep.checked(due.page().await).flatten();
            has_more = page.is_some();
            page.into_iter().flatten().for_each(|chore| line_up(sweep, sweep.checked(chore), &mut line));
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
                unfinished.into_iter().for_each(|check| checks.push_front(check));
                !checks.is_empty()
            });
        }
        has_time = !sweep.deadline.has_passed();
    }
    join_all(line.waiting().filter_map(VecDeque::front).map(|check| unmark(sweep, check)).collect::<Vec<_>>()).await;
}

fn line_up<'a>(sweep: &Sweep<'a>, chore: Option<Chore>, line: &mut MarkerLine<'a>) {
    let Some(Chore::Marker(marker)) = chore else { return };
    // The index can be stale.
    if marker.due_at() <= sweep.cx.now() {
        let left = marker.logs.iter().cloned().collect();
        let checks = line.join_last(marker.tenant.clone());
        checks.push_back(Check { marker, left, queries: Vec::new(), has_gap: false, done: Vec::new() });
    }
}

async fn unmark<'a>(sweep: &Sweep<'a>, Check { marker, done, .. }: &Check<'a>) {
    if !done.is_empty() || marker.logs.is_empty() {
        sweep.checked(repo::markers::remove_logs(&sweep.cx.table, marker, done).await);
    }
}

/// Gives the check back unless it is finished.
async fn take_turn<'a>(sweep: &Sweep<'a>, mut check: Check<'a>) -> Option<Check<'a>> {
    if let Some(log) = check.left.front() {
        if check.queries.is_empty() {
            (check.queries, check.has_gap) = (repo::markers::rows(&sweep.cx.table, &check.marker, log), false);
        }
        let reading = std::mem::take(&mut check.queries).into_iter().map(|query| rescue_page(sweep, query));
        for (rest, is_whole) in join_all(reading.collect::<Vec<_>>()).await {
            check.queries.extend(rest);
            check.has_gap |= !is_whole;
        }
        if check.queries.is_empty() {
            check.done.extend(check.left.pop_front().filter(|_| !check.has_gap));
        }
    }
    if check.left.is_empty() {
        unmark(sweep, &check).await;
        return None;
    }
    Some(check)
}

/// Gives the walk back if it has more, and tells whether each row of the page is now in the due index.
async fn rescue_page<'a>(
    sweep: &Sweep<'a>,
    mut query: RangeQuery<'a, Delivery>,
) -> (Option<RangeQuery<'a, Delivery>>, bool) {
    let Some(page) = sweep.checked(query.page_of_results().await) else { return (None, false) };
    let count = page.len();
    let rows = page.into_iter().filter_map(|row| sweep.checked(row));
    // A row that was written late is not due yet.
    let (due, early): (Vec<_>, Vec<_>) = rows.partition(|row| row.is_due_for_sweep(sweep.cx.now()));
    let are_all_read = due.len() + early.len() == count;
    let are_indexed = wake::rows(sweep, &early, Step::Index).await;
    let are_rescued = wake::rows(sweep, &due, Step::Sweep).await;
    let is_whole = are_all_read && are_indexed && are_rescued;
    (query.has_more().then_some(query), is_whole)
}
