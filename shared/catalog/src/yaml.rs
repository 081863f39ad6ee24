//! Reads YAML as JSON, with each number as it was written.
//!
//! The parser gives a scalar either as a typed value or as its text, and never both. So the document is read twice:
//! first for its shape, and then for the text of its scalars.

use std::fmt;

use serde::de::{DeserializeSeed, EnumAccess, Error, IgnoredAny, MapAccess, SeqAccess, VariantAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::json;

use crate::exact_json::{ExactJson, Members};

/// The key under which a mapping merges in the members of other mappings.
const MERGE_KEY: &str = "<<";

pub(crate) fn read(text: &str) -> Result<ExactJson, serde_yaml_ng::Error> {
    let shape: YamlShape = serde_yaml_ng::from_str(text)?;
    (&shape).deserialize(serde_yaml_ng::Deserializer::from_str(text))
}

/// The result of the first reading: the document's structure, and the type of each scalar.
enum YamlShape {
    Null,
    Bool(bool),
    /// The number as JSON writes it, which is used if the text has a form that only YAML has, such as `0x1F`.
    Number(String),
    Text,
    Sequence(Vec<YamlShape>),
    Mapping(Vec<YamlShape>),
}

impl<'de> Deserialize<'de> for YamlShape {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ShapeVisitor)
    }
}

struct ShapeVisitor;

macro_rules! visit_numbers {
    ($($method:ident: $kind:ty),*) => {$(
        fn $method<E>(self, number: $kind) -> Result<YamlShape, E> {
            Ok(YamlShape::Number(json_number(number)))
        }
    )*};
}

fn json_number(number: impl serde::Serialize) -> String {
    serde_json::to_string(&number).expect("is a number")
}

impl<'de> Visitor<'de> for ShapeVisitor {
    type Value = YamlShape;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value that JSON has too")
    }

    visit_numbers!(visit_u64: u64, visit_i64: i64, visit_u128: u128, visit_i128: i128, visit_f64: f64);

    fn visit_unit<E>(self) -> Result<YamlShape, E> {
        Ok(YamlShape::Null)
    }

    /// Reads an empty document.
    fn visit_none<E>(self) -> Result<YamlShape, E> {
        Ok(YamlShape::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<YamlShape, E> {
        Ok(YamlShape::Bool(value))
    }

    fn visit_str<E>(self, _: &str) -> Result<YamlShape, E> {
        Ok(YamlShape::Text)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<YamlShape, A::Error> {
        let shapes = std::iter::from_fn(|| items.next_element().transpose());
        shapes.collect::<Result<_, _>>().map(YamlShape::Sequence)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<YamlShape, A::Error> {
        let shapes = std::iter::from_fn(|| entries.next_entry::<IgnoredAny, YamlShape>().transpose());
        shapes.map(|entry| Ok(entry?.1)).collect::<Result<_, _>>().map(YamlShape::Mapping)
    }

    /// Reads a value with a custom tag, such as `!Ref name`. The tag is dropped.
    fn visit_enum<A: EnumAccess<'de>>(self, tagged: A) -> Result<YamlShape, A::Error> {
        tagged.variant::<IgnoredAny>()?.1.newtype_variant()
    }
}

/// The second reading, in which the shape says how to read each value.
impl<'de> DeserializeSeed<'de> for &YamlShape {
    type Value = ExactJson;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<ExactJson, D::Error> {
        match self {
            YamlShape::Null => IgnoredAny::deserialize(deserializer).map(|_| ExactJson::Null),
            YamlShape::Bool(value) => IgnoredAny::deserialize(deserializer).map(|_| json!(value).into()),
            YamlShape::Number(in_json) => {
                String::deserialize(deserializer)?.parse().or_else(|_| in_json.parse()).map_err(Error::custom)
            }
            YamlShape::Text => String::deserialize(deserializer).map(ExactJson::String),
            YamlShape::Sequence(shapes) => deserializer.deserialize_seq(ChildrenVisitor(shapes)),
            YamlShape::Mapping(shapes) => deserializer.deserialize_map(ChildrenVisitor(shapes)),
        }
    }
}

/// Reads a sequence or a mapping whose values have these shapes.
struct ChildrenVisitor<'a>(&'a [YamlShape]);

impl<'de> Visitor<'de> for ChildrenVisitor<'_> {
    type Value = ExactJson;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a sequence or a mapping")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<ExactJson, A::Error> {
        let values = self.0.iter().filter_map(|shape| items.next_element_seed(shape).transpose());
        values.collect::<Result<_, _>>().map(ExactJson::Array)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<ExactJson, A::Error> {
        let mut members = Members::new();
        for shape in self.0 {
            let Some(key) = entries.next_key::<String>()? else { break };
            let value = entries.next_value_seed(shape)?;
            if key != MERGE_KEY {
                members.insert(key, value);
                continue;
            }
            for (key, merged) in value.members().chain(value.items().iter().flat_map(ExactJson::members)) {
                members.entry(key.clone()).or_insert_with(|| merged.clone());
            }
        }
        Ok(ExactJson::object(members))
    }
}

#[cfg(test)]
mod tests {
    fn in_json(yaml: &str) -> String {
        super::read(yaml).unwrap().to_string()
    }

    #[test]
    fn a_number_of_any_size_is_kept_as_written() {
        let numbers = format!("19.90,-9223372036854776000,12345678901234567890123,{}", "9".repeat(50));
        assert_eq!(in_json(&format!("[{numbers}]")), format!("[{numbers}]"));
        assert_eq!(in_json("[0x1F, +1, .5, '19.90', 007, .inf]"), r#"[31,1,0.5,"19.90","007",null]"#);
    }

    #[test]
    fn aliases_merges_tags_and_keys_of_any_kind_are_read() {
        let yaml =
            "z: &base {a: 1.0, b: ~}\n200: {b: true, <<: *base}\ntrue: !Sub [x, !Ref y]\nz2: {<<: [*base], a: 2}";
        let json = r#"{"z":{"a":1.0,"b":null},"200":{"b":true,"a":1.0},"true":["x","y"],"z2":{"a":2,"b":null}}"#;
        assert_eq!(in_json(yaml), json);
    }
}
