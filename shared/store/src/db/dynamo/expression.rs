//! Writes conditions and updates in DynamoDB's expression language. Names and values go in only as placeholders.

use std::cmp::Ordering;
use std::collections::HashMap;

use serde_dynamo::AttributeValue;

use crate::db::dynamo::connection::SdkItem;
use crate::db::request::{AttributeUpdate, Condition};
use crate::db::value::number;

/// The placeholders of one request's expressions. DynamoDB refuses an empty map, so each is `None` until it is used.
#[derive(Default)]
pub(crate) struct Placeholders {
    pub names: Option<HashMap<String, String>>,
    pub values: Option<SdkItem>,
}

impl Placeholders {
    /// Returns the expression for `condition`, or `None` if the condition always holds.
    pub(crate) fn condition(&mut self, condition: &Condition) -> Option<String> {
        (*condition != Condition::Always).then(|| self.term(condition))
    }

    /// Returns the update expression that makes all of `updates`.
    pub(crate) fn updates(&mut self, updates: &[AttributeUpdate]) -> String {
        let mut clauses = ["SET", "REMOVE", "ADD", "DELETE"].map(|keyword| (keyword, Vec::new()));
        for update in updates {
            let (clause, action) = match update {
                AttributeUpdate::Set(name, value) => (0, format!("{} = {}", self.path(name), self.value(value))),
                AttributeUpdate::Remove(name) => (1, self.path(name)),
                AttributeUpdate::Add(name, value) => (2, format!("{} {}", self.path(name), self.value(value))),
                AttributeUpdate::Subtract(name, value) => (3, format!("{} {}", self.path(name), self.value(value))),
            };
            clauses[clause].1.push(action);
        }
        let used = clauses.iter().filter(|(_, actions)| !actions.is_empty());
        Vec::from_iter(used.map(|(keyword, actions)| format!("{keyword} {}", actions.join(", ")))).join(" ")
    }

    pub(crate) fn define(&mut self, placeholder: &str, value: AttributeValue) {
        self.values.get_or_insert_default().insert(placeholder.to_owned(), value.into());
    }

    fn term(&mut self, condition: &Condition) -> String {
        match condition {
            Condition::Always => "attribute_exists(pk) OR attribute_not_exists(pk)".into(),
            Condition::Has(path) => format!("attribute_exists({})", self.path(path)),
            Condition::Lacks(path) => format!("attribute_not_exists({})", self.path(path)),
            Condition::Is(path, order, value) => {
                let operator = match order {
                    Ordering::Less => "<",
                    Ordering::Equal => "=",
                    Ordering::Greater => ">",
                };
                format!("{} {operator} {}", self.path(path), self.value(value))
            }
            Condition::SizeBelow(path, size) => format!("size({}) < {}", self.path(path), self.value(&number(*size))),
            Condition::Contains(path, member) => format!("contains({}, {})", self.path(path), self.value(member)),
            Condition::Not(inner) => format!("NOT ({})", self.term(inner)),
            Condition::And(left, right) => format!("({}) AND ({})", self.term(left), self.term(right)),
            Condition::Or(left, right) => format!("({}) OR ({})", self.term(left), self.term(right)),
        }
    }

    fn path(&mut self, path: &str) -> String {
        let names = self.names.get_or_insert_default();
        names.extend(path.split('.').map(|name| (format!("#{name}"), name.to_owned())));
        format!("#{}", path.replace('.', ".#"))
    }

    fn value(&mut self, value: &AttributeValue) -> String {
        let placeholder = format!(":v{}", self.values.as_ref().map_or(0, HashMap::len));
        self.define(&placeholder, value.clone());
        placeholder
    }
}
