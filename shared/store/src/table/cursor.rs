//! One partition's part of a walk.

use std::collections::VecDeque;

use crate::db::request::{Condition, KeyRange, Range, RangePage};
use crate::db::value::{Attributes, Key, text_in};
use crate::error::Result;
use crate::table::Table;

/// How a walk reads each of its strands.
#[derive(Clone)]
pub(crate) struct QueryOptions {
    pub forward: bool,
    /// The sort key that it starts just past.
    pub past: Option<String>,
    pub filter: Condition,
    pub packing: Option<Packing>,
}

/// For a range in which one item can hold several. No other sort key may lie between theirs.
#[derive(Clone, Copy)]
pub(crate) struct Packing {
    pub most: usize,
    pub unpack: fn(Attributes) -> Result<Vec<Attributes>>,
    /// A sort key just before the item that holds this one.
    pub before_holder: fn(&str) -> Option<String>,
}

impl QueryOptions {
    pub(crate) fn comes_before(&self, first: &str, second: &str) -> bool {
        if self.forward { first < second } else { first > second }
    }
}

pub(crate) struct PartitionCursor {
    pk: String,
    from: String,
    to: String,
    after: Option<String>,
    pub done: bool,
    /// How many its last items held each, once it has read some.
    density: Option<usize>,
    pub ready: VecDeque<Attributes>,
}

pub(crate) fn sort_key(item: &Attributes) -> &str {
    text_in(item, "sk").unwrap_or_default()
}

impl PartitionCursor {
    /// Both ends are included.
    pub(crate) fn new(pk: String, from: String, to: String) -> Self {
        Self { done: from > to, pk, from, to, after: None, density: None, ready: VecDeque::new() }
    }

    /// `key` may lie outside its range.
    pub(crate) fn start_past(&mut self, key: &str, forward: bool) {
        let (from, to) = (self.from.as_str(), self.to.as_str());
        let (is_past_end, is_before_start) = if forward { (key >= to, key < from) } else { (key <= from, key > to) };
        self.done |= is_past_end;
        self.after = (!is_before_start).then(|| key.to_owned());
    }

    /// Where what it has yet to read begins, if it must read before it can give more.
    pub(crate) fn unread_from(&self, forward: bool) -> Option<&str> {
        let start = self.after.as_ref().unwrap_or(if forward { &self.from } else { &self.to });
        (self.ready.is_empty() && !self.done).then_some(start)
    }

    /// One query, for about `wanted`. It can bring nothing, and still not be done.
    pub(crate) async fn read(&mut self, table: &Table, reading: &QueryOptions, wanted: usize) -> Result<()> {
        let limit = match reading.packing.map(|packing| self.density.unwrap_or(packing.most)) {
            None | Some(1) => wanted,
            // The first may hold only what lies before the start.
            Some(density) => wanted.div_ceil(density) + 1,
        };
        let range = Range {
            keys: KeyRange::Table { pk: self.pk.clone(), sort_keys: self.from.clone()..=self.to.clone() },
            descending: !reading.forward,
            start: self.after.clone().map(|sk| Key { pk: self.pk.clone(), sk }.attributes()),
            limit,
            filter: reading.filter.clone(),
        };
        let RangePage { mut items, next } = table.read_range(range).await?;
        if let Some(packing) = reading.packing {
            items = self.unpacked(items, packing, reading)?;
        }
        self.after = next.map(|key| Key::of(&key).sk);
        self.done = self.after.is_none();
        self.ready.extend(items);
        Ok(())
    }

    fn unpacked(
        &mut self,
        packed: Vec<Attributes>,
        packing: Packing,
        reading: &QueryOptions,
    ) -> Result<Vec<Attributes>> {
        let (count, mut items) = (packed.len(), Vec::new());
        for item in packed {
            let mut held = (packing.unpack)(item)?;
            if !reading.forward {
                held.reverse();
            }
            items.extend(held);
        }
        self.density = Some(items.len().div_ceil(count.max(1)).max(1));
        items.retain(|item| reading.past.as_ref().is_none_or(|past| reading.comes_before(past, sort_key(item))));
        Ok(items)
    }
}
