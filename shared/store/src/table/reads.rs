//! Reading one item, many by key, or a range of one partition.

use std::collections::{HashMap, HashSet, VecDeque};
use std::marker::PhantomData;

use aws_sdk_dynamodb::types::KeysAndAttributes;

use super::item::{Attributes, Key, decode, text};
use super::{Item, Stored, TRIES, Table, back_off};
use crate::{Error, Result};

const MAX_BATCH_GET: usize = 100;

/// Items read together. Each is decoded when asked for, so a damaged one fails alone.
pub(super) struct Fetched(HashMap<Key, Attributes>);

impl Fetched {
    pub fn get<T: Item>(&self, key: &Key) -> Result<Option<Stored<T>>> {
        self.0.get(key).cloned().map(decode).transpose()
    }

    /// `None` also if it cannot be read.
    pub fn readable<T: Item>(&self, key: &Key) -> Option<Stored<T>> {
        decode_or_log(self.0.get(key)?.clone())
    }
}

fn decode_or_log<T: Item>(item: Attributes) -> Option<Stored<T>> {
    decode(item).inspect_err(|error| tracing::error!(%error, "an item is passed over")).ok()
}

impl Table {
    pub(super) async fn get_attributes(&self, key: &Key) -> Result<Option<Attributes>> {
        let request = self.client.get_item().table_name(&self.name).set_key(Some(key.attributes()));
        Ok(self.call(request.consistent_read(true).send()).await.map_err(Error::during("read from the table"))?.item)
    }

    pub(super) async fn get<T: Item>(&self, key: &Key) -> Result<Option<Stored<T>>> {
        self.get_attributes(key).await?.map(decode).transpose()
    }

    /// The record as it is now, unless it is gone.
    pub async fn reload<T: Item>(&self, item: &T) -> Result<Option<Stored<T>>> {
        Ok(self.get(&item.key()).await?.filter(|found| item.is_same(found)))
    }

    /// Those of `keys` that have an item, in their order.
    pub(super) async fn get_all<T: Item>(&self, keys: Vec<Key>) -> Result<Vec<Stored<T>>> {
        let fetched = self.fetch(keys.clone()).await?;
        keys.iter().filter_map(|key| fetched.get(key).transpose()).collect()
    }

    pub(super) async fn fetch(&self, keys: impl IntoIterator<Item = Key>) -> Result<Fetched> {
        // DynamoDB refuses a batch that names a key twice.
        let keys: HashSet<Key> = keys.into_iter().collect();
        let mut wanted: Vec<Attributes> = keys.iter().map(Key::attributes).collect();
        let (mut found, mut stalls) = (HashMap::new(), 0);
        while !wanted.is_empty() {
            let batch = wanted.split_off(wanted.len().saturating_sub(MAX_BATCH_GET));
            let batch = KeysAndAttributes::builder().set_keys(Some(batch)).consistent_read(true).build();
            let request = self.client.batch_get_item().request_items(&self.name, batch.expect("has keys"));
            let reply = self.call(request.send()).await.map_err(Error::during("read from the table"))?;
            let items = reply.responses.into_iter().flat_map(HashMap::into_values).flatten();
            let found_before = found.len();
            found.extend(items.map(|item| (Key::of(&item), item)));
            for unprocessed in reply.unprocessed_keys.into_iter().flat_map(HashMap::into_values) {
                wanted.extend(unprocessed.keys);
                // A reply also ends at 1 MB from one partition, which is progress and not a stall.
                stalls += u32::from(found.len() == found_before);
                if stalls == TRIES {
                    return Err(Error::new("read from the table", "it keeps leaving keys unprocessed"));
                }
                back_off(stalls).await;
            }
        }
        Ok(Fetched(found))
    }

    /// The items of partition `pk` whose sort keys lie from `from` to `to`, both included.
    pub(super) fn walk<T>(&self, pk: String, from: impl ToString, to: impl ToString) -> Walk<'_, T> {
        let (from, to) = (from.to_string(), to.to_string());
        Walk {
            table: self,
            done: from > to,
            pk,
            from,
            to,
            forward: true,
            after: None,
            size: 200,
            ready: VecDeque::new(),
            kind: PhantomData,
        }
    }

    pub(super) fn walk_prefix<T>(&self, pk: String, prefix: &str) -> Walk<'_, T> {
        // No key holds a character from `~` on.
        self.walk(pk, prefix, format!("{prefix}~"))
    }
}

/// A range of items, read a page at a time.
pub struct Walk<'a, T> {
    table: &'a Table,
    pk: String,
    from: String,
    to: String,
    forward: bool,
    after: Option<String>,
    size: usize,
    done: bool,
    ready: VecDeque<Attributes>,
    kind: PhantomData<T>,
}

impl<T> Walk<'_, T> {
    pub(super) fn forward(self) -> Self {
        Self { forward: true, ..self }
    }

    pub(super) fn backward(self) -> Self {
        Self { forward: false, ..self }
    }

    /// Backward if `descending`.
    pub(super) fn in_order(self, descending: bool) -> Self {
        Self { forward: !descending, ..self }
    }

    /// Starts just past the sort key `key`, which may lie outside the range.
    pub(super) fn after(mut self, key: Option<impl ToString>) -> Self {
        let Some(key) = key.map(|key| key.to_string()) else { return self };
        let (is_past_end, is_before_start) =
            if self.forward { (key >= self.to, key < self.from) } else { (key <= self.from, key > self.to) };
        self.done |= is_past_end;
        self.after = (!is_before_start).then_some(key);
        self
    }

    /// Reads this many items at a time.
    pub fn in_pages_of(self, size: usize) -> Self {
        Self { size: size.max(1), ..self }
    }

    /// Whether there may be items after those that it has given.
    pub fn has_more(&self) -> bool {
        !self.done || !self.ready.is_empty()
    }

    async fn fill(&mut self) -> Result<()> {
        // A page can be empty and still have a next key.
        while self.ready.is_empty() && !self.done {
            let start = self.after.take().map(|sk| Key { pk: self.pk.clone(), sk }.attributes());
            let request = (self.table.client.query().table_name(&self.table.name))
                .key_condition_expression("pk = :pk AND sk BETWEEN :from AND :to")
                .expression_attribute_values(":pk", text(&self.pk))
                .expression_attribute_values(":from", text(&self.from))
                .expression_attribute_values(":to", text(&self.to))
                .scan_index_forward(self.forward)
                .set_exclusive_start_key(start)
                .limit(self.size as i32)
                .consistent_read(true);
            let reply = self.table.call(request.send()).await.map_err(Error::during("query the table"))?;
            self.after = reply.last_evaluated_key.map(|key| Key::of(&key).sk);
            self.done = self.after.is_none();
            self.ready.extend(reply.items.into_iter().flatten());
        }
        Ok(())
    }

    /// The next page, which is empty only at the end.
    pub(super) async fn raw_page(&mut self) -> Result<Vec<Attributes>> {
        self.fill().await?;
        Ok(self.ready.drain(..).collect())
    }
}

impl<T: Item> Walk<'_, T> {
    pub async fn next(&mut self) -> Result<Option<Stored<T>>> {
        self.fill().await?;
        self.ready.pop_front().map(decode).transpose()
    }

    /// The next page, which is empty only at the end.
    pub async fn page(&mut self) -> Result<Vec<Stored<T>>> {
        self.raw_page().await?.into_iter().map(decode).collect()
    }

    /// The same without those that cannot be read, so that one of them does not stop a job over many.
    pub(super) async fn readable_page(&mut self) -> Result<Vec<Stored<T>>> {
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
