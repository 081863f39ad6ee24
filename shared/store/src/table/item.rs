//! How a record becomes an item: its own fields, with keys, format version, etag, due time and TTL.

use std::ops::Deref;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_aux::serde_introspection::serde_introspect;
use serde_dynamo::AttributeValue;
use surehook_core::value::time::Time;

use crate::db::request::Condition;
use crate::db::value::{Attributes, ETAG, Key, new_etag, number, number_in, text, text_in, ttl};
use crate::error::{Error, Result};
use crate::table::shard::Shard;

/// The attributes that the table works out from a record: its format, its entry in the due index, and its expiry.
const DERIVED: [&str; 4] = ["v", "due", "sweep", "ttl"];
/// The attribute that holds the etag of a record's details, if they are stored apart. No record has a field of this
/// name.
pub(crate) const DETAILS_ETAG: &str = "detailsStamp";
/// The format that first stored details apart.
pub(crate) const DETAILS_FORMAT: u64 = 4;

/// A record that has a place in the table.
///
/// It must not use `#[serde(flatten)]`. Its fields would then count as unknown, and a cleared one would come back.
pub trait Item: Serialize + DeserializeOwned + Clone + Send + Sync {
    /// The latest format of this kind of item. Raise it only when an older reader would do harm with the item.
    const LATEST_FORMAT: u64 = 1;

    /// The fields that are stored in an item of their own if they are large.
    const DETAILS: &[&str] = &[];

    fn key(&self) -> Key;

    /// The earliest format whose readers do no harm with this very record.
    fn min_format(&self) -> u64 {
        Self::LATEST_FORMAT
    }

    /// The record's entry in the due index: the shard, and when the sweeper must look at the record. `None` if the
    /// record is owed no work.
    fn due(&self) -> Option<(Shard, Time)> {
        None
    }

    /// When DynamoDB may remove the item. An expired item can stay readable for days.
    fn expires(&self) -> Option<Time> {
        None
    }

    /// Whether `other`, found under the same key, is still this record, and not a later record that reuses the key.
    fn is_same(&self, _other: &Self) -> bool {
        true
    }
}

/// A record as it was read or written. A later write can be made conditional on it.
#[derive(Debug, Clone)]
pub struct Stored<T> {
    pub(crate) item: T,
    pub(crate) etag: String,
    /// The attributes that the record has no field for, such as those of a later version. Each rewrite keeps them.
    pub(crate) unknown: Attributes,
}

impl<T> Stored<T> {
    pub fn into_inner(self) -> T {
        self.item
    }

    /// Makes the record's next write leave out `attribute`, which an earlier version wrote and no running function
    /// reads.
    pub fn without(mut self, attribute: &str) -> Self {
        self.unknown.remove(attribute);
        self
    }

    /// Wraps a record that is yet to be written.
    pub(crate) fn new(item: T) -> Self {
        Self { item, etag: new_etag(), unknown: Attributes::new() }
    }

    /// Wraps `item` to be written in place of this record, with a new etag and the same unknown attributes.
    pub(crate) fn next_version(&self, item: T) -> Self {
        Self { item, etag: new_etag(), unknown: self.unknown.clone() }
    }

    /// Returns the condition that the item has not been written or deleted since this version.
    pub(crate) fn is_unchanged(&self) -> Condition {
        Condition::equals(ETAG, text(&self.etag))
    }
}

impl<T: Item> Stored<T> {
    /// Returns the item to write. It has the unknown attributes, and lacks details that are stored apart.
    pub(crate) fn attributes(&self) -> Result<Attributes> {
        let mut attributes = encode(&self.item, &self.etag)?;
        for (name, value) in &self.unknown {
            attributes.entry(name.clone()).or_insert_with(|| value.clone());
        }
        if self.unknown.contains_key(DETAILS_ETAG) {
            take_details::<T>(&mut attributes);
            attributes.insert("v".into(), number(self.item.min_format().max(DETAILS_FORMAT)));
        }
        Ok(attributes)
    }

    /// Returns the item as it was read, to work out what a write changes.
    ///
    /// The item's writer may have derived other attributes from the record than this version would. So the derived
    /// attributes are null here, which makes every write set or remove them.
    pub(crate) fn attributes_as_read(&self) -> Result<Attributes> {
        let mut attributes = self.attributes()?;
        attributes.extend(DERIVED.map(|name| (name.to_owned(), AttributeValue::Null(true))));
        Ok(attributes)
    }
}

impl<T> Deref for Stored<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.item
    }
}

/// Removes the fields of [`Item::DETAILS`] from `attributes`, and returns them.
pub(crate) fn take_details<T: Item>(attributes: &mut Attributes) -> Attributes {
    T::DETAILS.iter().filter_map(|name| attributes.remove_entry(*name)).collect()
}

pub(crate) fn encode<T: Item>(item: &T, etag: &str) -> Result<Attributes> {
    let value = serde_dynamo::to_attribute_value(item).map_err(Error::during("encode an item"))?;
    let AttributeValue::M(mut attributes) = value else { return Err(Error::new("encode an item", "it is no struct")) };
    attributes.extend(item.key().attributes());
    attributes.extend([("v".into(), number(item.min_format())), (ETAG.into(), text(etag))]);
    if let Some((shard, at)) = item.due() {
        attributes.extend([("due".into(), text(shard)), ("sweep".into(), number(at.millis()))]);
    }
    attributes.extend(item.expires().map(|time| ("ttl".into(), ttl(time))));
    Ok(attributes)
}

/// Turns an item into its record. Fails if the item is damaged, or has a later format than this version knows.
pub(crate) fn decode<T: Item>(attributes: Attributes) -> Result<Stored<T>> {
    let Key { pk, sk } = Key::of(&attributes);
    let unreadable = |why: String| Error::new("read an item", format!("{pk} {sk}: {why}"));
    if number_in(&attributes, "v").is_none_or(|version| version > T::LATEST_FORMAT) {
        return Err(unreadable("it was written by a later version of Surehook; upgrade".into()));
    }

    let etag = text_in(&attributes, ETAG).unwrap_or_default().to_owned();
    let fields = serde_introspect::<T>();
    let is_known = |name: &str| fields.contains(&name) || DERIVED.contains(&name) || ["pk", "sk", ETAG].contains(&name);
    #[expect(clippy::disallowed_methods, reason = "they go into another hash map")]
    let unknown = attributes.iter().filter(|(name, _)| !is_known(name));
    let unknown = unknown.map(|(name, value)| (name.clone(), value.clone())).collect();
    let item = serde_dynamo::from_attribute_value(AttributeValue::M(attributes));
    Ok(Stored { item: item.map_err(|error| unreadable(error.to_string()))?, etag, unknown })
}

/// Decodes `item`, or else logs the error and returns `None`, so that one bad item does not stop work on many.
pub(crate) fn decode_or_log<T: Item>(item: Attributes) -> Option<Stored<T>> {
    decode(item).inspect_err(|error| tracing::error!(%error, "an item is passed over")).ok()
}
