//! What a browser sends, in a form or a query string.

use std::fmt;
use std::str::FromStr;

use surehook_core::value::invalid::Invalid;

use crate::shell::refusal::{Refusal, Result};

#[derive(Clone, Default)]
pub(crate) struct Fields(Vec<(String, String)>);

impl Fields {
    pub(crate) fn parse(encoded: &[u8]) -> Self {
        Self(url::form_urlencoded::parse(encoded).into_owned().collect())
    }

    pub(crate) fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    pub(crate) fn all<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a str> {
        self.pairs().filter(move |(other, _)| *other == name).map(|(_, value)| value.trim())
    }

    /// Empty if it is missing.
    pub(crate) fn text(&self, name: &str) -> &str {
        self.untrimmed(name).trim()
    }

    /// For a password, whose spaces count.
    pub(crate) fn untrimmed(&self, name: &str) -> &str {
        self.pairs().find(|(other, _)| *other == name).map_or("", |(_, value)| value)
    }

    pub(crate) fn given(&self, name: &str) -> Option<&str> {
        Some(self.text(name)).filter(|text| !text.is_empty())
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.given(name).is_some()
    }

    /// The items of a list, which commas or lines set apart. A space does not, so `invoice paid` is one wrong item.
    pub(crate) fn items<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a str> {
        self.all(name).flat_map(|list| list.split([',', '\n'])).map(str::trim).filter(|item| !item.is_empty())
    }

    pub(crate) fn parsed<T: FromStr<Err = Invalid>>(&self, name: &str) -> Result<Option<T>> {
        self.given(name).map(str::parse).transpose().map_err(|why| Refusal::at(name, why))
    }

    /// `None` if the list is empty.
    pub(crate) fn parsed_items<T: FromStr<Err = Invalid>>(&self, name: &str) -> Result<Option<Vec<T>>> {
        let parse = |item: &str| item.parse().map_err(|why| Refusal::at(name, format!("“{item:.100}” {why}")));
        Ok(Some(self.items(name).map(parse).collect::<Result<Vec<T>>>()?).filter(|items| !items.is_empty()))
    }

    /// Where a list goes on. A mangled one starts it at the top.
    pub(crate) fn cursor<T: FromStr>(&self) -> Option<T> {
        self.given("cursor")?.parse().ok()
    }

    pub(crate) fn push(&mut self, name: &str, value: impl ToString) {
        self.0.push((name.to_owned(), value.to_string()));
    }

    /// Those that are not empty, and whose name `keeps` takes.
    pub(crate) fn only(&self, keeps: impl Fn(&str) -> bool) -> Self {
        Self(self.0.iter().filter(|(name, value)| keeps(name) && !value.is_empty()).cloned().collect())
    }

    pub(crate) fn with(&self, name: &str, value: impl ToString) -> Self {
        let mut fields = self.only(|other| other != name);
        fields.push(name, value);
        fields
    }
}

impl<'a> Extend<(&'a str, &'a str)> for Fields {
    fn extend<I: IntoIterator<Item = (&'a str, &'a str)>>(&mut self, pairs: I) {
        pairs.into_iter().for_each(|(name, value)| self.push(name, value));
    }
}

/// As a query string.
impl fmt::Display for Fields {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&url::form_urlencoded::Serializer::new(String::new()).extend_pairs(&self.0).finish())
    }
}
