//! The rows of a table, from CSV or from a workbook, packed into one text.

use anyhow::{Result, ensure};
use csv::ByteRecord;

use crate::files::columns::Columns;
use crate::files::layout::{CELL_END, Layout};
use crate::files::row_file::{Form, RowFile};
use crate::files::rows::{MAX_BYTES, Span, TOO_LARGE};

pub(crate) struct Table {
    names: ByteRecord,
    layout: Layout,
    text: Vec<u8>,
    spans: Vec<Span>,
    /// The indexes of the first and the last row that have fewer cells than there are columns.
    short_rows: Option<(usize, usize)>,
}

impl Table {
    pub(crate) fn new(unit: &'static str, names: ByteRecord, columns: Columns) -> Self {
        let layout = Layout { unit, columns, fewest_cells: usize::MAX };
        Self { names, layout, text: Vec::new(), spans: Vec::new(), short_rows: None }
    }

    pub(crate) fn push(&mut self, line: u64, cells: &ByteRecord) -> Result<()> {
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

    pub(crate) fn refuse(&mut self, line: u64, why: &'static str) {
        self.spans.push(Span::new(line, Err(why)));
    }

    /// Refuses the last of several rows if it alone lacks cells.
    pub(crate) fn refuse_last_if_short(&mut self, why: &'static str) {
        let last = self.spans.len().saturating_sub(1);
        if last > 0 && self.short_rows == Some((last, last)) {
            self.spans[last].bytes = Err(why);
        }
    }

    pub(crate) fn finish(self) -> RowFile {
        RowFile { text: self.text, spans: self.spans, form: Form::Table(self.layout) }
    }

    /// Not a blank row, a comment, a Markdown code fence, or the names again, as in files that were joined.
    fn is_data(&self, cells: &ByteRecord) -> bool {
        let filled: Vec<&[u8]> = cells.iter().map(<[u8]>::trim_ascii).filter(|cell| !cell.is_empty()).collect();
        !matches!(filled[..], [] | [[b'#', ..] | [b'`', b'`', b'`', ..]]) && *cells != self.names
    }
}
