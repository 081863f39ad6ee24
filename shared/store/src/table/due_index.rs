//! The due index: a sparse index of every item that is owed work, by the time it is owed.

use std::ops::RangeInclusive;

use surehook_core::deliveries::delivery::Delivery;
use surehook_core::deliveries::event::Event;
use surehook_core::deliveries::marker::Marker;
use surehook_core::subscriptions::subscription::Subscription;
use surehook_core::values::time::Time;

use crate::db::request::{Condition, KeyRange, Range, RangePage};
use crate::db::value::{Attributes, Key};
use crate::error::Result;
use crate::table::events::is_of_event;
use crate::table::item::Stored;
use crate::table::shard::Shard;
use crate::table::untold::SetAside;
use crate::table::{Table, untold};

/// An item that the index named, as it is now. The index may be stale, so it may not be due.
#[allow(clippy::large_enum_variant)]
pub enum Chore {
    Delivery(Stored<Delivery>),
    /// One whose data is to be removed.
    Event(Event),
    Subscription(Stored<Subscription>),
    Notices(Stored<SetAside>),
    Marker(Stored<Marker>),
}

/// What is due in one shard, longest overdue first.
pub struct DueWalk<'a> {
    table: &'a Table,
    shard: Shard,
    until: Time,
    start: Option<Attributes>,
    done: bool,
}

impl DueWalk<'_> {
    /// The next page, or `None` at the end. An item that cannot be read fails alone.
    pub async fn page(&mut self) -> Result<Option<Vec<Result<Chore>>>> {
        if self.done {
            return Ok(None);
        }
        let (entries, next) =
            crate::table::due_index::entries(&self.table, self.shard, Time::MIN..=self.until, self.start.take(), 100)
                .await?;
        (self.done, self.start) = (next.is_none(), next);
        let keys: Vec<Key> = entries.iter().map(Key::of).collect();
        let fetched = self.table.fetch(keys.clone()).await?;
        let chore = |key: &Key| {
            Ok(match self.shard {
                Shard::Markers => fetched.get(key)?.map(Chore::Marker),
                Shard::Notices(_) if key.sk == untold::SORT_KEY => fetched.get(key)?.map(Chore::Notices),
                Shard::Deliveries(_) if is_of_event(key) => fetched.get(key)?.map(Stored::into_inner).map(Chore::Event),
                Shard::Deliveries(_) | Shard::Notices(_) | Shard::Held { .. } => fetched.get(key)?.map(Chore::Delivery),
                Shard::Chores | Shard::Ailing(_) => fetched.get(key)?.map(Chore::Subscription),
                Shard::Jobs => None,
            })
        };
        Ok(Some(keys.iter().filter_map(|key| chore(key).transpose()).collect()))
    }
}

pub fn list(table: &Table, shard: Shard, until: Time) -> DueWalk<'_> {
    DueWalk { table: table, shard, until, start: None, done: false }
}

/// Every entry of a stretch of the index. They are only keys, so it reads a thousand at a time.
pub(crate) async fn all_entries(table: &Table, shard: Shard, due: RangeInclusive<Time>) -> Result<Vec<Attributes>> {
    let (mut entries, mut start) = crate::table::due_index::entries(table, shard, due.clone(), None, 1000).await?;
    while start.is_some() {
        let page;
        (page, start) = crate::table::due_index::entries(table, shard, due.clone(), start, 1000).await?;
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
