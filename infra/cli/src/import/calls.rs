//! Which rows go into which call of the API.
//!
//! An account's rows stay in one call if they fit. Those that share a URL must, to be told apart.

use std::hash::{DefaultHasher, Hash, Hasher};

use reqwest::Url;
use serde_json::Value;
use surehook_core::import::row::MAX_ROWS;

use crate::client::text;
use crate::output::cell;
use crate::publish::FULL_BATCH_BYTES;

/// As little of a row as planning needs, since a file can have millions.
pub(crate) struct RowKey {
    /// Its place among the file's rows.
    pub index: u32,
    /// Its size in a call.
    bytes: u32,
    first_in_group: u32,
    account: u64,
    endpoint: u64,
}

impl RowKey {
    pub(crate) fn new(index: u32, fields: &Value) -> Self {
        let url = Url::parse(text(&fields["url"])).ok();
        Self {
            index,
            first_in_group: index,
            bytes: fields.to_string().len() as u32,
            account: hash(cell(&fields["account"])),
            endpoint: hash(url.as_ref().map(|url| (url.host_str(), url.path()))),
        }
    }
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// The rows of each call. An account's rows follow one another, also from one call to the next.
pub(crate) fn plan(rows: &mut [RowKey]) -> Vec<&[RowKey]> {
    group(rows, |row| row.account);
    for of_account in rows.chunk_by_mut(|a, b| a.account == b.account).filter(|rows| !fit_one_call(rows)) {
        group(of_account, |row| row.endpoint);
    }
    let mut calls = Vec::new();
    let mut start = 0;
    let mut end = 0;
    for of_account in rows.chunk_by(|a, b| a.account == b.account) {
        let stays_whole = fit_one_call(of_account);
        let of_endpoints = of_account.chunk_by(|a, b| stays_whole || a.endpoint == b.endpoint);
        for together in of_endpoints.flat_map(|rows| rows.chunks(MAX_ROWS)) {
            if start < end && !fit_one_call(&rows[start..end + together.len()]) {
                calls.push(&rows[start..end]);
                start = end;
            }
            end += together.len();
        }
    }
    calls.extend((start < end).then(|| &rows[start..end]));
    calls
}

fn fit_one_call(rows: &[RowKey]) -> bool {
    rows.len() <= MAX_ROWS && rows.iter().map(|row| row.bytes as usize).sum::<usize>() <= FULL_BATCH_BYTES
}

/// Brings rows with the same `key` together, in the order of each group's first row.
fn group(rows: &mut [RowKey], key: fn(&RowKey) -> u64) {
    rows.sort_unstable_by_key(|row| (key(row), row.index));
    for group in rows.chunk_by_mut(|a, b| key(a) == key(b)) {
        let first = group[0].index;
        group.iter_mut().for_each(|row| row.first_in_group = first);
    }
    rows.sort_unstable_by_key(|row| (row.first_in_group, row.index));
}
