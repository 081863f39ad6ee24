//! The names and values that a browser sends, in a form or in a query string.

use std::fmt;
use std::str::FromStr;

use surehook_core::value::invalid::Invalid;

use crate::shell::refusal::{Refusal, Result};

/// Pairs of a name and a value, in order. A name can occur more than once.
#[derive(Clone, Default)]
pub(crate) struct FormFields(Vec<(String, String)>);

impl FormFields {
    pub(crate) fn parse(encoded: &[u8]) -> Self {
        Self(url::form_urlencoded::parse(encoded).into_owned().collect())
    }

    pub(crate) fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// Iterates over all values of `name`, trimmed.
    pub(crate) fn all<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a str> {
        self.pairs().filter(move |(other, _)| *other == name).map(|(_, value)| value.trim())
    }

    /// Returns the first value of `name`, trimmed, or an empty string if there is none.
    pub(crate) fn text(&self, name: &str) -> &str {
        self.untrimmed(name).trim()
    }

    /// Returns the first value of `name` with its spaces, which matter in a password.
    pub(crate) fn untrimmed(&self, name: &str) -> &str {
        self.pairs().find(|(other, _)| *other == name).map_or("", |(_, value)| value)
    }

    /// Returns the first value of `name`, trimmed, unless it is missing or empty.
    pub(crate) fn given(&self, name: &str) -> Option<&str> {
        Some(self.text(name)).filter(|text| !text.is_empty())
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.given(name).is_some()
    }

    /// Iterates over the items of a list, which are separated by commas or line breaks. A space does not separate
    /// items, so `invoice paid` is one invalid item.
    pub(crate) fn items<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a str> {
        self.all(name).flat_map(|list| list.split([',', '\n'])).map(str::trim).filter(|item| !item.is_empty())
    }

    /// Parses the value of `name`. Returns `None` if the value is missing or empty.
    pub(crate) fn parsed<T: FromStr<Err = Invalid>>(&self, name: &str) -> Result<Option<T>> {
        self.given(name).map(str::parse).transpose().map_err(|why| Refusal::at(name, why))
    }

    /// Parses each item of the list `name`. Returns `None` if the list is empty.
    pub(crate) fn parsed_items<T: FromStr<Err = Invalid>>(&self, name: &str) -> Result<Option<Vec<T>>> {
        let parse = |item: &str| item.parse().map_err(|why| Refusal::at(name, format!("“{item:.100}” {why}")));
        let items = self.items(name).map(parse).collect::<Result<Vec<T>>>()?;
        Ok(if items.is_empty() { None } else { Some(items) })
    }

    /// Returns the cursor at which a list continues. A malformed cursor is ignored, so the list starts at the top.
    pub(crate) fn cursor<T: FromStr>(&self) -> Option<T> {
        self.given("cursor")?.parse().ok()
    }

    pub(crate) fn push(&mut self, name: &str, value: impl ToString) {
        self.0.push((name.to_owned(), value.to_string()));
    }

    /// Returns the fields that are not empty, and whose name `keeps` accepts.
    pub(crate) fn filtered(&self, keeps: impl Fn(&str) -> bool) -> Self {
        Self(self.0.iter().filter(|(name, value)| keeps(name) && !value.is_empty()).cloned().collect())
    }

    /// Returns a copy in which `name` has only `value`. The copy leaves out all other fields that are empty.
    pub(crate) fn with(&self, name: &str, value: impl ToString) -> Self {
        let mut fields = self.filtered(|other| other != name);
        fields.push(name, value);
        fields
    }
}

impl<'a> Extend<(&'a str, &'a str)> for FormFields {
    fn extend<I: IntoIterator<Item = (&'a str, &'a str)>>(&mut self, pairs: I) {
        for (name, value) in pairs {
            self.push(name, value);
        }
    }
}

/// Formats the fields as a query string.
impl fmt::Display for FormFields {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&url::form_urlencoded::Serializer::new(String::new()).extend_pairs(&self.0).finish())
    }
}
