//! The long lists and texts of a large subscription, which are an item of their own.
//!
//! DynamoDB bills each write on the whole item, and a failing subscription is written often. So its *details*, which
//! only its owner changes, are stored apart. One transaction writes both items, and the subscription names the stamp of
//! its details. Readers get the two as one.

use aws_sdk_dynamodb::types::{AttributeValue, Put, TransactWriteItem};

use super::item::{Attributes, Key, encode, number, text};
use super::{Item, Stored, TRIES, Table, back_off};
use crate::Result;

/// The attribute that names the details' stamp. No record has this field, so it is kept among the unknown ones.
const POINTER: &str = "detailsStamp";
/// The format that first stored details apart.
const FORMAT: u64 = 4;
/// Details of up to this many bytes stay where they are. They then add at most one unit to a write.
const ROOM: usize = 1024;

/// It sorts after every subscription, so an account's erasure removes it last.
pub(super) fn details_key(subscription: &Attributes) -> Key {
    let uid = subscription.get("uid").and_then(|uid| uid.as_s().ok()).map_or("", String::as_str);
    Key { pk: Key::of(subscription).pk, sk: format!("subdetails#{uid}") }
}

/// What is written of a record: its own attributes and the `unknown` ones, without details that are stored apart.
pub(super) fn encode_with<T: Item>(item: &T, stamp: &str, unknown: &Attributes) -> Result<Attributes> {
    let mut attributes: Attributes = unknown.clone().into_iter().chain(encode(item, stamp)?).collect();
    if unknown.contains_key(POINTER) {
        take_details::<T>(&mut attributes);
        attributes.insert("v".into(), number(item.version().max(FORMAT)));
    }
    Ok(attributes)
}

fn take_details<T: Item>(attributes: &mut Attributes) -> Attributes {
    T::DETAILS.iter().filter_map(|name| attributes.remove_entry(*name)).collect()
}

/// About what DynamoDB counts for `attributes`.
fn bytes_in(attributes: &Attributes) -> usize {
    fn bytes(value: &AttributeValue) -> usize {
        1 + match value {
            AttributeValue::S(text) | AttributeValue::N(text) => text.len(),
            AttributeValue::B(blob) => blob.as_ref().len(),
            AttributeValue::L(list) => list.iter().map(bytes).sum(),
            AttributeValue::M(map) => bytes_in(map),
            _ => 0,
        }
    }
    attributes.iter().map(|(name, value)| name.len() + bytes(value)).sum()
}

impl Table {
    /// Decides where the details of `new` are stored. Returns what must then be written together with it.
    pub(super) async fn place_details<T: Item>(
        &self,
        old: Option<&Stored<T>>,
        new: &mut Stored<T>,
    ) -> Result<Option<TransactWriteItem>> {
        if T::DETAILS.is_empty() {
            return Ok(None);
        }
        let mut rest = encode(&new.item, &new.stamp)?;
        let mut details = take_details::<T>(&mut rest);
        let apart = old.filter(|old| old.unknown.contains_key(POINTER));
        if let Some(old) = apart
            && take_details::<T>(&mut encode(&old.item, "")?) == details
        {
            return Ok(None);
        }
        if bytes_in(&details) <= ROOM || !self.has_reached_format(FORMAT).await? {
            new.unknown.remove(POINTER);
            return Ok(apart.map(|_| self.remove_step(&details_key(&rest))));
        }
        new.unknown.insert(POINTER.into(), text(&new.stamp));
        details.extend(details_key(&rest).attributes());
        details.extend([("v".into(), number(FORMAT)), ("stamp".into(), text(&new.stamp))]);
        details.extend(rest.remove_entry("tenant"));
        let put = Put::builder().table_name(&self.name).set_item(Some(details));
        Ok(Some(TransactWriteItem::builder().put(put.build().expect("has a table and an item")).build()))
    }

    /// `items` with the details that are stored apart. Those that have been deleted meanwhile are left out.
    pub(super) async fn with_details(&self, items: Vec<Attributes>) -> Result<Vec<Attributes>> {
        let keys: Vec<Key> = items.iter().filter(|item| item.contains_key(POINTER)).map(details_key).collect();
        if keys.is_empty() {
            return Ok(items);
        }
        let mut found = self.fetch_attributes(keys).await?;
        let mut whole = Vec::new();
        for item in items {
            let details = item.contains_key(POINTER).then(|| found.remove(&details_key(&item))).flatten();
            whole.extend(self.joined(item, details).await?);
        }
        Ok(whole)
    }

    /// A write can come between the two reads. If they never fit, the item is left as it is, and fails to decode alone.
    async fn joined(&self, mut item: Attributes, mut details: Option<Attributes>) -> Result<Option<Attributes>> {
        for tried in 0..TRIES {
            let Some(stamp) = item.get(POINTER) else { break };
            if let Some(mut details) = details.filter(|details| details.get("stamp") == Some(stamp)) {
                details.extend(item);
                return Ok(Some(details));
            }
            back_off(tried).await;
            let Some(fresh) = self.get_attributes(&Key::of(&item)).await? else { return Ok(None) };
            details = self.get_attributes(&details_key(&fresh)).await?;
            item = fresh;
        }
        Ok(Some(item))
    }
}
