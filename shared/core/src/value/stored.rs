//! Helpers for the `serde` form of stored records. Limits apply to input, and never to a stored value: the limit may
//! have been different when the value was written.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};

/// A type that validates itself as input, and that can also be built from its stored form without those checks.
pub trait Unchecked {
    /// The stored form.
    type Raw: DeserializeOwned;

    fn unchecked(raw: Self::Raw) -> Self;
}

impl<T: Unchecked> Unchecked for Option<T> {
    type Raw = Option<T::Raw>;

    fn unchecked(raw: Self::Raw) -> Self {
        raw.map(T::unchecked)
    }
}

impl<T: Unchecked> Unchecked for Vec<T> {
    type Raw = Vec<T::Raw>;

    fn unchecked(raw: Self::Raw) -> Self {
        raw.into_iter().map(T::unchecked).collect()
    }
}

impl Unchecked for serde_json::Value {
    type Raw = Self;

    fn unchecked(raw: Self) -> Self {
        raw
    }
}

/// Deserializes a field of a stored record without validating it. For `deserialize_with`.
pub fn as_stored<'de, T: Unchecked, D: Deserializer<'de>>(from: D) -> Result<T, D::Error> {
    T::Raw::deserialize(from).map(T::unchecked)
}

/// Whether `count` is zero. For `skip_serializing_if`.
pub(crate) fn is_zero<T: Default + PartialEq>(count: &T) -> bool {
    *count == T::default()
}

/// Stores a field as JSON text, since DynamoDB would refuse some numbers, names and depths that JSON allows. Reading
/// the field back does not validate it.
pub mod as_json_text {
    use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

    use super::Unchecked;

    pub fn serialize<T: Serialize, S: Serializer>(field: &T, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(&serde_json::to_string(field).map_err(ser::Error::custom)?)
    }

    pub fn deserialize<'de, T: Unchecked, D: Deserializer<'de>>(from: D) -> Result<T, D::Error> {
        serde_json::from_str(&String::deserialize(from)?).map(T::unchecked).map_err(de::Error::custom)
    }
}
