//! A DynamoDB table in memory, with a due index that lags. A property test holds it to the embedded database's answers.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Bound::{Excluded, Included};
use std::sync::Arc;

use serde_dynamo::AttributeValue;
use surehook_core::delivery::lookahead::{NEAR, may_await_lookahead};
use surehook_store::db::request::{KeyRange, Range, RangePage, Write};
use surehook_store::db::value::{Attributes, ETAG, Key};
use surehook_store::table::implied;

use crate::Time;
use crate::simulation::cloud::item_rules::{Refusal, apply, check, holds, size_of};
use crate::simulation::fields::Fields;

const MAX_PAGE_BYTES: usize = 1024 * 1024;
const READ_UNIT_BYTES: usize = 4096;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum TableName {
    Sending,
    Receiving,
}

/// By which kind of request an item was changed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum How {
    Put,
    Update,
    Delete,
    /// Together with other items.
    BulkDelete,
}

pub(crate) struct Change {
    pub key: Key,
    pub old: Option<Arc<Attributes>>,
    pub new: Option<Arc<Attributes>>,
    pub how: How,
}

/// An entry of the due index: its shard, its time and its item.
type Entry = (String, u64, Key);

fn entry_of(item: &Attributes) -> Option<Entry> {
    let millis = item.number("sweep").filter(|_| item.has("due"))?;
    Some((item.text("due").to_owned(), millis, Key::of(item)))
}

/// Returns `item` as the functions read it, with the attributes that follow from the rest.
pub(crate) fn as_read(item: Arc<Attributes>) -> Arc<Attributes> {
    if item.has("targets") || item.has("lines") { Arc::new(implied::put_back((*item).clone())) } else { item }
}

#[derive(Default)]
pub(crate) struct MemoryTable {
    items: BTreeMap<Key, Arc<Attributes>>,
    index: BTreeSet<Entry>,
    /// The entries that the index has yet to lose and to gain, in order, each with the time at which it does.
    lagging: VecDeque<(Time, Option<Entry>, Option<Entry>)>,
    /// The times of the entries that a sweep reads, without any lag.
    due_times: BTreeSet<(u64, Key)>,
}

impl MemoryTable {
    pub(crate) fn items(&self) -> Vec<Arc<Attributes>> {
        self.items.values().cloned().collect()
    }

    pub(super) fn item(&self, key: &Key) -> Option<Arc<Attributes>> {
        self.items.get(key).cloned()
    }

    /// When a sweep next has anything to do.
    pub(crate) fn next_due(&self) -> Option<Time> {
        let times = self.due_times.iter().map(|(millis, _)| Time::from_millis(*millis));
        let first = times.clone().next()?;
        let ahead = times.take_while(|time| *time <= first + NEAR).find(|time| may_await_lookahead(*time));
        Some(ahead.map_or(first, |time| time - NEAR))
    }

    /// The change shows in the due index at `indexed_at`, or after the changes before it.
    pub(super) fn store(&mut self, Change { key, old, new, .. }: &Change, indexed_at: Time) {
        match new {
            Some(item) => self.items.insert(key.clone(), item.clone()),
            None => self.items.remove(key),
        };
        let [lost, gained] = [old, new].map(|item| item.as_deref().and_then(entry_of));
        if lost == gained {
            return;
        }
        if let Some((_, millis, key)) = lost.clone() {
            self.due_times.remove(&(millis, key));
        }
        // No sweep reads the shards of a hold, whose names have a `#`.
        if let Some((_, millis, key)) = gained.clone().filter(|(shard, ..)| !shard.contains('#')) {
            self.due_times.insert((millis, key));
        }
        self.lagging.push_back((indexed_at, lost, gained));
    }

    /// Deletes the items whose TTL has passed.
    pub(crate) fn expire(&mut self, now: Time) {
        let has_expired = |item: &&Arc<Attributes>| item.number("ttl").is_some_and(|ttl| ttl < now.unix_seconds());
        for item in Vec::from_iter(self.items.values().filter(has_expired).cloned()) {
            self.store(&Change { key: Key::of(&item), old: Some(item), new: None, how: How::Delete }, now);
        }
    }

    /// Returns the items that exist, and the read units that this costs.
    pub(super) fn get(&self, keys: &[Key]) -> (Vec<Attributes>, f64) {
        let items = Vec::from_iter(keys.iter().filter_map(|key| self.items.get(key)).map(|item| (**item).clone()));
        let for_the_missing = (keys.len() - items.len()) as f64;
        let units = items.iter().map(|item| read_units(size_of(item))).sum::<f64>() + for_the_missing;
        (items, units)
    }

