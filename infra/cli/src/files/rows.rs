//! The limits and types that all files of subscriptions share: CSV, workbooks, JSON Lines and JSON arrays. No error
//! message repeats what a row holds, since that may be a secret.
//!
//! Rows stay text until they are asked for, so that a file takes only a few times its size in memory.

use std::ops::Range;

use anyhow::Result;
use serde_json::{Map, Value};

pub(crate) const MAX_BYTES: usize = 256 << 20;
pub(crate) const TOO_LARGE: &str = "it is over 256 MiB; split it, with each account's rows in one part";
/// The largest row. It is more than all fields of a subscription together may hold.
const MAX_ROW_BYTES: usize = 128 << 10;
/// How many rows are searched for the header, since a title may stand above it.
pub(crate) const MAX_TITLE_ROWS: usize = 50;
pub(crate) const NOT_UTF8: &str =
    "is not UTF-8; save the file as UTF-8, or name its encoding, as in --encoding windows-1252";

pub(crate) type RowFields = Map<String, Value>;

/// Where a row stands in its file.
pub(crate) struct RowSpan {
    pub line: u32,
    /// The row's range within the text of its `RowFile`, or why the row cannot be read.
    pub bytes: Result<Range<u32>, &'static str>,
}

impl RowSpan {
    pub(crate) fn new(line: u64, bytes: Result<Range<usize>, &'static str>) -> Self {
        let narrowed = |bytes: Range<usize>| match bytes.len() {
            ..=MAX_ROW_BYTES => Ok(bytes.start as u32..bytes.end as u32),
            _ => Err("is over 128 KiB, which no subscription is"),
        };
        Self { line: line as u32, bytes: bytes.and_then(narrowed) }
    }
}
