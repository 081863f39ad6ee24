//! Reads a range of items in the order of their sort keys, from one partition or from several shards.
//!
//! A query has a partition cursor for each partition, and merges what the cursors read. It reads only from the cursors
//! that could still yield the next item.

use std::collections::VecDeque;
use std::marker::PhantomData;

use futures::future::try_join_all;
use surehook_core::account::sharding::ShardedPeriod;
use surehook_core::value::ids::Seq;
use surehook_core::value::placement::SHARDS;

use crate::db::request::Condition;
use crate::db::value::{Attributes, MAX_SORT_KEY, MIN_SORT_KEY};
use crate::error::Result;
use crate::table::Table;
use crate::table::cursor::{Packing, PartitionCursor, QueryOptions, sort_key};
use crate::table::item::{Item, Stored, decode, decode_or_log};

const DEFAULT_PAGE_SIZE: usize = 200;

impl Table {
    /// Queries the items of partition `pk` whose sort keys lie from `from` to `to`, both included.
    pub(crate) fn query<T>(&self, pk: String, from: impl ToString, to: impl ToString) -> RangeQuery<'_, T> {
        RangeQuery {
            table: self,
            cursors: vec![PartitionCursor::new(pk, from.to_string(), to.to_string())],
            options: QueryOptions { forward: true, start_past: None, filter: Condition::Always, packing: None },
            page_size: DEFAULT_PAGE_SIZE,
            ready: VecDeque::new(),
            kind: PhantomData,
        }
    }

    /// Queries all the items of partition `pk`.
    pub(crate) fn query_partition<T>(&self, pk: String) -> RangeQuery<'_, T> {
        self.query(pk, MIN_SORT_KEY, MAX_SORT_KEY)
    }

    /// Queries the items of partition `pk` whose sort keys begin with `prefix`.
    pub(crate) fn query_prefix<T>(&self, pk: String, prefix: &str) -> RangeQuery<'_, T> {
        // No key holds a character from `~` on.
        self.query(pk, prefix, format!("{prefix}~"))
    }

    /// Queries the seqs from `from` to `to`, both included, in a feed or a log. Shard 0 is read over the whole range,
    /// and the other shards only within the period `sharded`.
    pub(crate) fn query_shards<T>(
        &self,
        partition: impl Fn(u8) -> String,
        (from, to): (Seq, Seq),
        sharded: Option<ShardedPeriod>,
    ) -> RangeQuery<'_, T> {
        let mut query = self.query(partition(0), &from, &to);
        if let Some(ShardedPeriod { since, until }) = sharded {
            let from = from.max(Seq::first_at(since));
            let to = to.min(Seq::last_at(until));
            for shard in 1..=SHARDS {
                query.cursors.push(PartitionCursor::new(partition(shard), from.to_string(), to.to_string()));
            }
        }
        query
    }
}

