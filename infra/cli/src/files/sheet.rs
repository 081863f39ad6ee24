//! CSV, as spreadsheets and databases save it.

use anyhow::{Context, Result, bail};
use csv::{ByteRecord, Reader, ReaderBuilder};

use super::LineCounter;
use super::columns::{self, Columns};
use super::rows::{Row, RowFile};

const SEPARATORS: [u8; 4] = *b",;\t|";
/// A title may stand above the names of the columns.
const MAX_TITLE_LINES: usize = 50;
const MAX_NAMES_BYTES: usize = 64 << 10;

/// Every line of `text` ends in `\n`.
pub fn read(text: &[u8]) -> Result<RowFile> {
    let (index, table, separator) = find_names(text)?;
    let is_padded = first_record(table, separator).iter().skip(1).all(|name| name.starts_with(b" ") || name.is_empty());
    let table = if is_padded { &without_padding(table, separator) } else { table };

    let (mut records, mut counter) = (Records::new(table, separator), LineCounter::new(table));
    let names = records
        .next()
        .and_then(|(_, names)| names)
        .context("the row that names the columns has a quote that is not closed")?;
    let columns = Columns::named(&names)?;
    let records: Vec<_> =
        records.filter(|(_, cells)| cells.as_ref().is_none_or(|cells| is_data(cells, &names))).collect();
    let counts: Vec<usize> = records.iter().filter_map(|(_, cells)| Some(cells.as_ref()?.len())).collect();
    let fewest = counts.iter().min().copied().unwrap_or_default();
    // Only the last row is short, and the file did not end with a line break of its own.
    let is_cut_off = !text.ends_with(b"\n\n")
        && matches!(&counts[..], [others @ .., last] if !others.is_empty() && *last < names.len() && others.iter().all(|count| *count >= names.len()));
    let mut rows: Vec<Row> = (records.into_iter())
        .map(|(text, cells)| {
            let cells = cells.ok_or("has a quote that is not closed; inside quotes, write a quote twice");
            Row::new(index as u64 + counter.line_of(text), text, || columns.read(&cells?, fewest))
        })
        .collect();
    if let Some(last) = rows.last_mut().filter(|_| is_cut_off) {
        last.fields = Err("seems to be cut off; if it is whole, end it with a line break".into());
    }
    Ok(RowFile { rows, ignored_columns: columns.ignored })
}

/// The index of the line that names the columns, the text from there on, and its separator.
fn find_names(text: &[u8]) -> Result<(usize, &[u8], u8)> {
    let (mut table, mut one_missing) = (text, None);
    for (index, line) in text.split_inclusive(|byte| *byte == b'\n').take(MAX_TITLE_LINES).enumerate() {
        for separator in SEPARATORS {
            match columns::missing_in(&first_record(table, separator))[..] {
                [] => return Ok((index, table, separator)),
                [name] => one_missing = one_missing.or(Some((index + 1, name))),
                _ => {}
            }
        }
        table = &table[line.len()..];
    }
    let (line, name) =
        one_missing.context("no row names the columns; begin with a row such as account,url,secret,events")?;
    bail!("line {line} names no column {name}; give that name to the column that holds it")
}

/// It has no cells if it has a quote that is not closed.
fn first_record(table: &[u8], separator: u8) -> ByteRecord {
    Records::new(&table[..table.len().min(MAX_NAMES_BYTES)], separator)
        .next()
        .and_then(|(_, cells)| cells)
        .unwrap_or_default()
}

fn reader(text: &[u8], separator: u8) -> Reader<&[u8]> {
    ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(text)
}

/// For a file that was typed with spaces after each separator, where they would hide a cell's opening quote.
fn without_padding(table: &[u8], separator: u8) -> Vec<u8> {
    let (mut kept, mut is_quoted) = (Vec::new(), false);
    for &byte in table {
        is_quoted ^= byte == b'"';
        if is_quoted || byte != b' ' || kept.last() != Some(&separator) {
            kept.push(byte);
        }
    }
    kept
}

/// Not a blank row, a comment, or the names again, as in files that were joined.
fn is_data(cells: &ByteRecord, names: &ByteRecord) -> bool {
    let filled: Vec<&[u8]> = cells.iter().map(<[u8]>::trim_ascii).filter(|cell| !cell.is_empty()).collect();
    !matches!(filled[..], [] | [[b'#', ..]]) && cells != names
}

/// Each record's text, with its cells unless it has a quote that is not closed.
struct Records<'a> {
    text: &'a [u8],
    separator: u8,
    reader: Reader<&'a [u8]>,
}

impl<'a> Records<'a> {
    fn new(text: &'a [u8], separator: u8) -> Self {
        Self { text, separator, reader: reader(text, separator) }
    }
}

impl<'a> Iterator for Records<'a> {
    type Item = (&'a [u8], Option<ByteRecord>);

    fn next(&mut self) -> Option<Self::Item> {
        let (mut cells, after_last) = (ByteRecord::new(), self.reader.position().byte() as usize);
        self.reader.read_byte_record(&mut cells).expect("reads bytes from memory").then_some(())?;
        let start = after_last + self.text[after_last..].iter().take_while(|byte| **byte == b'\n').count();
        let text = &self.text[start..self.reader.position().byte() as usize];
        if cells.iter().filter(|cell| cell.contains(&b'\n')).all(|cell| is_quoted_in(text, cell)) {
            return Some((text, Some(cells)));
        }
        // The parser has taken the rows below for a part of this one.
        let line = text.split_inclusive(|byte| *byte == b'\n').next()?;
        *self = Self::new(&self.text[start + line.len()..], self.separator);
        Some((line, None))
    }
}

fn is_quoted_in(text: &[u8], cell: &[u8]) -> bool {
    String::from_utf8_lossy(text).contains(&format!("\"{}\"", String::from_utf8_lossy(cell).replace('"', "\"\"")))
}
