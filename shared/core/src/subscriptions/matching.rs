//! Which events a subscription wants: by type, and by what stands in their data.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::document::Document;
use crate::ids::{EventType, is_event_type};
use crate::stored::Unchecked;
use crate::unique_keys::UniqueKeys;
use crate::{Invalid, checked_text};

checked_text!(
    TypePattern,
    |text| text == "*" || is_event_type(text.strip_suffix(".*").unwrap_or(text)),
    "must be an event type (invoice.paid), a prefix (invoice.*) or *"
);

impl TypePattern {
    pub fn matches(&self, kind: &EventType) -> bool {
        match self.0.strip_suffix('*') {
            Some(prefix) => kind.as_str().starts_with(prefix),
            None => kind.as_str() == self.0,
        }
    }

    /// Whether any type matches both.
    pub fn overlaps(&self, other: &Self) -> bool {
        let takes_in = |a: &Self, b: &Self| a.0.strip_suffix('*').is_some_and(|prefix| b.0.starts_with(prefix));
        self == other || takes_in(self, other) || takes_in(other, self)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Vec<TypePattern>")]
pub struct TypePatterns(Vec<TypePattern>);

impl TypePatterns {
    pub fn iter(&self) -> impl Iterator<Item = &TypePattern> {
        self.0.iter()
    }

    pub fn matches(&self, kind: &EventType) -> bool {
        self.0.iter().any(|pattern| pattern.matches(kind))
    }
}

impl Unchecked for TypePatterns {
    type Raw = Vec<String>;

    fn unchecked(raw: Self::Raw) -> Self {
        Self(Vec::unchecked(raw))
    }
}

impl Default for TypePatterns {
    fn default() -> Self {
        Self(vec![TypePattern("*".into())])
    }
}

impl TryFrom<Vec<TypePattern>> for TypePatterns {
    type Error = Invalid;

    fn try_from(patterns: Vec<TypePattern>) -> Result<Self, Invalid> {
        let rule = r#"must list 1 to 200 types or prefixes; ["*"] takes every event"#;
        Invalid::unless((1..=200).contains(&patterns.len()), rule).map(|()| Self(patterns))
    }
}

/// JSON Pointers into `data`, each with the value, or the list of values, that must stand there.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "UniqueKeys<Value>")]
pub struct Filter(BTreeMap<String, Value>);

impl TryFrom<UniqueKeys<Value>> for Filter {
    type Error = Invalid;

    fn try_from(rules: UniqueKeys<Value>) -> Result<Self, Invalid> {
        rules.0.try_into()
    }
}

impl TryFrom<BTreeMap<String, Value>> for Filter {
    type Error = Invalid;

    fn try_from(rules: BTreeMap<String, Value>) -> Result<Self, Invalid> {
        Invalid::unless(rules.len() <= 20, "may hold at most 20 pointers")?;
        let size = serde_json::to_string(&rules).map_or(usize::MAX, |json| json.len());
        Invalid::unless(size <= 4096, "may be at most 4,096 bytes of JSON")?;
        for (pointer, wanted) in &rules {
            let escapes_hold = pointer.split('~').skip(1).all(|rest| rest.starts_with(['0', '1']));
            Invalid::unless(
                (pointer.is_empty() || pointer.starts_with('/')) && escapes_hold,
                format!("{pointer:?} is not a JSON Pointer; write one like /customer/country"),
            )?;
            Invalid::unless(pointer.matches('/').count() <= 16, format!("{pointer:?} is more than 16 levels deep"))?;
            Invalid::unless(
                wanted.as_array().is_none_or(|choices| !choices.is_empty()),
                format!("{pointer:?} has an empty list, which nothing matches; list a value"),
            )?;
        }
        Ok(Self(rules))
    }
}

impl Filter {
    pub fn accepts(&self, data: &Document<'_>) -> bool {
        self.0.iter().all(|(pointer, wanted)| {
            let choices = wanted.as_array().map_or(std::slice::from_ref(wanted), Vec::as_slice);
            data.at(pointer).is_some_and(|found| choices.iter().any(|one| found.equals(one)))
        })
    }
}

impl Unchecked for Filter {
    type Raw = BTreeMap<String, Value>;
    fn unchecked(raw: Self::Raw) -> Self {
        Self(raw)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prefix_matches_whole_words() {
        let pattern: TypePattern = "invoice.*".parse().unwrap();
        let matches = |kind: &str| pattern.matches(&kind.parse().unwrap());
        assert!(matches("invoice.paid") && matches("invoice.line.added"));
        assert!(!matches("invoice") && !matches("invoices.paid"));
    }

    #[test]
    fn filters_follow_json_pointer() {
        let data = r#"{"a/b":[{"n":1.0}],"id":8202522731445525542,"none":null,"huge":1e999}"#;
        let data: Document = serde_json::from_str(data).unwrap();
        for (filter, expected) in [
            (r#"{"/a~1b/0/n":1}"#, true),
            (r#"{"/a~1b/0/n":"1"}"#, false),
            (r#"{"/id":[1,8202522731445525542]}"#, true),
            (r#"{"/id":8202522731445525543}"#, false),
            (r#"{"/none":null}"#, true),
            (r#"{"/absent":null}"#, false),
            (r#"{"/none":null,"/id":1}"#, false),
        ] {
            let parsed: Filter = serde_json::from_str(filter).unwrap();
            assert_eq!(parsed.accepts(&data), expected, "{filter}");
        }
    }
}
