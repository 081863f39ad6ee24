//! Detects the kind of a file of rows from its bytes, and reads it.

use std::io::Read;

use anyhow::{Result, ensure};
use encoding_rs::Encoding;

use crate::files::row_file::{RowEncoding, RowFile};
use crate::files::rows::{MAX_BYTES, TOO_LARGE};
use crate::files::sheet::Sheet;
use crate::files::{BOM, decoded, json_rows, workbook};

/// How an `.xlsx` file begins, since it is a ZIP archive.
const ZIP_MAGIC: &[u8] = b"PK\x03\x04";

/// How an `.xls` file begins, and any workbook that has a password.
const COMPOUND_FILE_MAGIC: &[u8] = b"\xd0\xcf\x11\xe0";

/// Reads a file of rows. `sheet` applies to a workbook, and `encoding` to any other file.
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
    ensure!(!bytes.starts_with(COMPOUND_FILE_MAGIC), advice);

    let file = if bytes.starts_with(ZIP_MAGIC) {
        workbook::read(&bytes, sheet, ignored_columns)?
    } else {
        ensure!(sheet.is_none(), "it is no workbook; leave out --sheet");
        read_csv_or_json(normalize_text(bytes, encoding)?, ignored_columns)?
    };
    ensure!(!file.spans.is_empty(), "it holds no row");
    Ok(file)
}

/// Reads a text as CSV if it has a header, and otherwise as JSON.
fn read_csv_or_json(mut text: Vec<u8>, ignored_columns: &[String]) -> Result<RowFile> {
    match Sheet::find(&text) {
        Ok(sheet) => return sheet.read(ignored_columns),
        Err(why) => {
            let may_be_json = json_rows::first_line(&text).is_some() || text.trim_ascii().is_empty();
            if !may_be_json {
                return Err(why);
            }
        }
    }

    let spans = json_rows::spans(&mut text)?;
    let needs_row_numbers = spans.windows(2).any(|pair| pair[0].line == pair[1].line);
    Ok(RowFile { text, spans, encoding: RowEncoding::Json { ignored: ignored_columns.to_vec(), needs_row_numbers } })
}

/// Converts `bytes` to UTF-8 in which every line ends in `\n`: also the last line, and those within a quoted cell.
fn normalize_text(mut bytes: Vec<u8>, encoding: Option<&'static Encoding>) -> Result<Vec<u8>> {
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
