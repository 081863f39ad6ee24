//! Reading one item, or many by key.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::Ordering;

use aws_sdk_dynamodb::types::{ConsumedCapacity, KeysAndAttributes, ReturnConsumedCapacity};

use super::item::{Attributes, Key, decode};
use super::{Item, Stored, Table, back_off};
use crate::{Error, Result};

const MAX_BATCH_GET: usize = 100;

/// Items read together. Each is decoded when asked for, so a damaged one fails alone.
pub(super) struct Fetched(HashMap<Key, Attributes>);

impl Fetched {
    pub fn get<T: Item>(&self, key: &Key) -> Result<Option<Stored<T>>> {
        self.0.get(key).cloned().map(decode).transpose()
    }

    pub fn add(&mut self, more: Self) {
        self.0.extend(more.0);
    }

    /// `None` also if it cannot be read.
    pub fn readable<T: Item>(&self, key: &Key) -> Option<Stored<T>> {
        decode_or_log(self.0.get(key)?.clone())
    }
}

pub(super) fn decode_or_log<T: Item>(item: Attributes) -> Option<Stored<T>> {
    decode(item).inspect_err(|error| tracing::error!(%error, "an item is passed over")).ok()
}

impl Table {
    /// Adds what a read was billed to [`units_read`](Self::units_read).
    pub(super) fn count_read(&self, billed: impl IntoIterator<Item = ConsumedCapacity>) {
        let units: f64 = billed.into_iter().filter_map(|one| one.capacity_units).sum();
        self.units_read.fetch_add(units.ceil() as u64, Ordering::Relaxed);
    }

    pub(super) async fn get_attributes(&self, key: &Key) -> Result<Option<Attributes>> {
        let request = self.client.get_item().table_name(&self.name).set_key(Some(key.attributes()));
        let request = request.consistent_read(true).return_consumed_capacity(ReturnConsumedCapacity::Total);
        let reply = self.call(request.send()).await.map_err(Error::during("read from the table"))?;
        self.count_read(reply.consumed_capacity);
        Ok(reply.item)
    }

    pub(super) async fn get<T: Item>(&self, key: &Key) -> Result<Option<Stored<T>>> {
        let item = Vec::from_iter(self.get_attributes(key).await?);
        self.with_details(item).await?.pop().map(decode).transpose()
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
        let items = self.with_details(self.fetch_attributes(keys).await?.into_values().collect()).await?;
        Ok(Fetched(items.into_iter().map(|item| (Key::of(&item), item)).collect()))
    }

    /// The items as they are stored.
    pub(super) async fn fetch_attributes(
        &self,
        keys: impl IntoIterator<Item = Key>,
    ) -> Result<HashMap<Key, Attributes>> {
        // DynamoDB refuses a batch that names a key twice.
        let keys: HashSet<Key> = keys.into_iter().collect();
        let mut wanted: Vec<Attributes> = keys.iter().map(Key::attributes).collect();
        let (mut found, mut stalls) = (HashMap::new(), 0);
        let deadline = self.call_deadline();
        while !wanted.is_empty() {
            let batch = wanted.split_off(wanted.len().saturating_sub(MAX_BATCH_GET));
            let batch = KeysAndAttributes::builder().set_keys(Some(batch)).consistent_read(true).build();
            let request = self.client.batch_get_item().request_items(&self.name, batch.expect("has keys"));
            let request = request.return_consumed_capacity(ReturnConsumedCapacity::Total);
            let reply = self.call(request.send()).await.map_err(Error::during("read from the table"))?;
            self.count_read(reply.consumed_capacity.unwrap_or_default());
            let items = reply.responses.into_iter().flat_map(HashMap::into_values).flatten();
            let found_before = found.len();
            found.extend(items.map(|item| (Key::of(&item), item)));
            for unprocessed in reply.unprocessed_keys.into_iter().flat_map(HashMap::into_values) {
                wanted.extend(unprocessed.keys);
                // A reply also ends at 1 MB from one partition, which is progress and not a stall.
                stalls += u32::from(found.len() == found_before);
                if stalls > 0 && deadline.has_passed() {
                    return Err(Error::new("read from the table", "it keeps leaving keys unprocessed"));
                }
                back_off(stalls).await;
            }
        }
        Ok(found)
    }
}
