//! The rows of a table, from CSV or from a workbook, packed into one text.

use anyhow::{Result, ensure};
use csv::ByteRecord;

use crate::files::columns::{Columns, TOO_MANY_CELLS};
use crate::files::rows::{Fields, Form, MAX_BYTES, RowFile, Span, TOO_LARGE};

/// A title may stand above the names of the columns.
pub const MAX_TITLE_ROWS: usize = 50;
/// It follows each cell, and never occurs in UTF-8.
const CELL_END: u8 = 0xff;

/// What reading a packed row needs.
pub struct Layout {
    /// What its file counts: `line` or `row`.
    pub unit: &'static str,
    pub columns: Columns,
    /// The fewest cells that a row has. Empty ones past the columns are no mistake if every row has them.
    fewest_cells: usize,
}

impl Layout {
    pub fn fields(&self, packed: &[u8]) -> Result<Fields, String> {
        let cells = packed.split_inclusive(|byte| *byte == CELL_END);
        if cells.clone().count() > self.fewest_cells.max(self.columns.count()) {
            return Err(TOO_MANY_CELLS.into());
        }
        self.columns.read(cells.map(|cell| str::from_utf8(&cell[..cell.len() - 1]).expect("was packed from text")))
    }
}

pub struct Table {
    names: ByteRecord,
    layout: Layout,
    text: Vec<u8>,
    spans: Vec<Span>,
    /// The indexes of the first and the last row that have fewer cells than there are columns.
    short_rows: Option<(usize, usize)>,
}

impl Table {
    pub fn new(unit: &'static str, names: ByteRecord, columns: Columns) -> Self {
        let layout = Layout { unit, columns, fewest_cells: usize::MAX };
        Self { names, layout, text: Vec::new(), spans: Vec::new(), short_rows: None }
    }

    pub fn push(&mut self, line: u64, cells: &ByteRecord) -> Result<()> {
        if !self.is_data(cells) {
            return Ok(());
        }
        self.layout.fewest_cells = self.layout.fewest_cells.min(cells.len());
        if cells.len() < self.names.len() {
            let index = self.spans.len();
            self.short_rows = Some((self.short_rows.map_or(index, |(first, _)| first), index));
        }
        let start = self.text.len();
        let packed = cells.iter().enumerate().try_for_each(|(index, cell)| {
            self.text.extend_from_slice(self.layout.columns.keep(index, cell)?.as_bytes());
            self.text.push(CELL_END);
            Ok(())
        });
        self.spans.push(Span::new(line, packed.map(|()| start..self.text.len())));
        ensure!(self.text.len() <= MAX_BYTES, TOO_LARGE);
        Ok(())
    }

    pub fn refuse(&mut self, line: u64, why: &'static str) {
        self.spans.push(Span::new(line, Err(why)));
    }

    /// Refuses the last of several rows if it alone lacks cells.
    pub fn refuse_last_if_short(&mut self, why: &'static str) {
        let last = self.spans.len().saturating_sub(1);
        if last > 0 && self.short_rows == Some((last, last)) {
            self.spans[last].bytes = Err(why);
        }
    }

    pub fn finish(self) -> RowFile {
        RowFile { text: self.text, spans: self.spans, form: Form::Table(self.layout) }
    }

    /// Not a blank row, a comment, a Markdown code fence, or the names again, as in files that were joined.
    fn is_data(&self, cells: &ByteRecord) -> bool {
        let filled: Vec<&[u8]> = cells.iter().map(<[u8]>::trim_ascii).filter(|cell| !cell.is_empty()).collect();
        !matches!(filled[..], [] | [[b'#', ..] | [b'`', b'`', b'`', ..]]) && *cells != self.names
    }
}
