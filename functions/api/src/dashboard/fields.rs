//! What a browser sends, in a form or a query string.

use std::str::FromStr;

use surehook_core::Invalid;
use surehook_core::time::Time;

use crate::{Problem, Result};

#[derive(Clone, Default)]
pub(super) struct Fields(Vec<(String, String)>);

impl Fields {
    pub fn parse(encoded: &[u8]) -> Self {
        Self(url::form_urlencoded::parse(encoded).into_owned().collect())
    }

    pub fn of<const N: usize>(pairs: [(&str, String); N]) -> Self {
        Self(pairs.map(|(name, value)| (name.to_owned(), value)).into())
    }

    pub fn all<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a str> {
        self.0.iter().filter(move |(other, _)| other == name).map(|(_, value)| value.trim())
    }

    /// Empty if it is missing.
    pub fn text(&self, name: &str) -> &str {
        self.all(name).next().unwrap_or_default()
    }

    pub fn given(&self, name: &str) -> Option<&str> {
        Some(self.text(name)).filter(|text| !text.is_empty())
    }

    pub fn parsed<T: FromStr<Err = Invalid>>(&self, name: &str) -> Result<Option<T>> {
        self.given(name).map(str::parse).transpose().map_err(|why| Problem::invalid(name, why))
    }

    /// A `datetime-local` input has no offset, and every time on the pages is UTC.
    pub fn time(&self, name: &str) -> Result<Option<Time>> {
        let time = self.given(name).map(|text| format!("{text}Z").parse());
        time.transpose().map_err(|_| Problem::invalid(name, "must be a date and time, such as 2026-01-31T09:30"))
    }

    /// The query string with `name` set to `value`.
    pub fn with(&self, name: &str, value: &str) -> String {
        let others = self.0.iter().filter(|(other, value)| other != name && !value.is_empty());
        url::form_urlencoded::Serializer::new(String::new()).extend_pairs(others).append_pair(name, value).finish()
    }
}

/// For a `datetime-local` input.
pub(super) fn to_the_minute(time: Time) -> String {
    time.to_string()[..16].to_owned()
}
