//! An item's key and attributes.

use std::str::FromStr;

use serde_dynamo::AttributeValue;
use surehook_core::value::invalid::Invalid;
use surehook_core::value::time::Time;

use crate::entropy;
use crate::error::{Error, Result};

/// The attribute that holds an item's etag.
pub const ETAG: &str = "stamp";

/// Sorts before every sort key in the table.
pub(crate) const MIN_SORT_KEY: &str = "!";
/// Sorts after every sort key in the table.
pub(crate) const MAX_SORT_KEY: &str = "~";

#[expect(clippy::disallowed_types, reason = "a nested map is of this type too, and nothing goes by their order")]
pub type Attributes = std::collections::HashMap<String, AttributeValue>;

#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Key {
    /// The partition key.
    pub pk: String,
    /// The sort key.
    pub sk: String,
}

impl Key {
    pub fn of(item: &Attributes) -> Self {
        let part = |name: &str| text_in(item, name).unwrap_or_default().to_owned();
        Self { pk: part("pk"), sk: part("sk") }
    }

    pub fn attributes(&self) -> Attributes {
        Attributes::from([("pk".into(), text(&self.pk)), ("sk".into(), text(&self.sk))])
    }
}

pub(crate) fn text(value: impl ToString) -> AttributeValue {
    AttributeValue::S(value.to_string())
}

pub(crate) fn number(value: impl Into<u64>) -> AttributeValue {
    AttributeValue::N(value.into().to_string())
}

pub(crate) fn text_set(values: impl IntoIterator<Item = impl ToString>) -> AttributeValue {
    AttributeValue::Ss(values.into_iter().map(|value| value.to_string()).collect())
}

/// Returns `time` as a value for the attribute `ttl`, which counts in seconds. The time is rounded up.
pub(crate) fn ttl(time: Time) -> AttributeValue {
    number(time.unix_seconds() + 1)
}

pub(crate) fn new_etag() -> String {
    hex::encode(entropy::random::<[u8; 8]>())
}

pub(crate) fn as_text(value: &AttributeValue) -> Option<&str> {
    if let AttributeValue::S(text) = value { Some(text) } else { None }
}

pub(crate) fn as_map(value: &AttributeValue) -> Option<&Attributes> {
    if let AttributeValue::M(map) = value { Some(map) } else { None }
}

pub(crate) fn text_in<'a>(item: &'a Attributes, name: &str) -> Option<&'a str> {
    as_text(item.get(name)?)
}

pub(crate) fn map_in<'a>(item: &'a Attributes, name: &str) -> Option<&'a Attributes> {
    as_map(item.get(name)?)
}

pub(crate) fn list_in<'a>(item: &'a Attributes, name: &str) -> Option<&'a [AttributeValue]> {
    if let AttributeValue::L(list) = item.get(name)? { Some(list) } else { None }
}

pub(crate) fn number_in(item: &Attributes, name: &str) -> Option<u64> {
    if let AttributeValue::N(digits) = item.get(name)? { digits.parse().ok() } else { None }
}

/// Reads one id from an item, even if the rest of the item cannot be decoded.
pub(crate) fn id_in<T: FromStr<Err = Invalid>>(item: &Attributes, name: &str) -> Result<T> {
    text_in(item, name).unwrap_or_default().parse().map_err(Error::during("read an item's id"))
}
