//! Reads one partition for a [`RangeQuery`](crate::table::query::RangeQuery), which merges the items of its partition
//! cursors.

use std::collections::VecDeque;

use crate::db::request::{Condition, KeyRange, Range, RangePage};
use crate::db::value::{Attributes, Key, text_in};
use crate::error::Result;
use crate::table::Table;

/// How a query reads each of its partitions.
#[derive(Clone)]
pub(crate) struct QueryOptions {
    pub forward: bool,
    /// The query starts just past this sort key.
    pub start_past: Option<String>,
    /// Items that do not fulfil this condition are read and billed, but not returned.
    pub filter: Condition,
    pub packing: Option<Packing>,
}

/// How to read a range in which one item can hold several entries, as a block of the feed does. No other sort key may
/// lie between the sort keys of one item's entries.
#[derive(Clone, Copy)]
pub(crate) struct Packing {
    /// The most entries that one item holds.
    pub max_entries: usize,
    /// Splits an item into its entries, in ascending order.
    pub unpack: fn(Attributes) -> Result<Vec<Attributes>>,
    /// Takes an entry's sort key, and returns a sort key just before the item that holds the entry. Returns `None` if
    /// the entry is an item of its own.
    pub key_before_item: fn(&str) -> Option<String>,
}

impl QueryOptions {
    /// Whether the query reaches the sort key `first` before `second`.
    pub(crate) fn comes_before(&self, first: &str, second: &str) -> bool {
        if self.forward { first < second } else { first > second }
    }
}

/// How far a query has read one partition.
pub(crate) struct PartitionCursor {
    pk: String,
    from: String,
    to: String,
    /// The next read starts just past this sort key, or else at the start of the range.
    after: Option<String>,
    /// Whether the range has been read to its end.
    pub done: bool,
    /// How many entries the items of the last read held on average. `None` before the first read.
    entries_per_item: Option<usize>,
    /// The items that have been read, and that the query has yet to take.
    pub ready: VecDeque<Attributes>,
}

pub(crate) fn sort_key(item: &Attributes) -> &str {
    text_in(item, "sk").unwrap_or_default()
}

impl PartitionCursor {
    /// Makes a cursor over the sort keys from `from` to `to`, both included.
    pub(crate) fn new(pk: String, from: String, to: String) -> Self {
        Self { done: from > to, pk, from, to, after: None, entries_per_item: None, ready: VecDeque::new() }
    }

    /// Makes the cursor start just past `key`, which may lie outside its range.
    pub(crate) fn start_past(&mut self, key: &str, forward: bool) {
        let (from, to) = (self.from.as_str(), self.to.as_str());
        let is_past_end = if forward { key >= to } else { key <= from };
        let is_before_start = if forward { key < from } else { key > to };
        self.done |= is_past_end;
        self.after = (!is_before_start).then(|| key.to_owned());
    }

    /// Returns the sort key at which the unread part of the range begins, if the cursor has to read before it can yield
    /// another item.
    pub(crate) fn unread_from(&self, forward: bool) -> Option<&str> {
        let start = self.after.as_ref().unwrap_or(if forward { &self.from } else { &self.to });
        (self.ready.is_empty() && !self.done).then_some(start)
    }

    /// Makes one request for about `wanted` entries. The request can return nothing although the range has more.
    pub(crate) async fn read(&mut self, table: &Table, options: &QueryOptions, wanted: usize) -> Result<()> {
        let limit = match options.packing.map(|packing| self.entries_per_item.unwrap_or(packing.max_entries)) {
            None | Some(1) => wanted,
            // One item more, since the first may hold only entries that lie before the start.
            Some(per_item) => wanted.div_ceil(per_item) + 1,
        };
        let range = Range {
            keys: KeyRange::Table { pk: self.pk.clone(), sort_keys: self.from.clone()..=self.to.clone() },
            descending: !options.forward,
            start: self.after.clone().map(|sk| Key { pk: self.pk.clone(), sk }.attributes()),
            limit,
            filter: options.filter.clone(),
        };

        let RangePage { mut items, next } = table.read_range(range).await?;
        if let Some(packing) = options.packing {
            items = self.unpack_all(items, packing, options)?;
        }
        self.after = next.map(|key| Key::of(&key).sk);
        self.done = self.after.is_none();
        self.ready.extend(items);
        Ok(())
    }

    /// Splits `packed` into entries in the query's order, and drops the entries that lie before the query's start.
    fn unpack_all(
        &mut self,
        packed: Vec<Attributes>,
        packing: Packing,
        options: &QueryOptions,
    ) -> Result<Vec<Attributes>> {
        let count = packed.len();
        let mut items = Vec::new();
        for item in packed {
            let mut entries = (packing.unpack)(item)?;
            if !options.forward {
                entries.reverse();
            }
            items.extend(entries);
        }

        self.entries_per_item = Some(items.len().div_ceil(count.max(1)).max(1));
        items.retain(|item| options.start_past.as_ref().is_none_or(|past| options.comes_before(past, sort_key(item))));
        Ok(items)
    }
}
