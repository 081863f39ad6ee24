//! How a record becomes an item: its own fields, with keys, format version, stamp, due time and TTL.

use std::collections::HashMap;
use std::ops::Deref;
use std::str::FromStr;

use aws_sdk_dynamodb::types::AttributeValue;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_aux::serde_introspection::serde_introspect;
use surehook_core::Invalid;
use surehook_core::time::Time;

use super::Shard;
use crate::{Error, Result};

/// The attributes that the table adds to a record's own.
const BOOKKEEPING: [&str; 7] = ["pk", "sk", "v", "stamp", "due", "sweep", "ttl"];

pub(super) type Attributes = HashMap<String, AttributeValue>;

pub(super) fn text(value: impl ToString) -> AttributeValue {
    AttributeValue::S(value.to_string())
}

pub(super) fn number(value: impl Into<u64>) -> AttributeValue {
    AttributeValue::N(value.into().to_string())
}

/// For the counters, which are updated in place and are no [`Item`]s.
pub(super) fn counter_version() -> AttributeValue {
    number(1u32)
}

/// TTL counts in seconds, and must not strike early.
pub(super) fn ttl(time: Time) -> AttributeValue {
    number(time.unix_seconds() + 1)
}

pub(super) fn number_in(attributes: &Attributes, name: &str) -> Option<u64> {
    attributes.get(name)?.as_n().ok()?.parse().ok()
}

fn text_in(attributes: &Attributes, name: &str) -> String {
    attributes.get(name).and_then(|value| value.as_s().ok()).cloned().unwrap_or_default()
}

/// One id of an item, without reading the rest. Deleting and erasing need no more.
pub(super) fn id_in<T: FromStr<Err = Invalid>>(attributes: &Attributes, name: &str) -> Result<T> {
    text_in(attributes, name).parse().map_err(Error::during("read an item's id"))
}

pub(super) fn new_stamp() -> String {
    hex::encode(rand::random::<[u8; 8]>())
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Key {
    pub(super) pk: String,
    pub(super) sk: String,
}

impl Key {
    pub(super) fn of(attributes: &Attributes) -> Self {
        Self { pk: text_in(attributes, "pk"), sk: text_in(attributes, "sk") }
    }

    pub(super) fn attributes(&self) -> Attributes {
        HashMap::from([("pk".into(), text(&self.pk)), ("sk".into(), text(&self.sk))])
    }
}

/// A record that has a place in the table.
pub trait Item: Serialize + DeserializeOwned + Clone + Send + Sync {
    /// The format of this kind of item. Raise it only when an older reader would do harm with it.
    const VERSION: u64 = 1;

    /// The fields that are [stored apart](super::details) if they are large.
    const DETAILS: &[&str] = &[];

    fn key(&self) -> Key;

    /// The earliest format whose readers do no harm with this very item.
    fn version(&self) -> u64 {
        Self::VERSION
    }

    /// When the sweeper must look at it, if ever.
    fn due(&self) -> Option<(Shard, Time)> {
        None
    }

    /// From when DynamoDB may remove it. It can stay readable for days after.
    fn expires(&self) -> Option<Time> {
        None
    }

    /// Whether `other`, found under the same key, is still this thing and not a namesake.
    fn is_same(&self, _other: &Self) -> bool {
        true
    }
}

/// A record as it was read or written, which a later write can be made conditional on.
#[derive(Debug, Clone)]
pub struct Stored<T> {
    pub(super) item: T,
    pub(super) stamp: String,
    /// The fields that a later version wrote. Each rewrite keeps them.
    pub(super) unknown: Attributes,
}

impl<T> Stored<T> {
    pub fn into_inner(self) -> T {
        self.item
    }

    /// The same stored item, with `item` as the record that is to be written.
    pub fn changed_to(&self, item: T) -> Self {
        Self { item, stamp: self.stamp.clone(), unknown: self.unknown.clone() }
    }

    /// Its next write leaves out `field`, which an earlier version wrote and no running one reads.
    pub fn without(mut self, field: &str) -> Self {
        self.unknown.remove(field);
        self
    }

    /// A record that is yet to be written.
    pub(super) fn new(item: T) -> Self {
        Self { item, stamp: new_stamp(), unknown: Attributes::new() }
    }
}

impl<T> Deref for Stored<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.item
    }
}

pub(super) fn encode<T: Item>(item: &T, stamp: &str) -> Result<Attributes> {
    let mut attributes: Attributes = serde_dynamo::to_item(item).map_err(Error::during("encode an item"))?;
    attributes.extend(item.key().attributes());
    attributes.extend([("v".into(), number(item.version())), ("stamp".into(), text(stamp))]);
    if let Some((shard, at)) = item.due() {
        attributes.extend([("due".into(), text(shard)), ("sweep".into(), number(at.millis()))]);
    }
    attributes.extend(item.expires().map(|time| ("ttl".into(), ttl(time))));
    Ok(attributes)
}

pub(super) fn decode<T: Item>(attributes: Attributes) -> Result<Stored<T>> {
    let Key { pk, sk } = Key::of(&attributes);
    let unreadable = |why: String| Error::new("read an item", format!("{pk} {sk}: {why}"));
    if number_in(&attributes, "v").is_none_or(|version| version > T::VERSION) {
        return Err(unreadable("it was written by a later version of Surehook; upgrade".into()));
    }
    let (stamp, fields) = (text_in(&attributes, "stamp"), serde_introspect::<T>());
    let is_unknown = |name: &str| !fields.contains(&name) && !BOOKKEEPING.contains(&name);
    let unknown = attributes.iter().filter(|(name, _)| is_unknown(name));
    let unknown = unknown.map(|(name, value)| (name.clone(), value.clone())).collect();
    let item = serde_dynamo::from_item(attributes).map_err(|error| unreadable(error.to_string()))?;
    Ok(Stored { item, stamp, unknown })
}
