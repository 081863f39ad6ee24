//! Reads the files that people bring, in the forms in which they save them.

mod document;
pub mod events;
pub mod headers;
mod lines;

use std::io::Read;

use encoding_rs_io::DecodeReaderBytesBuilder;

/// Drops a byte-order mark, and turns UTF-16, which PowerShell writes, into UTF-8.
fn as_utf8(input: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input)
}
