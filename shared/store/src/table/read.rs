//! Reading one item, or many by key.

use std::collections::{BTreeMap, BTreeSet};

use crate::db::request::{Range, RangePage};
use crate::db::value::{Attributes, Key};
use crate::error::Result;
use crate::table::details::with_details;
use crate::table::item::{Item, Stored, decode, decode_or_log};
use crate::table::{Table, implied};

/// Items that were read together. Each is decoded when it is asked for, so a damaged one fails alone.
pub(crate) struct Fetched(BTreeMap<Key, Attributes>);

impl Fetched {
    pub(crate) fn get<T: Item>(&self, key: &Key) -> Result<Option<Stored<T>>> {
        self.0.get(key).cloned().map(decode).transpose()
    }

    /// Returns the record under `key`, or `None` if there is none or it cannot be decoded.
    pub(crate) fn readable<T: Item>(&self, key: &Key) -> Option<Stored<T>> {
        decode_or_log(self.0.get(key)?.clone())
    }

    pub(crate) fn add(&mut self, more: Self) {
        self.0.extend(more.0);
    }
}

impl Table {
    pub(crate) async fn get<T: Item>(&self, key: &Key) -> Result<Option<Stored<T>>> {
        let item = Vec::from_iter(self.get_attributes(key).await?);
        with_details(self, item).await?.pop().map(decode).transpose()
    }

    /// Reads `item` again. Returns `None` if it is gone, or another record has taken its key.
    pub async fn reload<T: Item>(&self, item: &T) -> Result<Option<Stored<T>>> {
        Ok(self.get(&item.key()).await?.filter(|found| item.is_same(found)))
    }

    /// Returns the records that exist under `keys`, in the order of `keys`.
    pub(crate) async fn get_all<T: Item>(&self, keys: Vec<Key>) -> Result<Vec<Stored<T>>> {
        let fetched = self.fetch(keys.clone()).await?;
        keys.iter().filter_map(|key| fetched.get(key).transpose()).collect()
    }

    /// Reads items of any kinds together.
    pub(crate) async fn fetch(&self, keys: Vec<Key>) -> Result<Fetched> {
        let items = with_details(self, self.fetch_attributes(keys).await?).await?;
        Ok(Fetched(items.into_iter().map(|item| (Key::of(&item), item)).collect()))
    }

    /// Returns one item as it is stored, without details that are stored apart.
    pub(crate) async fn get_attributes(&self, key: &Key) -> Result<Option<Attributes>> {
        Ok(self.db.get(vec![key.clone()], &self.calls).await?.pop().map(implied::put_back))
    }

    /// Returns the items under `keys` as they are stored, in no order. A key may be given twice.
    pub(crate) async fn fetch_attributes(&self, keys: Vec<Key>) -> Result<Vec<Attributes>> {
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        let items = self.db.get(Vec::from_iter(BTreeSet::from_iter(keys)), &self.calls).await?;
        Ok(items.into_iter().map(implied::put_back).collect())
    }

    pub(crate) async fn read_range(&self, range: Range) -> Result<RangePage> {
        let RangePage { items, next } = self.db.query(range, &self.calls).await?;
        Ok(RangePage { items: items.into_iter().map(implied::put_back).collect(), next })
    }
}
