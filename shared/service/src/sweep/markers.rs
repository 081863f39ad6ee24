//! Rescues the rows that a marker stands for, if they are still waiting, and then removes it.

use std::collections::VecDeque;

use futures::StreamExt;
use futures::future::join_all;
use futures::stream::FuturesUnordered;
use surehook_core::delivery::Delivery;
use surehook_core::ids::Uid;
use surehook_core::marker::Marker;
use surehook_store::table::{Chore, Shard, Stored, Walk};

use super::run::Sweep;

const TURNS_AT_ONCE: usize = 16;
/// No further markers are listed while this many accounts stand in line. So those that were begun get finished.
const LINE: usize = 100;

/// A marker whose logs are being read, one after another.
struct Check<'a> {
    marker: Stored<Marker>,
    /// The first is the one under way.
    left: VecDeque<Uid>,
    /// Those of its shards that may have more.
    walks: Vec<Walk<'a, Delivery>>,
    /// Whether one of its rows has not been seen to, so that it must stay on the marker.
    has_gap: bool,
    done: Vec<Uid>,
}

/// An account's, the earliest first.
type Checks<'a> = VecDeque<Check<'a>>;

impl<'a> Sweep<'a> {
    /// Accounts stand in a line. A turn is a page of each shard of one log.
    pub(super) async fn check_markers(&self) {
        // Apart, since the turns that are under way stand still while it lists.
        let lister = self.services.table.apart();
        let (mut due, mut has_more) = (lister.due(Shard::Markers, self.services.now()), true);
        let (mut line, mut turns, mut has_time) = (VecDeque::new(), FuturesUnordered::new(), true);
        while !turns.is_empty() || (has_time && (has_more || !line.is_empty())) {
            if has_time && has_more && line.len() < LINE {
                let page = self.checked(due.page().await).flatten();
                has_more = page.is_some();
                page.into_iter().flatten().for_each(|chore| self.line_up(self.checked(chore), &mut line));
            }
            let starting = if has_time { line.len().min(TURNS_AT_ONCE - turns.len()) } else { 0 };
            turns.extend(line.drain(..starting).map(|checks| self.take_turn(checks)));
            line.extend(turns.next().await.filter(|checks| !checks.is_empty()));
            has_time = !self.deadline.has_passed();
        }
        join_all(line.iter().filter_map(VecDeque::front).map(|check| self.unmark(check)).collect::<Vec<_>>()).await;
    }

    fn line_up(&self, chore: Option<Chore>, line: &mut VecDeque<Checks<'a>>) {
        let Some(Chore::Marker(marker)) = chore else { return };
        let left = marker.logs.iter().cloned().collect();
        let check = Check { marker, left, walks: Vec::new(), has_gap: false, done: Vec::new() };
        match line.iter_mut().find(|checks| checks[0].marker.tenant == check.marker.tenant) {
            // The index was stale.
            _ if self.services.now() < check.marker.due_at() => {}
            Some(checks) => checks.push_back(check),
            None => line.push_back([check].into()),
        }
    }

    async fn unmark(&self, Check { marker, done, .. }: &Check<'a>) {
        if !done.is_empty() || marker.logs.is_empty() {
            self.checked(self.services.table.unmark(marker, done).await);
        }
    }

    async fn take_turn(&self, mut checks: Checks<'a>) -> Checks<'a> {
        let check = checks.front_mut().expect("is not empty");
        if let Some(log) = check.left.front() {
            if check.walks.is_empty() {
                (check.walks, check.has_gap) = (self.services.table.marked_rows(&check.marker, log), false);
            }
            let reading = std::mem::take(&mut check.walks).into_iter().map(|walk| self.rescue_page(walk));
            for (rest, is_whole) in join_all(reading.collect::<Vec<_>>()).await {
                check.walks.extend(rest);
                check.has_gap |= !is_whole;
            }
            if check.walks.is_empty() {
                check.done.extend(check.left.pop_front().filter(|_| !check.has_gap));
            }
        }
        if let Some(check) = checks.pop_front_if(|check| check.left.is_empty()) {
            self.unmark(&check).await;
        }
        checks
    }

    /// Gives the walk back if it has more, and tells whether each row of the page is now in the due index.
    async fn rescue_page(&self, mut walk: Walk<'a, Delivery>) -> (Option<Walk<'a, Delivery>>, bool) {
        let Some(page) = self.checked(walk.page_of_results().await) else { return (None, false) };
        let (table, now, count) = (&self.services.table, self.services.now(), page.len());
        let rows = page.into_iter().filter_map(|row| self.checked(row));
        // One that was written late is not due yet.
        let (due, early): (Vec<_>, Vec<_>) = rows.partition(|row| row.swept(now).is_some());
        let indexed = self.each(early.iter().map(|row| table.replace(row, row)).collect()).await;
        let is_whole = (due.len() + indexed.len() == count) & self.wake(due).await;
        (walk.has_more().then_some(walk), is_whole)
    }
}
