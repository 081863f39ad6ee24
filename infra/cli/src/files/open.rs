//! Tells the kind of a file of rows from its bytes, and reads it.

use std::io::Read;

use anyhow::{Result, ensure};
use encoding_rs::Encoding;

use crate::files::row_file::{Form, RowFile};
use crate::files::rows::{MAX_BYTES, TOO_LARGE};
use crate::files::sheet::Sheet;
use crate::files::{BOM, decoded, json_rows, workbook};

const ZIP: &[u8] = b"PK\x03\x04";

/// How an `.xls` file begins, and any workbook that has a password.
const COMPOUND_FILE: &[u8] = b"\xd0\xcf\x11\xe0";

/// `sheet` is for a workbook, and `encoding` for any other file.
pub(crate) fn read(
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
