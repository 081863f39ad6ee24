//! JSON that keeps each number as it was written, and the order of each object's members.
//!
//! A [`Value`] would turn `19.90` into `19.9`, round a number of 23 digits, and sort the members. `json!` goes through
//! a [`Value`], and so does the same to an [`ExactJson`] inside it. Only serializing straight to text is exact.

use std::fmt;
use std::ops::Index;
use std::str::FromStr;

use indexmap::IndexMap;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::Value;
use serde_json::value::RawValue;
use surehook_core::value::stored::Unchecked;

/// The deepest nesting that is read, which is also `serde_json`'s limit.
const MAX_DEPTH: usize = 128;

pub(crate) type Members = IndexMap<String, ExactJson>;

#[derive(Debug, Clone, Default)]
pub enum ExactJson {
    #[default]
    Null,
    Bool(bool),
    Number(Box<RawValue>),
    String(String),
    Array(Vec<Self>),
    Object(Box<Members>),
}

impl ExactJson {
    pub(crate) fn object<K: Into<String>>(members: impl IntoIterator<Item = (K, Self)>) -> Self {
        Self::Object(Box::new(members.into_iter().map(|(name, value)| (name.into(), value)).collect()))
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Self> {
        self.as_object()?.get(name)
    }

    pub fn as_bool(&self) -> Option<bool> {
        if let Self::Bool(value) = self { Some(*value) } else { None }
    }

    pub fn as_str(&self) -> Option<&str> {
        if let Self::String(text) = self { Some(text) } else { None }
    }

    pub(crate) fn as_array(&self) -> Option<&[Self]> {
        if let Self::Array(items) = self { Some(items) } else { None }
    }

    pub(crate) fn as_object(&self) -> Option<&Members> {
        if let Self::Object(members) = self { Some(members) } else { None }
    }

    pub fn as_object_mut(&mut self) -> Option<&mut Members> {
        if let Self::Object(members) = self { Some(members) } else { None }
    }

    /// An array's items. Any other value has none.
    pub fn items(&self) -> &[Self] {
        self.as_array().unwrap_or_default()
    }

    /// An object's members. Any other value has none.
    pub(crate) fn members(&self) -> impl Iterator<Item = (&String, &Self)> {
        self.as_object().into_iter().flatten()
    }

    /// The values right within an object or an array.
    pub(crate) fn children(&self) -> impl Iterator<Item = &Self> {
        self.members().map(|(_, value)| value).chain(self.items())
    }

    /// What a JSON Pointer leads to.
    pub(crate) fn pointer(&self, pointer: &str) -> Option<&Self> {
        pointer.split('/').skip(1).try_fold(self, |value, token| match value {
            Self::Array(items) => items.get(token.parse::<usize>().ok()?),
            _ => value.get(&token.replace("~1", "/").replace("~0", "~")),
        })
    }

    /// Converts to a [`Value`], which rounds numbers. Fails on a number that is out of range, such as `1e999`.
    pub fn to_value(&self) -> serde_json::Result<Value> {
        serde_json::from_str(&self.to_string())
    }

    fn read(raw: &RawValue, depth: usize) -> serde_json::Result<Self> {
        let text = raw.get();
        if depth > MAX_DEPTH {
            return Err(de::Error::custom(format!("is nested over {MAX_DEPTH} levels deep")));
        }
        Ok(match text.as_bytes()[0] {
            b'{' => Self::Object(Box::new(raw.deserialize_map(MembersVisitor { depth: depth + 1 })?)),
            b'[' => {
                let items: Vec<&RawValue> = serde_json::from_str(text)?;
                Self::Array(items.into_iter().map(|item| Self::read(item, depth + 1)).collect::<Result<_, _>>()?)
            }
            b'"' => Self::String(serde_json::from_str(text)?),
            b't' | b'f' => Self::Bool(text == "true"),
            b'n' => Self::Null,
            _ => Self::Number(raw.to_owned()),
        })
    }
}

/// Reads an object's members, which are nested `depth` levels deep.
struct MembersVisitor {
    depth: usize,
}

impl<'de> Visitor<'de> for MembersVisitor {
    type Value = Members;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Members, A::Error> {
        let mut members = Members::new();
        while let Some((name, raw)) = entries.next_entry::<String, &RawValue>()? {
            members.insert(name, ExactJson::read(raw, self.depth).map_err(de::Error::custom)?);
        }
        Ok(members)
    }
}

impl<'de> Deserialize<'de> for ExactJson {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::read(&Box::<RawValue>::deserialize(deserializer)?, 0).map_err(de::Error::custom)
    }
}

impl Serialize for ExactJson {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => serializer.serialize_unit(),
            Self::Bool(value) => value.serialize(serializer),
            Self::Number(text) => text.serialize(serializer),
            Self::String(text) => text.serialize(serializer),
            Self::Array(items) => items.serialize(serializer),
            Self::Object(members) => serializer.collect_map(members.iter()),
        }
    }
}

impl Unchecked for ExactJson {
    type Raw = Self;

    fn unchecked(raw: Self) -> Self {
        raw
    }
}

/// Two values are equal only if they are written alike: with the same digits, and with members in the same order.
impl PartialEq for ExactJson {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Null, Self::Null) => true,
            (Self::Bool(a), Self::Bool(b)) => a == b,
            (Self::Number(a), Self::Number(b)) => a.get() == b.get(),
            (Self::String(a), Self::String(b)) => a == b,
            (Self::Array(a), Self::Array(b)) => a == b,
            (Self::Object(a), Self::Object(b)) => a.iter().eq(b.iter()),
            _ => false,
        }
    }
}

/// A member that is not there is `null`.
impl Index<&str> for ExactJson {
    type Output = Self;

    fn index(&self, name: &str) -> &Self {
        static NULL: ExactJson = ExactJson::Null;
        self.get(name).unwrap_or(&NULL)
    }
}

/// Writes JSON without white space.
impl fmt::Display for ExactJson {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}

impl FromStr for ExactJson {
    type Err = serde_json::Error;

    fn from_str(text: &str) -> serde_json::Result<Self> {
        Self::read(serde_json::from_str(text)?, 0)
    }
}

impl From<Value> for ExactJson {
    fn from(value: Value) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Bool(value) => Self::Bool(value),
            Value::Number(number) => Self::Number(serde_json::value::to_raw_value(&number).expect("is JSON")),
            Value::String(text) => Self::String(text),
            Value::Array(items) => Self::Array(items.into_iter().map(Self::from).collect()),
            Value::Object(members) => Self::object(members.into_iter().map(|(name, value)| (name, value.into()))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_and_the_order_of_members_are_kept() {
        let text = r#"{"z":[19.90,-0,1E+2,1e999],"a":{"id":12345678901234567890123,"a/b":null},"t":true}"#;
        let json: ExactJson = format!(" {} ", text.replace(',', " ,\n ")).parse().unwrap();
        assert_eq!(json.to_string(), text);
        assert_eq!(json.pointer("/z/0").unwrap().to_string(), "19.90");
        assert_eq!(json.pointer("/a/a~1b"), Some(&ExactJson::Null));
        assert_ne!(json, text.replace("19.90", "19.9").parse().unwrap());
    }

    #[test]
    fn deep_nesting_is_refused_before_the_stack_ends() {
        let deep = "[".repeat(50_000) + &"]".repeat(50_000);
        assert!(deep.parse::<ExactJson>().unwrap_err().to_string().contains("levels deep"));
    }
}
