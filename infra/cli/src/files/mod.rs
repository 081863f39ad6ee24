//! Reads the files that people bring, in the forms in which they save them.
//!
//! **Events**, for `surehook publish`: [`events`] reads JSON Lines through [`lines`], and any other JSON through
//! [`document`].
//!
//! **Rows** of subscriptions, for `surehook import`: [`mod@open`] detects the kind of file, and returns a [`row_file`].
//! JSON is read by [`json_rows`]. CSV ([`sheet`]) and `.xlsx` ([`workbook`]) are both packed into a [`table`], whose
//! *header* is the row that names the columns. [`columns`] maps those names to fields, and [`cells`] turns a cell's
//! text into a value.
//!
//! **Headers** of a request, for `surehook verify`: [`headers`].

mod cells;
mod columns;
mod document;
pub(crate) mod events;
pub(crate) mod headers;
mod json_rows;
mod layout;
mod lines;
pub(crate) mod open;
mod repeats;
pub(crate) mod row_file;
mod rows;
mod sheet;
mod table;
mod workbook;

use std::fs::File;
use std::io::{Read, read_to_string, stdin};
use std::path::Path;
use std::{fmt, io};

use anyhow::{Context, Result};
use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;

/// The byte-order mark.
const BOM: &str = "\u{feff}";

/// Where an event or a row stands in its file.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Place {
    /// What the file counts in: `line`, or `row` in a workbook.
    unit: &'static str,
    line: u64,
    /// If one line can hold several items: the word for the item, such as `event`, and its number in the file.
    item: Option<(&'static str, u64)>,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.unit, self.line)?;
        if let Some((what, number)) = self.item {
            write!(f, ", {what} {number}")?;
        }
        Ok(())
    }
}

/// Opens a file, or standard input for `-`.
pub(crate) fn open(path: &Path) -> io::Result<Box<dyn Read>> {
    Ok(if path == Path::new("-") { Box::new(stdin()) } else { Box::new(File::open(path)?) })
}

pub(crate) fn read_text(path: &Path) -> Result<String> {
    let text = open(path).and_then(|file| read_to_string(as_utf8(file)));
    text.with_context(|| format!("cannot read {} as text", path.display()))
}

/// Drops a byte-order mark, and turns UTF-16, which PowerShell writes, into UTF-8.
fn as_utf8(input: impl Read) -> impl Read {
    decoded(input, None)
}

/// Turns `input` into UTF-8 without a byte-order mark. A byte-order mark in the input overrides `encoding`.
fn decoded(input: impl Read, encoding: Option<&'static Encoding>) -> impl Read {
    DecodeReaderBytesBuilder::new()
        .encoding(encoding)
        .bom_override(true)
        .utf8_passthru(true)
        .strip_bom(true)
        .build(input)
}

/// Finds the lines on which parts of a text begin.
struct LineCounter<'a> {
    /// The text from the start of the part that was last asked for.
    rest: &'a [u8],
    line: u64,
}

impl<'a> LineCounter<'a> {
    fn new(text: &'a [u8]) -> Self {
        Self { rest: text, line: 1 }
    }

    /// The number of the line on which `part` begins. `part` must be a slice of the text, and must not begin before the
    /// part that was last asked for.
    fn line_of(&mut self, part: &[u8]) -> u64 {
        let offset = part.as_ptr().addr() - self.rest.as_ptr().addr();
        let (passed, rest) = self.rest.split_at(offset);
        self.rest = rest;
        self.line += passed.iter().filter(|byte| **byte == b'\n').count() as u64;
        self.line
    }
}
