//! What can be asked of the database, and what it answers. A condition is data, and not a string.

use std::cmp::Ordering;
use std::ops::RangeInclusive;

use serde_dynamo::AttributeValue;

use crate::db::value::{Attributes, Key};

/// The most writes that one call takes.
pub const MAX_WRITES: usize = 25;

/// An attribute's name. Dots lead into maps, as in `state.pending`.
pub(crate) type AttributePath = &'static str;

/// What must hold of the stored item. A comparison with an attribute that is not there does not hold.
#[derive(Debug, Clone, PartialEq)]
pub enum Condition {
    Always,
    Has(AttributePath),
    Lacks(AttributePath),
    /// The attribute compares to the value in this way.
    Is(AttributePath, Ordering, AttributeValue),
    /// The attribute is a set with fewer members than this.
    SizeBelow(AttributePath, u32),
    /// The attribute is a set with this member.
    Contains(AttributePath, AttributeValue),
    Not(Box<Condition>),
    And(Box<Condition>, Box<Condition>),
    Or(Box<Condition>, Box<Condition>),
}

impl Condition {
    pub(crate) const EXISTS: Self = Self::Has("pk");
    pub(crate) const KEY_IS_FREE: Self = Self::Lacks("pk");

    pub(crate) fn equals(path: AttributePath, value: AttributeValue) -> Self {
        Self::Is(path, Ordering::Equal, value)
    }

    pub(crate) fn below(path: AttributePath, value: AttributeValue) -> Self {
        Self::Is(path, Ordering::Less, value)
    }

    pub(crate) fn above(path: AttributePath, value: AttributeValue) -> Self {
        Self::Is(path, Ordering::Greater, value)
    }

    pub(crate) fn negated(self) -> Self {
        Self::Not(Box::new(self))
    }

    pub(crate) fn and(self, other: Self) -> Self {
        Self::And(Box::new(self), Box::new(other))
    }

    pub(crate) fn or(self, other: Self) -> Self {
        Self::Or(Box::new(self), Box::new(other))
    }
}

/// What an update does to one attribute.
#[derive(Debug, Clone, PartialEq)]
pub enum AttributeUpdate {
    Set(String, AttributeValue),
    Remove(String),
    /// Adds to a number, or adds members to a set.
    Add(AttributePath, AttributeValue),
    /// Takes members out of a set.
    Subtract(AttributePath, AttributeValue),
}

impl AttributeUpdate {
    pub(crate) fn set(name: &str, value: AttributeValue) -> Self {
        Self::Set(name.to_owned(), value)
    }

    /// Makes the attribute `name` what it is in `item`, or removes it if `item` has none.
    pub(crate) fn copied_from(item: &Attributes, name: &str) -> Self {
        item.get(name).map_or_else(|| Self::Remove(name.to_owned()), |value| Self::set(name, value.clone()))
    }
}

/// A write whose answer is lost is made again. An insert or a put then finds its own etag, and still succeeds.
/// An update or a delete is simply made twice.
#[derive(Debug, Clone)]
pub enum Write {
    /// Refused if the key is taken.
    Insert {
        item: Attributes,
        /// Lets the second try at this write be refused by the first. That saves a read for each key that is taken.
        may_refuse_itself: bool,
    },
    /// Stores a whole item.
    Put {
        item: Attributes,
        condition: Condition,
        /// The item as the writer read it, which must fulfil `condition`. Only puts that have this can share a request.
        replaces: Option<Attributes>,
    },
    /// Creates the item if there is none, unless `condition` forbids that.
    Update {
        key: Key,
        updates: Vec<AttributeUpdate>,
        condition: Condition,
    },
    Delete {
        key: Key,
        condition: Condition,
    },
}

impl Write {
    pub(crate) fn insert(item: Attributes) -> Self {
        Self::Insert { item, may_refuse_itself: false }
    }

    pub(crate) fn put(item: Attributes, condition: Condition) -> Self {
        Self::Put { item, condition, replaces: None }
    }

    pub(crate) fn delete(key: Key) -> Self {
        Self::Delete { key, condition: Condition::Always }
    }

    /// Changes nothing, and cancels its transaction if `key` is taken.
    pub(crate) fn require_absent(key: Key) -> Self {
        Self::Delete { key, condition: Condition::Lacks("pk") }
    }

    pub fn key(&self) -> Key {
        match self {
            Self::Insert { item, .. } | Self::Put { item, .. } => Key::of(item),
            Self::Update { key, .. } | Self::Delete { key, .. } => key.clone(),
        }
    }
}

/// What came of one write.
#[derive(Debug, Clone, PartialEq)]
pub enum Written {
    Done,
    /// An update was made, and this is the item after it.
    Updated(Attributes),
    /// The write's condition did not hold.
    Refused,
}

impl Written {
    pub(crate) fn is_made(&self) -> bool {
        !matches!(self, Self::Refused)
    }
}

/// What came of a transaction.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Transacted {
    Done,
    /// The index of the first write whose condition did not hold.
    RefusedAt(usize),
}

/// A range of items in one partition.
#[derive(Debug, Clone)]
pub struct Range {
    pub keys: KeyRange,
    pub descending: bool,
    /// Where to go on: the `next` of the previous page.
    pub start: Option<Attributes>,
    /// The most items to look at, including those that `filter` leaves out.
    pub limit: usize,
    pub filter: Condition,
}

#[derive(Debug, Clone)]
pub enum KeyRange {
    Table {
        pk: String,
        sort_keys: RangeInclusive<String>,
    },
    /// An entry of the due index holds only its item's keys, its shard and its time.
    DueIndex {
        shard: String,
        millis: RangeInclusive<u64>,
    },
}

#[derive(Debug, Clone)]
pub struct RangePage {
    pub items: Vec<Attributes>,
    /// The key of the last item that was looked at, unless the range has ended.
    pub next: Option<Attributes>,
}
