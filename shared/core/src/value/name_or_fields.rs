//! Input that is either a name, such as a preset's, or an object.

use std::fmt;
use std::marker::PhantomData;

use serde::de::IntoDeserializer;
use serde::de::value::MapAccessDeserializer;
use serde::{Deserialize, Deserializer, de};

use crate::value::invalid::Invalid;

pub enum NameOrFields<N, F> {
    Name(N),
    Fields(F),
}

impl<'de, N: Deserialize<'de>, F: Deserialize<'de>> NameOrFields<N, F> {
    /// Deserializes a name or an object. `expected` describes both, for the error about any other value. An untagged
    /// enum would not do, since its error hides which field is wrong.
    pub fn read<D: Deserializer<'de>>(from: D, expected: &'static str) -> Result<Self, D::Error> {
        from.deserialize_any(NameOrFieldsVisitor { expected, output: PhantomData })
    }
}

impl<'de, N: Deserialize<'de>, F: Deserialize<'de>> Deserialize<'de> for NameOrFields<N, F> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Self::read(from, "a name, or an object")
    }
}

struct NameOrFieldsVisitor<N, F> {
    expected: &'static str,
    output: PhantomData<(N, F)>,
}

impl<'de, N: Deserialize<'de>, F: Deserialize<'de>> de::Visitor<'de> for NameOrFieldsVisitor<N, F> {
    type Value = NameOrFields<N, F>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.expected)
    }

    fn visit_str<E: de::Error>(self, name: &str) -> Result<Self::Value, E> {
        N::deserialize(name.into_deserializer()).map(NameOrFields::Name)
    }

    fn visit_map<M: de::MapAccess<'de>>(self, map: M) -> Result<Self::Value, M::Error> {
        F::deserialize(MapAccessDeserializer::new(map)).map(NameOrFields::Fields)
    }
}

/// Parses a name or a JSON object from a setting or a command-line flag, where a name has no quotes.
pub(crate) fn parse<T: de::DeserializeOwned>(text: &str) -> Result<T, Invalid> {
    let parsed = match text.trim() {
        json if json.starts_with('{') => serde_json::from_str(json),
        name => serde_json::from_value(name.into()),
    };
    parsed.map_err(|error| Invalid(error.to_string()))
}
