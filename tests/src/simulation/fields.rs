//! Reads an item's attributes by their stored names. Dots lead into maps, as in `state.pending.nextAt`.

use serde_dynamo::AttributeValue;
use surehook_store::db::value::Attributes;

pub(super) trait Fields {
    fn at(&self, path: &str) -> Option<&AttributeValue>;

    fn has(&self, path: &str) -> bool {
        self.at(path).is_some_and(|value| !matches!(value, AttributeValue::Null(_)))
    }

    /// Empty if there is no such text.
    fn text(&self, path: &str) -> &str {
        if let Some(AttributeValue::S(text)) = self.at(path) { text } else { "" }
    }

    fn number(&self, path: &str) -> Option<u64> {
        if let AttributeValue::N(digits) = self.at(path)? { digits.parse().ok() } else { None }
    }

    /// Empty if there is no such list.
    fn list(&self, path: &str) -> &[AttributeValue] {
        if let Some(AttributeValue::L(list)) = self.at(path) { list } else { &[] }
    }

    /// Empty if there is no such set.
    fn set(&self, path: &str) -> &[String] {
        if let Some(AttributeValue::Ss(members)) = self.at(path) { members } else { &[] }
    }

    fn is_true(&self, path: &str) -> bool {
        self.at(path) == Some(&AttributeValue::Bool(true))
    }
}

impl Fields for Attributes {
    fn at(&self, path: &str) -> Option<&AttributeValue> {
        match path.split_once('.') {
            Some((name, rest)) => self.get(name)?.at(rest),
            None => self.get(path),
        }
    }
}

impl Fields for AttributeValue {
    fn at(&self, path: &str) -> Option<&AttributeValue> {
        if let Self::M(map) = self { map.at(path) } else { None }
    }
}