/// A range of items, read a page at a time.
pub struct RangeQuery<'a, T> {
    table: &'a Table,
    cursors: Vec<PartitionCursor>,
    options: QueryOptions,
    page_size: usize,
    /// The items that are safe to return: no partition can still yield an earlier one.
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

    /// Sets the direction: backward if `descending`, and otherwise forward.
    pub(crate) fn in_order(mut self, descending: bool) -> Self {
        self.options.forward = !descending;
        self
    }

    /// Leaves out the items that do not fulfil `filter`. They are still read and billed.
    pub(crate) fn filtered(mut self, filter: Condition) -> Self {
        self.options.filter = filter;
        self
    }

    /// Returns the entries that the range's items hold, in place of the items.
    pub(crate) fn packed(mut self, packing: Packing) -> Self {
        self.options.packing = Some(packing);
        self
    }

    /// Starts just past the sort key `key`, which may lie outside the range.
    pub(crate) fn after(mut self, key: Option<impl ToString>) -> Self {
        let Some(key) = key.map(|key| key.to_string()) else { return self };
        let QueryOptions { forward, packing, .. } = self.options;
        // The item that holds `key` sorts at its first entry, and may hold later entries too.
        let before_item = match packing {
            Some(packing) if forward => (packing.key_before_item)(&key),
            _ => None,
        };
        for cursor in &mut self.cursors {
            cursor.start_past(before_item.as_ref().unwrap_or(&key), forward);
        }
        self.options.start_past = Some(key);
        self
    }

    /// Sets how many items are read at a time.
    pub fn in_pages_of(self, page_size: usize) -> Self {
        Self { page_size: page_size.max(1), ..self }
    }

    /// Whether there may be items after those that the query has returned.
    pub fn has_more(&self) -> bool {
        !self.ready.is_empty() || self.cursors.iter().any(|cursor| !cursor.done || !cursor.ready.is_empty())
    }

    /// Whether the query has to read from the table before it can return another item.
    pub fn must_read(&self) -> bool {
        self.ready.is_empty() && !self.blocking_cursors().is_empty()
    }

    /// Returns the sort key that comes first in the query's order, with the index of its cursor.
    fn earliest<'k>(&self, keys: impl Iterator<Item = (&'k str, usize)>) -> Option<(&'k str, usize)> {
        if self.options.forward { keys.min() } else { keys.max() }
    }

    /// Returns the sort key of the first item that waits in any cursor, with the index of that cursor.
    fn earliest_buffered(&self) -> Option<(&str, usize)> {
        let cursors = self.cursors.iter().enumerate();
        self.earliest(cursors.filter_map(|(index, cursor)| Some((sort_key(cursor.ready.front()?), index))))
    }

    /// Returns the indexes of the cursors that have to read first, because they could still yield the next item.
    fn blocking_cursors(&self) -> Vec<usize> {
        let forward = self.options.forward;
        let cursors = self.cursors.iter().enumerate();
        let unread = cursors.filter_map(|(index, cursor)| Some((cursor.unread_from(forward)?, index)));
        let Some((next_key, _)) = self.earliest_buffered().or(self.earliest(unread.clone())) else { return Vec::new() };
        unread.filter(|(from, _)| !self.options.comes_before(next_key, from)).map(|(_, index)| index).collect()
    }

    /// Reads until at least one item is ready, or the range has ended.
    async fn fill(&mut self) -> Result<()> {
        while self.ready.is_empty() && self.has_more() {
            let blocking = self.blocking_cursors();
            // A little more than a shard's part of the page, so that one round of reads is nearly always enough.
            let per_shard = self.page_size.min(self.page_size * 5 / 4 / usize::from(SHARDS) + 4);
            let wanted = if blocking == [0] { self.page_size } else { per_shard };
            let cursors = self.cursors.iter_mut().enumerate().filter(|(index, _)| blocking.contains(index));
            let reads = cursors.map(|(_, cursor)| cursor.read(self.table, &self.options, wanted));
            try_join_all(reads.collect::<Vec<_>>()).await?;

            while self.ready.len() < self.page_size
                && self.blocking_cursors().is_empty()
                && let Some((_, index)) = self.earliest_buffered()
            {
                self.ready.extend(self.cursors[index].ready.pop_front());
            }
        }
        Ok(())
    }

    /// Returns the next page without decoding it. The page is empty only at the end.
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

    /// Returns the next page, which is empty only at the end. Fails if any item cannot be decoded.
    pub async fn page(&mut self) -> Result<Vec<Stored<T>>> {
        self.page_of_results().await?.into_iter().collect()
    }

    /// Returns the next page with a result for each item, so that an item which cannot be decoded fails alone.
    pub async fn page_of_results(&mut self) -> Result<Vec<Result<Stored<T>>>> {
        Ok(self.raw_page().await?.into_iter().map(decode).collect())
    }

    /// Returns the next page without the items that cannot be decoded, so that one bad item does not stop a job. The
    /// page can therefore be empty before the end.
    pub(crate) async fn readable_page(&mut self) -> Result<Vec<Stored<T>>> {
        Ok(self.raw_page().await?.into_iter().filter_map(decode_or_log).collect())
    }

    /// Returns up to `limit` further items.
    pub async fn take(&mut self, limit: usize) -> Result<Vec<Stored<T>>> {
        let mut items = Vec::new();
        while items.len() < limit
            && let Some(item) = self.next().await?
        {
            items.push(item);
        }
        Ok(items)
    }
}
