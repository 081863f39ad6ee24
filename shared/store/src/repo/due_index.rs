//! The due index: a sparse index of every item that is owed work, by the time it is owed.

use std::ops::RangeInclusive;

use surehook_core::delivery::Delivery;
use surehook_core::delivery::marker::Marker;
use surehook_core::event::Event;
use surehook_core::subscription::Subscription;
use surehook_core::value::time::Time;

use crate::db::request::{Condition, KeyRange, Range, RangePage};
use crate::db::value::{Attributes, Key};
use crate::error::Result;
use crate::repo::events::is_of_event;
use crate::repo::outbox;
use crate::repo::outbox::DetachedNotices;
use crate::table::Table;
use crate::table::item::Stored;
use crate::table::shard::Shard;

/// An item that the index named, as it is now. The index may be stale, so it may not be due.
#[allow(clippy::large_enum_variant)]
pub enum Chore {
    Delivery(Stored<Delivery>),
    /// One whose data is to be removed.
    Event(Event),
    Subscription(Stored<Subscription>),
    Notices(Stored<DetachedNotices>),
    Marker(Stored<Marker>),
}

/// What is due in one shard, longest overdue first.
pub struct DueQuery<'a> {
    table: &'a Table,
    shard: Shard,
    until: Time,
    start: Option<Attributes>,
    done: bool,
}

impl DueQuery<'_> {
    /// The next page, or `None` at the end. An item that cannot be read fails alone.
    pub async fn page(&mut self) -> Result<Option<Vec<Result<Chore>>>> {
        if self.done {
            return Ok(None);
        }
        let (entries, next) =
            self::entries(self.table, self.shard, Time::MIN..=self.until, self.start.take(), 100).await?;
        (self.done, self.start) = (next.is_none(), next);
        let keys: Vec<Key> = entries.iter().map(Key::of).collect();
        let fetched = self.table.fetch(keys.clone()).await?;
        let chore = |key: &Key| {
            Ok(match self.shard {
                Shard::Markers => fetched.get(key)?.map(Chore::Marker),
                Shard::Notices(_) if key.sk == outbox::SORT_KEY => fetched.get(key)?.map(Chore::Notices),
                Shard::Deliveries(_) if is_of_event(key) => fetched.get(key)?.map(Stored::into_inner).map(Chore::Event),
                Shard::Deliveries(_) | Shard::Notices(_) | Shard::Held { .. } => fetched.get(key)?.map(Chore::Delivery),
                Shard::Chores | Shard::Unhealthy(_) => fetched.get(key)?.map(Chore::Subscription),
                Shard::Jobs => None,
            })
        };
        Ok(Some(keys.iter().filter_map(|key| chore(key).transpose()).collect()))
    }
}

pub fn list(table: &Table, shard: Shard, until: Time) -> DueQuery<'_> {
    DueQuery { table, shard, until, start: None, done: false }
}

/// Every entry of a stretch of the index. They are only keys, so it reads a thousand at a time.
pub(crate) async fn all_entries(table: &Table, shard: Shard, due: RangeInclusive<Time>) -> Result<Vec<Attributes>> {
    let (mut entries, mut start) = self::entries(table, shard, due.clone(), None, 1000).await?;
    while start.is_some() {
        let page;
        (page, start) = self::entries(table, shard, due.clone(), start, 1000).await?;
        entries.extend(page);
    }
    Ok(entries)
}

/// A page of the index, and where the next one starts.
pub(crate) async fn entries(
    table: &Table,
    shard: Shard,
    due: RangeInclusive<Time>,
    start: Option<Attributes>,
    most: usize,
) -> Result<(Vec<Attributes>, Option<Attributes>)> {
    let keys = KeyRange::DueIndex { shard: shard.to_string(), millis: due.start().millis()..=due.end().millis() };
    let range = Range { keys, descending: false, start, limit: most, filter: Condition::Always };
    let RangePage { items, next } = table.read_range(range).await?;
    Ok((items, next))
}
