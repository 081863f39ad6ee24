//! A range of items in the order of their sort keys, be they in one partition or spread over several.

use std::collections::VecDeque;
use std::marker::PhantomData;

use futures::future::try_join_all;
use surehook_core::account::sharding::ShardedPeriod;
use surehook_core::value::ids::Seq;
use surehook_core::value::placement::SHARDS;

use crate::db::request::Condition;
use crate::db::value::Attributes;
use crate::error::Result;
use crate::table::Table;
use crate::table::cursor::{Packing, PartitionCursor, QueryOptions, sort_key};
use crate::table::item::{Item, Stored, decode, decode_or_log};

impl Table {
    /// The items of partition `pk` whose sort keys lie from `from` to `to`, both included.
    pub(crate) fn query<T>(&self, pk: String, from: impl ToString, to: impl ToString) -> RangeQuery<'_, T> {
        RangeQuery {
            table: self,
            cursors: vec![PartitionCursor::new(pk, from.to_string(), to.to_string())],
            reading: QueryOptions { forward: true, past: None, filter: Condition::Always, packing: None },
            size: 200,
            ready: VecDeque::new(),
            kind: PhantomData,
        }
    }

    pub(crate) fn query_prefix<T>(&self, pk: String, prefix: &str) -> RangeQuery<'_, T> {
        // No key holds a character from `~` on.
        self.query(pk, prefix, format!("{prefix}~"))
    }

    /// The same over shard 0, and over the others where it comes to the time of `spread`.
    pub(crate) fn query_shards<T>(
        &self,
        partition: impl Fn(u8) -> String,
        (from, to): (Seq, Seq),
        sharded: Option<ShardedPeriod>,
    ) -> RangeQuery<'_, T> {
        let mut query = self.query(partition(0), &from, &to);
        if let Some(ShardedPeriod { since, until }) = sharded {
            let (from, to) = (from.max(Seq::first_at(since)), to.min(Seq::last_at(until)));
            query.cursors.extend(
                (1..=SHARDS).map(|shard| PartitionCursor::new(partition(shard), from.to_string(), to.to_string())),
            );
        }
        query
    }
}

/// A range of items, read a page at a time.
pub struct RangeQuery<'a, T> {
    table: &'a Table,
    cursors: Vec<PartitionCursor>,
    reading: QueryOptions,
    size: usize,
    /// What no strand can still bring anything before.
    ready: VecDeque<Attributes>,
    kind: PhantomData<T>,
}

impl<T> RangeQuery<'_, T> {
    pub(crate) fn forward(self) -> Self {
        self.in_order(false)
    }

    pub(crate) fn backward(self) -> Self {
        self.in_order(true)
    }

    /// Backward if `descending`.
    pub(crate) fn in_order(mut self, descending: bool) -> Self {
        self.reading.forward = !descending;
        self
    }

    /// See [`QueryOptions::only`].
    pub(crate) fn only(mut self, filter: Condition) -> Self {
        self.reading.filter = filter;
        self
    }

    pub(crate) fn packed(mut self, packing: Packing) -> Self {
        self.reading.packing = Some(packing);
        self
    }

    /// Starts just past the sort key `key`, which may lie outside the range.
    pub(crate) fn after(mut self, key: Option<impl ToString>) -> Self {
        let Some(key) = key.map(|key| key.to_string()) else { return self };
        let QueryOptions { forward, packing, .. } = self.reading;
        let start = packing.filter(|_| forward).and_then(|packing| (packing.before_holder)(&key));
        self.cursors.iter_mut().for_each(|cursor| cursor.start_past(start.as_ref().unwrap_or(&key), forward));
        self.reading.past = Some(key);
        self
    }

    /// Reads this many items at a time.
    pub fn in_pages_of(self, size: usize) -> Self {
        Self { size: size.max(1), ..self }
    }

    /// Whether there may be items after those that it has given.
    pub fn has_more(&self) -> bool {
        !self.ready.is_empty() || self.cursors.iter().any(|cursor| !cursor.done || !cursor.ready.is_empty())
    }

    /// Whether it has to query the table before it can give another item.
    pub fn must_read(&self) -> bool {
        self.ready.is_empty() && !self.in_the_way().is_empty()
    }

    fn first<'k>(&self, keys: impl Iterator<Item = (&'k str, usize)>) -> Option<(&'k str, usize)> {
        if self.reading.forward { keys.min() } else { keys.max() }
    }

    /// The sort key of the first item that a strand has read, and that strand's index.
    fn first_read(&self) -> Option<(&str, usize)> {
        self.first(self.cursors.iter().zip(0..).filter_map(|(one, index)| Some((sort_key(one.ready.front()?), index))))
    }

    /// The strands that could still bring the next item.
    fn in_the_way(&self) -> Vec<usize> {
        let QueryOptions { forward, .. } = self.reading;
        let unread = self.cursors.iter().zip(0..).filter_map(|(one, index)| Some((one.unread_from(forward)?, index)));
        let Some((reached, _)) = self.first_read().or(self.first(unread.clone())) else { return Vec::new() };
        unread.filter(|(from, _)| !self.reading.comes_before(reached, from)).map(|(_, index)| index).collect()
    }

    async fn fill(&mut self) -> Result<()> {
        while self.ready.is_empty() && self.has_more() {
            let (table, reading, size, in_the_way) = (self.table, &self.reading, self.size, self.in_the_way());
            // A little more than its part, so that one round is nearly always enough.
            let share = size.min(size * 5 / 4 / usize::from(SHARDS) + 4);
            let cursors = self.cursors.iter_mut().enumerate().filter(|(index, _)| in_the_way.contains(index));
            let wanted = if in_the_way == [0] { size } else { share };
            try_join_all(cursors.map(|(_, cursor)| cursor.read(table, reading, wanted)).collect::<Vec<_>>()).await?;
            while self.ready.len() < size
                && self.in_the_way().is_empty()
                && let Some((_, index)) = self.first_read()
            {
                self.ready.extend(self.cursors[index].ready.pop_front());
            }
        }
        Ok(())
    }

    /// The next page, which is empty only at the end.
    pub(crate) async fn raw_page(&mut self) -> Result<Vec<Attributes>> {
        self.fill().await?;
        Ok(self.ready.drain(..).collect())
    }
}

impl<T: Item> RangeQuery<'_, T> {
    pub async fn next(&mut self) -> Result<Option<Stored<T>>> {
        self.fill().await?;
        self.ready.pop_front().map(decode).transpose()
    }

    /// The next page, which is empty only at the end.
    pub async fn page(&mut self) -> Result<Vec<Stored<T>>> {
        self.page_of_results().await?.into_iter().collect()
    }

    /// The same, in which an item that cannot be read fails alone.
    pub async fn page_of_results(&mut self) -> Result<Vec<Result<Stored<T>>>> {
        Ok(self.raw_page().await?.into_iter().map(decode).collect())
    }

    /// The same without those that cannot be read, so that one of them does not stop a job over many.
    pub(crate) async fn readable_page(&mut self) -> Result<Vec<Stored<T>>> {
        Ok(self.raw_page().await?.into_iter().filter_map(decode_or_log).collect())
    }

    /// Up to `most` further items.
    pub async fn take(&mut self, most: usize) -> Result<Vec<Stored<T>>> {
        let mut items = Vec::new();
        while items.len() < most
            && let Some(item) = self.next().await?
        {
            items.push(item);
        }
        Ok(items)
    }
}
