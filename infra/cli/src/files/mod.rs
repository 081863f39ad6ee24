//! Reads the files that people bring, in the forms in which they save them.

mod cells;
mod columns;
mod document;
pub mod events;
pub mod headers;
mod lines;
pub mod rows;
mod sheet;

use std::fs::File;
use std::io::{Read, read_to_string};
use std::path::Path;

use anyhow::{Context, Result};
use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;

const BOM: &str = "\u{feff}";

pub fn read_text(path: &Path) -> Result<String> {
    let text = File::open(path).and_then(|file| read_to_string(as_utf8(file)));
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