    /// Returns a page, and the read units that the store counts for it.
    pub(super) fn query(&mut self, range: &Range, now: Time) -> (RangePage, f64) {
        match &range.keys {
            KeyRange::Table { pk, sort_keys } => {
                let key = |sk: &String| Key { pk: pk.clone(), sk: sk.clone() };
                let bounds =
                    bounds(key(sort_keys.start()), key(sort_keys.end()), range.start.as_ref().map(Key::of), range);
                let items =
                    bounds.into_iter().flat_map(|bounds| self.items.range(bounds)).map(|(_, item)| item.clone());
                let (page, bytes) = page_of(items, range, |item| Key::of(item).attributes());
                (page, read_units(bytes))
            }
            KeyRange::DueIndex { shard, millis } => {
                self.catch_up(now);
                let edge = |millis: u64| (shard.clone(), millis, Key { pk: String::new(), sk: String::new() });
                let start = range.start.as_ref().and_then(entry_of);
                let bounds = bounds(edge(*millis.start()), edge(millis.end().saturating_add(1)), start, range);
                let entries = bounds.into_iter().flat_map(|bounds| self.index.range(bounds)).map(attributes_of);
                (page_of(entries, range, Attributes::clone).0, 0.0)
            }
        }
    }

    /// Works out what `write` would change, and stores nothing. With `accepts_own_etag`, an insert or a put passes if
    /// it has been made before.
    pub(super) fn prepare(&self, write: &Write, accepts_own_etag: bool) -> Result<Change, Refusal> {
        let key = write.key();
        let old = self.item(&key);
        let nothing = Attributes::new();
        let stored = old.as_deref().unwrap_or(&nothing);
        let is_own = |item: &Attributes| accepts_own_etag && stored.has(ETAG) && stored.get(ETAG) == item.get(ETAG);
        let require = |holds: bool| if holds { Ok(()) } else { Err(Refusal::Condition) };
        let (new, how) = match write {
            Write::Insert { item, .. } => {
                check(item)?;
                require(old.is_none() || is_own(item))?;
                (Some(item.clone()), How::Put)
            }
            Write::Put { item, condition, .. } => {
                check(item)?;
                require(holds(condition, stored) || is_own(item))?;
                (Some(item.clone()), How::Put)
            }
            Write::Update { updates, condition, .. } => {
                require(holds(condition, stored))?;
                let mut item = old.as_deref().cloned().unwrap_or_else(|| key.attributes());
                updates.iter().try_for_each(|update| apply(update, &mut item))?;
                check(&item)?;
                (Some(item), How::Update)
            }
            Write::Delete { condition, .. } => {
                require(holds(condition, stored))?;
                (None, How::Delete)
            }
        };
        Ok(Change { key, old, new: new.map(Arc::new), how })
    }

    fn catch_up(&mut self, now: Time) {
        while let Some((_, lost, gained)) = self.lagging.pop_front_if(|(at, ..)| *at <= now) {
            if let Some(entry) = lost {
                self.index.remove(&entry);
            }
            self.index.extend(gained);
        }
    }
}

type Bounds<K> = (std::ops::Bound<K>, std::ops::Bound<K>);

/// The keys from `first` to `last` that lie past `start` in the direction of `range`. `None` if there can be none.
fn bounds<K: Ord>(first: K, last: K, start: Option<K>, range: &Range) -> Option<Bounds<K>> {
    match start {
        None => (first <= last).then_some((Included(first), Included(last))),
        Some(start) if range.descending => (first < start).then_some((Included(first), Excluded(start))),
        Some(start) => (start < last).then_some((Excluded(start), Included(last))),
    }
}

fn attributes_of((shard, millis, key): &Entry) -> Arc<Attributes> {
    let mut attributes = key.attributes();
    attributes.insert("due".into(), AttributeValue::S(shard.clone()));
    attributes.insert("sweep".into(), AttributeValue::N(millis.to_string()));
    Arc::new(attributes)
}

/// Returns the first page of `ascending`, and the size of the items that it has looked at.
fn page_of(
    mut ascending: impl DoubleEndedIterator<Item = Arc<Attributes>>,
    range: &Range,
    key_of: impl Fn(&Attributes) -> Attributes,
) -> (RangePage, usize) {
    let mut items = Vec::new();
    let mut bytes = 0;
    let mut last = None;
    for _ in 0..range.limit {
        let Some(item) = (if range.descending { ascending.next_back() } else { ascending.next() }) else {
            return (RangePage { items, next: None }, bytes);
        };
        let size = size_of(&item);
        if bytes + size > MAX_PAGE_BYTES {
            break;
        }
        bytes += size;
        if holds(&range.filter, &item) {
            items.push((*item).clone());
        }
        last = Some(item);
    }
    (RangePage { items, next: last.as_deref().map(key_of) }, bytes)
}

fn read_units(bytes: usize) -> f64 {
    bytes.div_ceil(READ_UNIT_BYTES).max(1) as f64
}
