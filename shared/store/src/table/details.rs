//! The long lists and texts of a large subscription, which are an item of their own.
//!
//! DynamoDB bills each write on the whole item, and a failing subscription is written often. So its *details*, which
//! only its owner changes, are stored apart. One transaction writes both items, and the subscription holds the etag of
//! its details. Readers get the two as one.

use std::collections::BTreeMap;

use serde_dynamo::AttributeValue;

use crate::db::request::{Condition, Write};
use crate::db::value::{Attributes, ETAG, Key, number, text, text_in};
use crate::error::Result;
use crate::retry::Tries;
use crate::table::Table;
use crate::table::gate::has_reached_format;
use crate::table::item::{DETAILS_ETAG, DETAILS_FORMAT, Item, Stored, encode, take_details};

/// Details of up to this many bytes stay in their record. They then add at most one unit to a write.
const MAX_INLINE_BYTES: usize = 1024;

/// Returns the key of a subscription's details. It sorts after every subscription, so an account's erasure removes the
/// details last.
pub(crate) fn details_key(subscription: &Attributes) -> Key {
    let uid = text_in(subscription, "uid").unwrap_or_default();
    Key { pk: Key::of(subscription).pk, sk: format!("subdetails#{uid}") }
}

/// Estimates the size that DynamoDB bills for `attributes`.
#[expect(clippy::disallowed_methods, reason = "a sum is the same in any order")]
fn bytes_in(attributes: &Attributes) -> usize {
    fn bytes(value: &AttributeValue) -> usize {
        1 + match value {
            AttributeValue::S(text) | AttributeValue::N(text) => text.len(),
            AttributeValue::B(blob) => blob.len(),
            AttributeValue::L(list) => list.iter().map(bytes).sum(),
            AttributeValue::M(map) => bytes_in(map),
            _ => 0,
        }
    }
    attributes.iter().map(|(name, value)| name.len() + bytes(value)).sum()
}

/// Decides whether the details of `new` are stored apart, and notes that on `new`. Returns the write that stores or
/// deletes the item of details, if one is needed. That write and the write of `new` belong in one transaction.
pub(crate) async fn place_details<T: Item>(
    table: &Table,
    old: Option<&Stored<T>>,
    new: &mut Stored<T>,
) -> Result<Option<Write>> {
    if T::DETAILS.is_empty() {
        return Ok(None);
    }
    let mut rest = encode(&new.item, &new.etag)?;
    let mut details = take_details::<T>(&mut rest);
    let stored_apart = old.filter(|old| old.unknown.contains_key(DETAILS_ETAG));
    if let Some(old) = stored_apart
        && take_details::<T>(&mut encode(&old.item, "")?) == details
    {
        return Ok(None);
    }

    if bytes_in(&details) <= MAX_INLINE_BYTES || !has_reached_format(table, DETAILS_FORMAT).await? {
        new.unknown.remove(DETAILS_ETAG);
        return Ok(stored_apart.map(|_| Write::delete(details_key(&rest))));
    }

    new.unknown.insert(DETAILS_ETAG.into(), text(&new.etag));
    details.extend(details_key(&rest).attributes());
    details.extend([("v".into(), number(DETAILS_FORMAT)), (ETAG.into(), text(&new.etag))]);
    details.extend(rest.remove_entry("tenant"));
    Ok(Some(Write::put(details, Condition::Always)))
}

/// Adds to `items` the details that are stored apart. An item that has been deleted meanwhile is left out.
pub(crate) async fn with_details(table: &Table, items: Vec<Attributes>) -> Result<Vec<Attributes>> {
    let keys: Vec<Key> = items.iter().filter(|item| item.contains_key(DETAILS_ETAG)).map(details_key).collect();
    if keys.is_empty() {
        return Ok(items);
    }
    let found = table.fetch_attributes(keys).await?.into_iter();
    let mut found: BTreeMap<Key, Attributes> = found.map(|details| (Key::of(&details), details)).collect();

    let mut complete = Vec::new();
    for item in items {
        let details = if item.contains_key(DETAILS_ETAG) { found.remove(&details_key(&item)) } else { None };
        complete.extend(join_details(table, item, details).await?);
    }
    Ok(complete)
}

/// Merges `item` with its `details`, or returns `None` if the item has been deleted.
///
/// A write can come between the reads of an item and of its details, so both are read again until their etags match. If
/// they never do, the item is returned without its details, and only that item fails to decode.
async fn join_details(
    table: &Table,
    mut item: Attributes,
    mut details: Option<Attributes>,
) -> Result<Option<Attributes>> {
    let mut tries = Tries::to("read a subscription's details");
    while let Some(etag) = item.get(DETAILS_ETAG) {
        if let Some(mut details) = details.filter(|details| details.get(ETAG) == Some(etag)) {
            details.extend(item);
            return Ok(Some(details));
        }
        if tries.lost().await.is_err() {
            break;
        }
        let Some(fresh) = table.get_attributes(&Key::of(&item)).await? else { return Ok(None) };
        details = table.get_attributes(&details_key(&fresh)).await?;
        item = fresh;
    }
    Ok(Some(item))
}
