//! Reads the files that people bring, in the forms in which they save them.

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

const BOM: &str = "\u{feff}";

/// Where an event or a row stands in its file.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Place {
    /// `line`, or `row` in a workbook.
    unit: &'static str,
    line: u64,
    /// What it is and its number in the file, where one line can hold many.
    item: Option<(&'static str, u64)>,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.unit, self.line)?;
        self.item.map_or(Ok(()), |(what, number)| write!(f, ", {what} {number}"))
    }
}

/// `-` is standard input.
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

/// The same, for a file that is in `encoding` unless it has such a mark.
fn decoded(input: impl Read, encoding: Option<&'static Encoding>) -> impl Read {
    DecodeReaderBytesBuilder::new()
        .encoding(encoding)
        .bom_override(true)
        .utf8_passthru(true)
        .strip_bom(true)
        .build(input)
}

/// Gives the lines on which parts of a text begin. The parts must come in order.
struct LineCounter<'a> {
    rest: &'a [u8],
    line: u64,
}

impl<'a> LineCounter<'a> {
    fn new(text: &'a [u8]) -> Self {
        Self { rest: text, line: 1 }
    }

    fn line_of(&mut self, part: &[u8]) -> u64 {
        let passed;
        (passed, self.rest) = self.rest.split_at(part.as_ptr().addr() - self.rest.as_ptr().addr());
        self.line += passed.iter().filter(|byte| **byte == b'\n').count() as u64;
        self.line
    }
}
