//! A file of subscriptions: CSV, a workbook, JSON Lines or a JSON array. No message repeats what a row holds.
//!
//! Rows stay text until they are asked for, so that a file takes only a few times its size in memory.

use std::io::Read;
use std::ops::Range;

use anyhow::{Result, ensure};
use encoding_rs::Encoding;
use serde_json::{Map, Value};

use crate::files::sheet::Sheet;
use crate::files::table::Layout;
use crate::files::{BOM, Place, decoded, json_rows, workbook};

pub(crate) const MAX_BYTES: usize = 256 << 20;
pub(crate) const TOO_LARGE: &str = "it is over 256 MiB; split it, with each account's rows in one part";
/// More than all fields together may hold.
const MAX_ROW_BYTES: usize = 128 << 10;
pub(crate) const NOT_UTF8: &str =
    "is not UTF-8; save the file as UTF-8, or name its encoding, as in --encoding windows-1252";
const ZIP: &[u8] = b"PK\x03\x04";
/// How an `.xls` file begins, and any workbook that has a password.
const COMPOUND_FILE: &[u8] = b"\xd0\xcf\x11\xe0";

pub type Fields = Map<String, Value>;

/// Where a row stands.
pub(crate) struct Span {
    line: u32,
    /// Within [`RowFile::text`], or why it cannot be read.
    pub bytes: Result<Range<u32>, &'static str>,
}

impl Span {
    pub fn new(line: u64, bytes: Result<Range<usize>, &'static str>) -> Self {
        let narrowed = |bytes: Range<usize>| match bytes.len() {
            ..=MAX_ROW_BYTES => Ok(bytes.start as u32..bytes.end as u32),
            _ => Err("is over 128 KiB, which no subscription is"),
        };
        Self { line: line as u32, bytes: bytes.and_then(narrowed) }
    }
}

pub(crate) enum Form {
    /// `is_numbered` if one line holds several rows.
    Json {
        ignored: Vec<String>,
        is_numbered: bool,
    },
    Table(Layout),
}

pub struct RowFile {
    pub(crate) text: Vec<u8>,
    pub(crate) spans: Vec<Span>,
    pub(crate) form: Form,
}

impl RowFile {
    pub fn row_count(&self) -> u32 {
        self.spans.len() as u32
    }

    pub fn ignored_columns(&self) -> &[String] {
        match &self.form {
            Form::Json { ignored, .. } => ignored,
            Form::Table(layout) => &layout.columns.ignored,
        }
    }

    pub fn place(&self, index: u32) -> Place {
        let line = self.spans[index as usize].line.into();
        match &self.form {
            Form::Json { is_numbered, .. } => {
                Place { unit: "line", line, item: is_numbered.then_some(("row", u64::from(index) + 1)) }
            }
            Form::Table(layout) => Place { unit: layout.unit, line, item: None },
        }
    }

    /// A JSON object, or why the row cannot be read.
    pub fn fields(&self, index: u32) -> Result<Value, String> {
        let bytes = self.spans[index as usize].bytes.clone()?;
        let row = &self.text[bytes.start as usize..bytes.end as usize];
        let fields = match &self.form {
            Form::Json { ignored, .. } => json_rows::fields(row, ignored),
            Form::Table(layout) => layout.fields(row),
        };
        fields.map(Value::Object)
    }
}

/// `sheet` is for a workbook, and `encoding` for any other file.
pub fn read(
    input: impl Read,
    encoding: Option<&'static Encoding>,
    sheet: Option<&str>,
    ignored_columns: &[String],
) -> Result<RowFile> {
    let mut bytes = Vec::new();
    input.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() <= MAX_BYTES, TOO_LARGE);
    let advice = "it is an .xls workbook, or has a password; save it as .xlsx without one, or save the sheet as CSV";
    ensure!(!bytes.starts_with(COMPOUND_FILE), advice);
    let file = if bytes.starts_with(ZIP) {
        workbook::read(&bytes, sheet, ignored_columns)?
    } else {
        ensure!(sheet.is_none(), "it is no workbook; leave out --sheet");
        in_text(as_lines(bytes, encoding)?, ignored_columns)?
    };
    ensure!(!file.spans.is_empty(), "it holds no row");
    Ok(file)
}

fn in_text(mut text: Vec<u8>, ignored_columns: &[String]) -> Result<RowFile> {
    match Sheet::find(&text) {
        Ok(sheet) => return sheet.read(ignored_columns),
        Err(why) if json_rows::first_line(&text).is_none() && !text.trim_ascii().is_empty() => return Err(why),
        Err(_) => {}
    }
    let spans = json_rows::spans(&mut text)?;
    let is_numbered = spans.windows(2).any(|pair| pair[0].line == pair[1].line);
    Ok(RowFile { text, spans, form: Form::Json { ignored: ignored_columns.to_vec(), is_numbered } })
}

/// UTF-8 in which every line ends in `\n`, also the last, and also within a quoted cell.
fn as_lines(mut bytes: Vec<u8>, encoding: Option<&'static Encoding>) -> Result<Vec<u8>> {
    let mut utf8 = Vec::with_capacity(bytes.len());
    decoded(&bytes[..], encoding).read_to_end(&mut utf8)?;
    bytes.clear();
    let lines = utf8.split(|byte| *byte == b'\n').map(|line| line.strip_suffix(b"\r").unwrap_or(line));
    for line in lines.flat_map(|line| line.split(|byte| *byte == b'\r')) {
        // Files that were joined have a byte-order mark at each joint.
        bytes.extend_from_slice(line.strip_prefix(BOM.as_bytes()).unwrap_or(line));
        bytes.push(b'\n');
    }
    Ok(bytes)
}
