//! The due index: a sparse index of every item that is owed work, ordered by when the work is due.

use std::ops::RangeInclusive;

use surehook_core::delivery::Delivery;
use surehook_core::delivery::lookahead::may_await_lookahead;
use surehook_core::delivery::marker::Marker;
use surehook_core::event::Event;
use surehook_core::subscription::Subscription;
use surehook_core::value::time::Time;

use crate::db::request::{Condition, KeyRange, Range, RangePage};
use crate::db::value::{Attributes, Key, number_in};
use crate::error::Result;
use crate::repo::account_hours::HourItem;
use crate::repo::event_parts::{UPLOAD_SORT_KEY, Upload};
use crate::repo::events::is_of_event;
use crate::repo::outbox::DetachedNotices;
use crate::repo::{markers, outbox};
use crate::table::Table;
use crate::table::item::Stored;
use crate::table::shard::Shard;

const ITEMS_PER_PAGE: usize = 100;
/// The size of a page of entries whose items are not read. An entry holds only keys, so such a page can be long.
pub(crate) const ENTRIES_PER_PAGE: usize = 1000;

/// An item that the index listed, freshly read. The index can lag, so the item may no longer be due.
#[allow(clippy::large_enum_variant)]
pub enum DueItem {
    Delivery(Stored<Delivery>),
    /// An event whose data or whose leftover parts are to be removed.
    Event(Event),
    /// The parts of a publish that has not stored its event.
    Upload(Stored<Upload>),
    Subscription(Stored<Subscription>),
    Notices(Stored<DetachedNotices>),
    Hour(Stored<HourItem>),
    Marker(Stored<Marker>),
}

/// A query for the items that are due in one shard, longest overdue first.
pub struct DueQuery<'a> {
    table: &'a Table,
    shard: Shard,
    until: Time,
    /// How far the index is read. Entries after `until` are only looked at.
    peek_until: Time,
    descending: bool,
    start: Option<Attributes>,
    done: bool,
    /// The latest time of an entry after `until` that may wait for the lookahead. It is `peek_until` if some of those
    /// entries were not read.
    pub latest_ahead: Option<Time>,
}

impl DueQuery<'_> {
    /// Returns the items that fell due last first.
    pub fn newest_first(self) -> Self {
        Self { descending: true, ..self }
    }

    /// Also looks at the first entries that fall due by `time`, which sets `latest_ahead` without a further request.
    pub fn peeking_until(self, time: Time) -> Self {
        Self { peek_until: time, ..self }
    }

    /// Returns the next page, or `None` at the end. An item that cannot be decoded fails alone.
    pub async fn page(&mut self) -> Result<Option<Vec<Result<DueItem>>>> {
        if self.done {
            return Ok(None);
        }
        let range = due_range(self.shard, Time::MIN..=self.peek_until, self.start.take(), ITEMS_PER_PAGE);
        let RangePage { items, next } = self.table.read_range(Range { descending: self.descending, ..range }).await?;
        let (entries, ahead): (Vec<_>, Vec<_>) = items.into_iter().partition(|entry| time_of(entry) <= self.until);
        self.latest_ahead = if !ahead.is_empty() && next.is_some() {
            Some(self.peek_until)
        } else {
            ahead.iter().map(time_of).rfind(|time| may_await_lookahead(*time))
        };
        self.done = next.is_none() || !ahead.is_empty();
        self.start = next;

        let keys: Vec<Key> = entries.iter().map(Key::of).collect();
        let fetched = self.table.fetch(keys.clone()).await?;
        let chore = |key: &Key| {
            Ok(match self.shard {
                Shard::Hours if key.sk.starts_with(markers::PREFIX) => fetched.get(key)?.map(DueItem::Marker),
                Shard::Hours => fetched.get(key)?.map(DueItem::Hour),
                Shard::Notices(_) if key.sk == outbox::SORT_KEY => fetched.get(key)?.map(DueItem::Notices),
                Shard::Deliveries(_) if key.sk == UPLOAD_SORT_KEY => fetched.get(key)?.map(DueItem::Upload),
                Shard::Deliveries(_) if is_of_event(key) => {
                    fetched.get(key)?.map(Stored::into_inner).map(DueItem::Event)
                }
                Shard::Deliveries(_) | Shard::Notices(_) | Shard::Held { .. } => {
                    fetched.get(key)?.map(DueItem::Delivery)
                }
                Shard::Chores | Shard::Unhealthy(_) => fetched.get(key)?.map(DueItem::Subscription),
                Shard::Jobs => None,
            })
        };
        Ok(Some(keys.iter().filter_map(|key| chore(key).transpose()).collect()))
    }
}

/// Queries the items in `shard` that are due by `until`.
pub fn list(table: &Table, shard: Shard, until: Time) -> DueQuery<'_> {
    DueQuery { table, shard, until, peek_until: until, descending: false, start: None, done: false, latest_ahead: None }
}

/// Returns when an entry falls due.
pub(crate) fn time_of(entry: &Attributes) -> Time {
    Time::from_millis(number_in(entry, "sweep").unwrap_or(0))
}

/// Returns every entry in `shard` whose time lies in `due`.
pub(crate) async fn all_entries(table: &Table, shard: Shard, due: RangeInclusive<Time>) -> Result<Vec<Attributes>> {
    let mut all = Vec::new();
    let mut start = None;
    loop {
        let (page, next) = entries(table, shard, due.clone(), start, ENTRIES_PER_PAGE).await?;
        all.extend(page);
        if next.is_none() {
            return Ok(all);
        }
        start = next;
    }
}

/// Returns a page of the entries in `shard` whose time lies in `due`, and where the next page starts.
pub(crate) async fn entries(
    table: &Table,
    shard: Shard,
    due: RangeInclusive<Time>,
    start: Option<Attributes>,
    limit: usize,
) -> Result<(Vec<Attributes>, Option<Attributes>)> {
    let RangePage { items, next } = table.read_range(due_range(shard, due, start, limit)).await?;
    Ok((items, next))
}

fn due_range(shard: Shard, due: RangeInclusive<Time>, start: Option<Attributes>, limit: usize) -> Range {
    let keys = KeyRange::DueIndex { shard: shard.to_string(), millis: due.start().millis()..=due.end().millis() };
    Range { keys, descending: false, start, limit, filter: Condition::Always }
}
