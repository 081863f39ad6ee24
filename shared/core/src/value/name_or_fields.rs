//! Input that is either a name, such as a preset's, or an object.

use std::fmt;
use std::marker::PhantomData;

use serde::de::IntoDeserializer;
use serde::de::value::MapAccessDeserializer;
use serde::{Deserialize, Deserializer, de};

pub enum NameOrFields<N, F> {
    Name(N),
    Fields(F),
}

impl<'de, N: Deserialize<'de>, F: Deserialize<'de>> NameOrFields<N, F> {
    /// Written out because an untagged enum would hide which field is wrong.
    pub fn read<D: Deserializer<'de>>(from: D, expected: &'static str) -> Result<Self, D::Error> {
        from.deserialize_any(Reader(expected, PhantomData))
    }
}

impl<'de, N: Deserialize<'de>, F: Deserialize<'de>> Deserialize<'de> for NameOrFields<N, F> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Self::read(from, "a name, or an object")
    }
}

struct Reader<N, F>(&'static str, PhantomData<(N, F)>);

impl<'de, N: Deserialize<'de>, F: Deserialize<'de>> de::Visitor<'de> for Reader<N, F> {
    type Value = NameOrFields<N, F>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }

    fn visit_str<E: de::Error>(self, name: &str) -> Result<Self::Value, E> {
        N::deserialize(name.into_deserializer()).map(NameOrFields::Name)
    }

    fn visit_map<M: de::MapAccess<'de>>(self, map: M) -> Result<Self::Value, M::Error> {
        F::deserialize(MapAccessDeserializer::new(map)).map(NameOrFields::Fields)
    }
}

/// The same from a setting or a flag, where a name has no quotes.
pub(crate) fn parse<T: de::DeserializeOwned>(text: &str) -> Result<T, crate::value::invalid::Invalid> {
    let parsed = match text.trim() {
        json if json.starts_with('{') => serde_json::from_str(json),
        name => serde_json::from_value(name.into()),
    };
    parsed.map_err(|error| crate::value::invalid::Invalid(error.to_string()))
}
