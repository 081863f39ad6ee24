//! Decides which rows of an import go into which call of the API.
//!
//! An account's rows stay in one call if they fit. Rows that share a URL must stay in one call, since the API can tell
//! them apart only if it sees them together.

use std::hash::{DefaultHasher, Hash, Hasher};

use reqwest::Url;
use serde_json::Value;
use surehook_core::import::row::MAX_ROWS;

use crate::client::text;
use crate::output::cell;
use crate::publish::FULL_BATCH_BYTES;

/// The little that planning needs to know of a row. It is kept small, since a file can have millions of rows.
pub(crate) struct RowKey {
    /// The row's position in the file.
    pub index: u32,
    /// The row's size in a call.
    bytes: u32,
    /// The index of the first row of this row's group, which [`group`] sorts by.
    first_in_group: u32,
    /// A hash of the account's id.
    account: u64,
    /// A hash of the URL's host and path.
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

/// Reorders `rows`, and returns the rows of each call. An account's rows follow one another, also from one call to the
/// next.
pub(crate) fn plan(rows: &mut [RowKey]) -> Vec<&[RowKey]> {
    group(rows, |row| row.account);
    for account_rows in rows.chunk_by_mut(|a, b| a.account == b.account).filter(|rows| !fit_one_call(rows)) {
        group(account_rows, |row| row.endpoint);
    }

    let mut calls = Vec::new();
    // `rows[start..end]` is the call that is being filled.
    let mut start = 0;
    let mut end = 0;
    for account_rows in rows.chunk_by(|a, b| a.account == b.account) {
        let stays_whole = fit_one_call(account_rows);
        let groups = account_rows.chunk_by(|a, b| stays_whole || a.endpoint == b.endpoint);
        for inseparable in groups.flat_map(|rows| rows.chunks(MAX_ROWS)) {
            if start < end && !fit_one_call(&rows[start..end + inseparable.len()]) {
                calls.push(&rows[start..end]);
                start = end;
            }
            end += inseparable.len();
        }
    }
    if start < end {
        calls.push(&rows[start..end]);
    }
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
        for row in group {
            row.first_in_group = first;
        }
    }
    rows.sort_unstable_by_key(|row| (row.first_in_group, row.index));
}
