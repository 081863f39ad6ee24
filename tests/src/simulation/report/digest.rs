//! Hashes all of a call or an answer, whatever the order in which its hash maps hold their entries.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::mem::discriminant;

use axum::body::Bytes;
use axum::http::HeaderMap;
use serde_dynamo::AttributeValue;
use surehook_store::db::request::{AttributeUpdate, Condition, KeyRange, Range, RangePage, Transacted, Write, Written};
use surehook_store::db::value::{Attributes, Key};
use surehook_store::error::Result;
use surehook_store::queue::Message;

use crate::simulation::cloud::queue::QueueName;

pub(crate) trait Digest {
    fn digest(&self, hasher: &mut DefaultHasher);
}

macro_rules! digest_by_hash {
    ($($type:ty),*) => {$(
        impl Digest for $type {
            fn digest(&self, hasher: &mut DefaultHasher) {
                self.hash(hasher);
            }
        }
    )*};
}
digest_by_hash!(bool, u16, u64, usize, str, String, Bytes, Key, QueueName);

impl<T: Digest + ?Sized> Digest for &T {
    fn digest(&self, hasher: &mut DefaultHasher) {
        (**self).digest(hasher);
    }
}

impl<T: Digest> Digest for [T] {
    fn digest(&self, hasher: &mut DefaultHasher) {
        self.len().hash(hasher);
        self.iter().for_each(|one| one.digest(hasher));
    }
}

impl<T: Digest> Digest for Vec<T> {
    fn digest(&self, hasher: &mut DefaultHasher) {
        self.as_slice().digest(hasher);
    }
}

impl<T: Digest> Digest for Option<T> {
    fn digest(&self, hasher: &mut DefaultHasher) {
        self.as_slice().digest(hasher);
    }
}

impl<T: Digest> Digest for Result<T> {
    fn digest(&self, hasher: &mut DefaultHasher) {
        (self.as_ref().ok(), self.as_ref().err().map(ToString::to_string)).digest(hasher);
    }
}

impl<A: Digest, B: Digest> Digest for (A, B) {
    fn digest(&self, hasher: &mut DefaultHasher) {
        self.0.digest(hasher);
        self.1.digest(hasher);
    }
}

impl<A: Digest, B: Digest, C: Digest> Digest for (A, B, C) {
    fn digest(&self, hasher: &mut DefaultHasher) {
        ((&self.0, &self.1), &self.2).digest(hasher);
    }
}

impl Digest for HeaderMap {
    fn digest(&self, hasher: &mut DefaultHasher) {
        self.iter().for_each(|header| header.hash(hasher));
    }
}

impl Digest for Message {
    fn digest(&self, hasher: &mut DefaultHasher) {
        (&self.body, &self.group, self.delay.seconds()).hash(hasher);
    }
}

impl Digest for Attributes {
    fn digest(&self, hasher: &mut DefaultHasher) {
        let of_entry = |entry: (&String, &AttributeValue)| {
            let mut own = DefaultHasher::new();
            entry.digest(&mut own);
            own.finish()
        };
        self.iter().map(of_entry).fold(0, u64::wrapping_add).hash(hasher);
    }
}

impl Digest for AttributeValue {
    fn digest(&self, hasher: &mut DefaultHasher) {
        discriminant(self).hash(hasher);
        match self {
            Self::S(text) | Self::N(text) => text.hash(hasher),
            Self::Bool(flag) | Self::Null(flag) => flag.hash(hasher),
            Self::B(bytes) => bytes.hash(hasher),
            Self::Ss(members) | Self::Ns(members) => members.hash(hasher),
            Self::Bs(members) => members.hash(hasher),
            Self::L(list) => list.digest(hasher),
            Self::M(map) => map.digest(hasher),
        }
    }
}

impl Digest for Condition {
    fn digest(&self, hasher: &mut DefaultHasher) {
        discriminant(self).hash(hasher);
        match self {
            Self::Always => {}
            Self::Has(path) | Self::Lacks(path) => path.hash(hasher),
            Self::Is(path, order, value) => (path, *order as usize, value).digest(hasher),
            Self::SizeBelow(path, size) => (path, size).hash(hasher),
            Self::Contains(path, member) => (path, member).digest(hasher),
            Self::Not(inner) => inner.digest(hasher),
            Self::And(left, right) | Self::Or(left, right) => (&**left, &**right).digest(hasher),
        }
    }
}

impl Digest for AttributeUpdate {
    fn digest(&self, hasher: &mut DefaultHasher) {
        discriminant(self).hash(hasher);
        match self {
            Self::Set(name, value) => (name, value).digest(hasher),
            Self::Remove(name) => name.hash(hasher),
            Self::Add(name, value) | Self::Subtract(name, value) => (name, value).digest(hasher),
        }
    }
}

impl Digest for Write {
    fn digest(&self, hasher: &mut DefaultHasher) {
        discriminant(self).hash(hasher);
        match self {
            Self::Insert { item, may_refuse_itself } => (item, may_refuse_itself).digest(hasher),
            Self::Put { item, condition, replaces } => (item, condition, replaces).digest(hasher),
            Self::Update { key, updates, condition } => (key, updates, condition).digest(hasher),
            Self::Delete { key, condition } => (key, condition).digest(hasher),
        }
    }
}

impl Digest for Written {
    fn digest(&self, hasher: &mut DefaultHasher) {
        discriminant(self).hash(hasher);
        if let Self::Updated(item) = self {
            item.digest(hasher);
        }
    }
}

impl Digest for Transacted {
    fn digest(&self, hasher: &mut DefaultHasher) {
        format!("{self:?}").hash(hasher);
    }
}

impl Digest for Range {
    fn digest(&self, hasher: &mut DefaultHasher) {
        let Self { keys, descending, start, limit, filter } = self;
        match keys {
            KeyRange::Table { pk, sort_keys } => (pk, sort_keys).hash(hasher),
            KeyRange::DueIndex { shard, millis } => (shard, millis).hash(hasher),
        }
        ((descending, limit), start, filter).digest(hasher);
    }
}

impl Digest for RangePage {
    fn digest(&self, hasher: &mut DefaultHasher) {
        (&self.items, &self.next).digest(hasher);
    }
}
