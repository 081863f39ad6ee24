//! The sweeper's count of the hours that have fallen due.
//!
//! Hours take turns, and a turn reads a few stretches. So a busy account's hour, which can take many sweeps, holds up no
//! other. The hours that fell due last come first, so that the history after an upgrade delays no rescue.

use futures::StreamExt;
use surehook_core::counts::account_hour::AccountHour;
use surehook_store::error::Result;
use surehook_store::repo;
use surehook_store::repo::count_sums::CountedHour;
use surehook_store::repo::due_index::DueItem;
use surehook_store::table::shard::Shard;

use crate::count::scan;
use crate::deliver;
use crate::scheduler::sweep::Sweep;

const TURNS_AT_ONCE: usize = 16;
const STRETCHES_PER_TURN: usize = 8;
/// No further hours are listed while this many are unfinished, so that those get finished.
const MAX_UNFINISHED: usize = 100;

/// How a turn ended.
#[derive(PartialEq)]
enum TurnEnd {
    /// The hour is counted.
    Done,
    /// The hour needs another turn.
    More,
    /// Something failed. The next sweep goes on from here.
    Stuck,
}

/// Counts the hours that are due, until all are done or the sweep's deadline has passed.
pub(crate) async fn count_due(sweep: &Sweep<'_>) {
    let table = &sweep.cx.table;
    let mut due = repo::due_index::list(table, Shard::Hours, sweep.cx.now()).newest_first();
    let mut has_more_due = true;
    let mut unfinished = Vec::new();
    while has_more_due || !unfinished.is_empty() {
        if has_more_due && unfinished.len() < MAX_UNFINISHED {
            let page = sweep.ok_or_log(due.page().await).flatten();
            has_more_due = page.is_some();
            let items = page.into_iter().flatten().filter_map(|item| sweep.ok_or_log(item));
            unfinished.extend(start_counts(sweep, items.collect()).await);
        }

        let turns = Vec::from_iter(unfinished.drain(..).enumerate().map(|(index, hour)| take_turn(sweep, hour, index)));
        let ended: Vec<_> = futures::stream::iter(turns).buffer_unordered(TURNS_AT_ONCE).collect().await;

        let is_late = sweep.deadline.has_passed();
        let mut to_save = Vec::new();
        for (hour, end) in ended {
            if end == TurnEnd::More && !is_late {
                unfinished.push(hour);
            } else if hour.counted != hour.read.record() {
                to_save.push(hour);
            }
        }
        sweep.ok_or_log(repo::count_sums::save(table, &to_save).await);
        if is_late {
            return;
        }
    }
}

/// Starts the count of each hour among `items`, and checks the markers among them.
async fn start_counts(sweep: &Sweep<'_>, items: Vec<DueItem>) -> Vec<CountedHour> {
    let now = sweep.cx.now();
    let mut hours = Vec::new();
    let mut markers = Vec::new();
    for item in items {
        // The due index can be stale, so the item itself must say that it is due.
        match item {
            DueItem::Hour(read) => {
                let mut counted = read.record();
                if counted.due_at.is_some_and(|at| at <= now) {
                    counted.start_count(now);
                    hours.push(CountedHour { read, counted });
                }
            }
            DueItem::Marker(marker) if marker.due_at() <= now => markers.push(deliver::marker::check(sweep, marker)),
            _ => {}
        }
    }
    sweep.run_chores(markers).await;
    hours
}

/// Reads a few more stretches of `hour`, which has the place `index` in this round of turns.
async fn take_turn(sweep: &Sweep<'_>, mut hour: CountedHour, index: usize) -> (CountedHour, TurnEnd) {
    for stretch in 0..STRETCHES_PER_TURN {
        // The first few hours get a stretch even past the deadline, so that every sweep makes progress.
        let must_go_on = stretch == 0 && index < TURNS_AT_ONCE;
        if sweep.deadline.has_passed() && !must_go_on {
            break;
        }
        match sweep.ok_or_log(count_next_stretch(sweep, &mut hour.counted).await).unwrap_or(TurnEnd::Stuck) {
            TurnEnd::More => {}
            end => return (hour, end),
        }
    }
    (hour, TurnEnd::More)
}

/// Counts the next stretch of the feed, or else of a log, and finishes the count if that was the last.
async fn count_next_stretch(sweep: &Sweep<'_>, hour: &mut AccountHour) -> Result<TurnEnd> {
    let next_log =
        |hour: &AccountHour| hour.logs.iter().find(|(_, log)| log.is_being_scanned()).map(|(uid, _)| uid.clone());
    if !hour.feed.is_done {
        scan::count_events(sweep.cx, hour).await?;
    } else if let Some(log) = next_log(hour)
        && !scan::count_rows(sweep.cx, hour, &log, Some(sweep)).await?
    {
        return Ok(TurnEnd::Stuck);
    }

    if !hour.feed.is_done || next_log(hour).is_some() {
        return Ok(TurnEnd::More);
    }
    hour.finish_count(sweep.cx.now());
    Ok(TurnEnd::Done)
}
