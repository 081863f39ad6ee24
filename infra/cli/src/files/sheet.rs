//! Reads CSV, as spreadsheets and databases save it.

use anyhow::{Context, Result, anyhow};
use csv::{ByteRecord, Reader, ReaderBuilder};

use crate::files::columns::Columns;
use crate::files::row_file::RowFile;
use crate::files::rows::MAX_TITLE_ROWS;
use crate::files::table::TableBuilder;
use crate::files::{LineCounter, columns};

const SEPARATORS: [u8; 4] = *b",;\t|";
/// How much text is parsed to see whether a line is the header.
const MAX_HEADER_BYTES: usize = 64 << 10;

/// The part of a CSV text from its header on.
pub(crate) struct Sheet<'a> {
    lines_above: u64,
    text: &'a [u8],
    separator: u8,
}

impl<'a> Sheet<'a> {
    /// Finds the header and the separator. Every line of `text` must end in `\n`.
    pub(crate) fn find(mut text: &'a [u8]) -> Result<Self> {
        let mut near_miss = None;
        for (line, lines_above) in text.split_inclusive(|byte| *byte == b'\n').take(MAX_TITLE_ROWS).zip(0..) {
            for separator in SEPARATORS {
                match columns::missing_required(&first_record(text, separator))[..] {
                    [] => return Ok(Self { lines_above, text, separator }),
                    [name] => near_miss = near_miss.or(Some((format!("line {}", lines_above + 1), name))),
                    _ => {}
                }
            }
            text = &text[line.len()..];
        }
        Err(anyhow!(columns::missing_header_message(near_miss)))
    }

    /// Reads the rows below the header.
    pub(crate) fn read(self, ignored_columns: &[String]) -> Result<RowFile> {
        let Self { lines_above, text, separator } = self;
        let is_padded =
            first_record(text, separator).iter().skip(1).all(|name| name.starts_with(b" ") || name.is_empty());
        let text = if is_padded { &without_padding(text, separator) } else { text };

        let mut records = Records::new(text, separator);
        let mut counter = LineCounter::new(text);
        let header = records
            .next()
            .and_then(|(_, header)| header)
            .context("the row that names the columns has a quote that is not closed")?;
        let mut columns = Columns::from_header(&header, ignored_columns)?;
        columns.may_have_escapes = separator == b'\t';
        let mut table = TableBuilder::new("line", header, columns);

        for (record, cells) in records {
            let line = lines_above + counter.line_of(record);
            match cells {
                Some(cells) => table.push(line, &cells)?,
                None => table.refuse(line, "has a quote that is not closed; inside quotes, write a quote twice"),
            }
        }

        // Reading the file has added a line break, so a file that ends with one of its own has two here.
        if !text.ends_with(b"\n\n") {
            table.refuse_last_if_short("seems to be cut off; if it is whole, end it with a line break");
        }
        Ok(table.finish())
    }
}

/// The cells of the first record. There are none if the record has a quote that is not closed.
fn first_record(table: &[u8], separator: u8) -> ByteRecord {
    Records::new(&table[..table.len().min(MAX_HEADER_BYTES)], separator)
        .next()
        .and_then(|(_, cells)| cells)
        .unwrap_or_default()
}

fn reader(text: &[u8], separator: u8) -> Reader<&[u8]> {
    ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(text)
}

/// Removes the spaces that were typed after each separator, where they would hide a cell's opening quote.
fn without_padding(table: &[u8], separator: u8) -> Vec<u8> {
    let mut kept = Vec::new();
    let mut is_quoted = false;
    for &byte in table {
        is_quoted ^= byte == b'"';
        let is_padding = !is_quoted && byte == b' ' && kept.last() == Some(&separator);
        if !is_padding {
            kept.push(byte);
        }
    }
    kept
}

/// An iterator over CSV records. It yields each record's text, with its cells unless it has a quote that is not closed.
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
        let mut cells = ByteRecord::new();
        let previous_end = self.reader.position().byte() as usize;
        let has_record = self.reader.read_byte_record(&mut cells).expect("reads bytes from memory");
        if !has_record {
            return None;
        }

        let start = previous_end + self.text[previous_end..].iter().take_while(|byte| **byte == b'\n').count();
        let text = &self.text[start..self.reader.position().byte() as usize];
        if cells.iter().filter(|cell| cell.contains(&b'\n')).all(|cell| is_quoted_in(text, cell)) {
            return Some((text, Some(cells)));
        }

        // A quote is not closed, so the parser has taken the rows below for a part of this record. Parsing starts anew
        // at the next line.
        let line = text.split_inclusive(|byte| *byte == b'\n').next()?;
        *self = Self::new(&self.text[start + line.len()..], self.separator);
        Some((line, None))
    }
}

/// Whether `cell` stands in `text` between an opening and a closing quote.
fn is_quoted_in(text: &[u8], cell: &[u8]) -> bool {
    String::from_utf8_lossy(text).contains(&format!("\"{}\"", String::from_utf8_lossy(cell).replace('"', "\"\"")))
}
