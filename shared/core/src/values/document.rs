//! Looks into JSON that others wrote. It parses only the parts that are asked for, and each of those once.
//!
//! So what stands elsewhere in the text does not matter: a huge number, deep nesting, a lone surrogate.

use std::borrow::{Borrow, Cow};
use std::cell::OnceCell;
use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use serde_json::{Number, Value};

pub struct Document<'a> {
    text: &'a RawValue,
    parsed: OnceCell<Parsed<'a>>,
}

enum Parsed<'a> {
    Object(BTreeMap<Name<'a>, Document<'a>>),
    Array(Vec<Document<'a>>),
    Scalar(Value),
    /// Valid JSON that Rust cannot hold, such as `1e999`. It equals nothing.
    OutOfRange,
}

/// Bytes, since a name with a lone surrogate is valid JSON but no `String`.
#[derive(PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(transparent)]
struct Name<'a>(#[serde(borrow, with = "serde_bytes")] Cow<'a, [u8]>);

impl Borrow<[u8]> for Name<'_> {
    fn borrow(&self) -> &[u8] {
        &self.0
    }
}

impl<'de> Deserialize<'de> for Document<'de> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        <&RawValue>::deserialize(from).map(Self::new)
    }
}

impl<'a> Document<'a> {
    pub fn new(text: &'a RawValue) -> Self {
        Self { text, parsed: OnceCell::new() }
    }

    pub fn text(&self) -> &'a RawValue {
        self.text
    }

    /// What a JSON Pointer leads to.
    pub fn at(&self, pointer: &str) -> Option<&Self> {
        pointer.split('/').skip(1).try_fold(self, |document, token| match document.parsed() {
            // A publish can come here thousands of times for each event, so the usual case copies nothing.
            Parsed::Object(fields) if !token.contains('~') => fields.get(token.as_bytes()),
            Parsed::Object(fields) => fields.get(token.replace("~1", "/").replace("~0", "~").as_bytes()),
            Parsed::Array(items) => items.get(token.parse::<usize>().ok()?),
            Parsed::Scalar(_) | Parsed::OutOfRange => None,
        })
    }

    /// JSON equality, with `1` the same as `1.0`.
    pub fn equals(&self, wanted: &Value) -> bool {
        match (self.parsed(), wanted) {
            (Parsed::Object(fields), Value::Object(wanted)) => {
                let has =
                    |(name, value): (&String, _)| fields.get(name.as_bytes()).is_some_and(|one| one.equals(value));
                fields.len() == wanted.len() && wanted.iter().all(has)
            }
            (Parsed::Array(items), Value::Array(wanted)) => {
                items.len() == wanted.len() && items.iter().zip(wanted).all(|(item, value)| item.equals(value))
            }
            (Parsed::Scalar(Value::Number(found)), Value::Number(wanted)) => is_same_number(found, wanted),
            (Parsed::Scalar(found), _) => found == wanted,
            _ => false,
        }
    }

    fn parsed(&self) -> &Parsed<'a> {
        self.parsed.get_or_init(|| {
            let text = self.text.get();
            let parsed = match text.as_bytes().first() {
                Some(b'{') => serde_json::from_str(text).map(Parsed::Object),
                Some(b'[') => serde_json::from_str(text).map(Parsed::Array),
                _ => serde_json::from_str(text).map(Parsed::Scalar),
            };
            parsed.unwrap_or(Parsed::OutOfRange)
        })
    }
}

/// A wanted float of more than 15 digits is compared to 15. A filter of format 1 can hold
/// `5.120000000000001e-22` where its owner wrote `5.12e-22`.
fn is_same_number(found: &Number, wanted: &Number) -> bool {
    let floats = found.as_f64().zip(wanted.as_f64()).filter(|_| found.is_f64() || wanted.is_f64());
    let Some((a, b)) = floats else { return found == wanted };
    let is_rounded = || wanted.is_f64() && format!("{b:.14e}").parse() != Ok(b);
    a == b || ((a - b).abs() <= b.abs() * 1e-15 && is_rounded())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn equals(text: &str, pointer: &str, wanted: &str) -> bool {
        let document: Document = serde_json::from_str(text).unwrap();
        document.at(pointer).is_some_and(|found| found.equals(&serde_json::from_str(wanted).unwrap()))
    }

    #[test]
    fn what_stands_elsewhere_does_not_matter() {
        let deep = format!("{}{}", "[".repeat(500), "]".repeat(500));
        let text = format!(r#"{{"\ud83d":0,"s":"\udc00","n":1e999,"deep":{deep},"\u0061":{{"b":true}}}}"#);
        assert!(equals(&text, "/a/b", "true"));
        assert!(!equals(&text, "/s", r#""""#) && !equals(&text, "/n", "null") && !equals(&text, "/n/x", "1"));
    }

    #[test]
    fn numbers_are_equal_by_value_at_any_depth() {
        for (found, wanted, expected) in [
            ("300000000000000000000000", "3e23", true),
            (r#"{"a":[1.0]}"#, r#"{"a":[1]}"#, true),
            (r#"{"a":[1],"b":2}"#, r#"{"a":[1]}"#, false),
            ("[1,2]", "[1]", false),
            ("5.12e-22", "5.1200000000000015e-22", true),
            ("5.13e-22", "5.1200000000000015e-22", false),
            ("0.30000000000000004", "0.3", false),
            ("9007199254740993", "9007199254740992", false),
        ] {
            assert_eq!(equals(found, "", wanted), expected, "{found} {wanted}");
        }
    }
}
