//! Lists that can be walked in both directions.

use std::time::Duration;

use surehook_core::value::time::{Time, seconds};
use surehook_store::repo::lists::RangeRead;

use crate::budget::ReadBudget;
use crate::failure::Result;

/// A page ends once it has looked at this many items, however few of them passed its filters.
const MAX_EXAMINED: usize = 1000;
/// The most items that one round looks at.
const ROUND: usize = 100;
/// Nearly every publish is stored within this long of the time that it is listed under.
const SETTLING: Duration = seconds(1);

/// The times that a list is limited to, both included.
#[derive(Debug, Clone, Copy)]
pub struct TimeRange {
    pub since: Time,
    pub until: Time,
}

impl TimeRange {
    pub(crate) fn holds(self, time: Time) -> bool {
        (self.since..=self.until).contains(&time)
    }

    pub(crate) fn range<K>(self, request: &PageRequest<K>, most: usize) -> RangeRead {
        RangeRead { since: self.since, until: self.until, descending: request.descending, most }
    }
}

/// Which page is wanted. `K` is a place in the list.
#[derive(Debug, Clone)]
pub struct PageRequest<K> {
    /// The page begins just past it, or else at that end of the list.
    pub past: Option<K>,
    pub descending: bool,
    pub limit: usize,
}

/// One page of a list. `C` is the list's kind of cursor.
pub struct Page<T, C> {
    pub items: Vec<T>,
    /// Where the list goes on, or `None` on the last page.
    pub next: Option<C>,
}

/// A page of a list that can be read in both directions. Its items are in the direction that was asked for.
pub type TwoWayPage<T, K> = Page<T, Continuation<K>>;

/// Where a list that can be read in both directions goes on.
pub enum Continuation<K> {
    PastLastItem,
    /// The page has read all that it may. The list has nothing from the page's last item to this place.
    Past(K),
}

impl<T, K> TwoWayPage<T, K> {
    /// Takes one more than `limit`, if there are that many.
    pub fn of(items: impl IntoIterator<Item = T>, limit: usize) -> Self {
        let mut items = items.into_iter();
        let page = items.by_ref().take(limit).collect();
        Self { items: page, next: items.next().map(|_| Continuation::PastLastItem) }
    }
}

impl<K: Ord> PageRequest<K> {
    pub(crate) fn is_ahead(&self, place: &K) -> bool {
        self.past.as_ref().is_none_or(|past| if self.descending { place < past } else { place > past })
    }

    /// Whether the walk comes to `place` no later than to `end`. Without an `end` it comes to every place.
    pub(crate) fn comes_by(&self, place: &K, end: Option<&K>) -> bool {
        end.is_none_or(|end| if self.descending { place >= end } else { place <= end })
    }

    /// Those of `all` that the walk has yet to come to, in its order.
    pub(crate) fn ahead_in<T>(&self, mut all: Vec<T>, place: impl Fn(&T) -> K) -> Vec<T> {
        all.retain(|item| self.is_ahead(&place(item)));
        all.sort_by_cached_key(&place);
        if self.descending {
            all.reverse();
        }
        all
    }

    /// The page of a list that is all in memory.
    pub fn page_of<T>(&self, all: Vec<T>, place: impl Fn(&T) -> K) -> TwoWayPage<T, K> {
        TwoWayPage::of(self.ahead_in(all, place), self.limit)
    }
}

impl<K: Clone> PageRequest<K> {
    /// [`fill`](Self::fill) for a list by time. A walk towards the newest could pass the place of a publish that is
    /// still under way, and never come back to it. So a page with recent items is read again once those are in.
    pub(crate) async fn fill_by_time<T, F: Future<Output = Result<Page<T, K>>>>(
        &self,
        budget: &ReadBudget,
        (window, now): (TimeRange, Time),
        time_of: impl Fn(&T) -> Time,
        read: impl Fn(TimeRange, Option<K>, usize) -> F,
    ) -> Result<TwoWayPage<T, K>> {
        let window = if self.descending { window } else { TimeRange { until: window.until.min(now), ..window } };
        let page = self.fill(budget, |past, size| read(window, past, size)).await?;
        if self.descending || page.items.iter().all(|item| time_of(item) + SETTLING <= now) {
            return Ok(page);
        }
        drop(page);
        tokio::time::sleep(SETTLING).await;
        self.fill(budget, |past, size| read(window, past, size)).await
    }

    /// Fills the page in rounds. `read` takes the place to go on from, and how many items to look at.
    pub(crate) async fn fill<T, F: Future<Output = Result<Page<T, K>>>>(
        &self,
        budget: &ReadBudget,
        read: impl Fn(Option<K>, usize) -> F,
    ) -> Result<TwoWayPage<T, K>> {
        let (mut items, mut past, mut examined) = (Vec::new(), self.past.clone(), 0);
        loop {
            let size = if examined == 0 { ROUND.min(self.limit + 1) } else { ROUND };
            let round = read(past, size).await?;
            items.extend(round.items);
            examined += size;
            let Some(reached) = round.next.filter(|_| items.len() <= self.limit) else {
                return Ok(TwoWayPage::of(items, self.limit));
            };
            if examined >= MAX_EXAMINED || budget.is_spent() {
                return Ok(TwoWayPage { items, next: Some(Continuation::Past(reached)) });
            }
            past = Some(reached);
        }
    }
}
