//! Packs the rows of a table, from CSV or from a workbook, into one text.

use anyhow::{Result, ensure};
use csv::ByteRecord;

use crate::files::columns::Columns;
use crate::files::layout::{CELL_END, Layout};
use crate::files::row_file::{RowEncoding, RowFile};
use crate::files::rows::{MAX_BYTES, RowSpan, TOO_LARGE};

pub(crate) struct TableBuilder {
    header: ByteRecord,
    layout: Layout,
    text: Vec<u8>,
    spans: Vec<RowSpan>,
    /// The indexes of the first and the last row that have fewer cells than there are columns.
    short_rows: Option<(usize, usize)>,
}

impl TableBuilder {
    pub(crate) fn new(unit: &'static str, header: ByteRecord, columns: Columns) -> Self {
        let layout = Layout { unit, columns, fewest_cells: usize::MAX };
        Self { header, layout, text: Vec::new(), spans: Vec::new(), short_rows: None }
    }

    /// Adds a row, unless it holds no data. A row with a bad cell is added as refused. Fails only if the table grows
    /// too large.
    pub(crate) fn push(&mut self, line: u64, cells: &ByteRecord) -> Result<()> {
        if !self.is_data(cells) {
            return Ok(());
        }
        self.layout.fewest_cells = self.layout.fewest_cells.min(cells.len());
        if cells.len() < self.header.len() {
            let index = self.spans.len();
            let first = self.short_rows.map_or(index, |(first, _)| first);
            self.short_rows = Some((first, index));
        }

        let start = self.text.len();
        let packed = cells.iter().enumerate().try_for_each(|(index, cell)| {
            self.text.extend_from_slice(self.layout.columns.text_to_store(index, cell)?.as_bytes());
            self.text.push(CELL_END);
            Ok(())
        });
        self.spans.push(RowSpan::new(line, packed.map(|()| start..self.text.len())));
        ensure!(self.text.len() <= MAX_BYTES, TOO_LARGE);
        Ok(())
    }

    /// Adds a row that cannot be read, with the reason.
    pub(crate) fn refuse(&mut self, line: u64, why: &'static str) {
        self.spans.push(RowSpan::new(line, Err(why)));
    }

    /// Refuses the last of several rows if it alone lacks cells.
    pub(crate) fn refuse_last_if_short(&mut self, why: &'static str) {
        let last = self.spans.len().saturating_sub(1);
        if last > 0 && self.short_rows == Some((last, last)) {
            self.spans[last].bytes = Err(why);
        }
    }

    pub(crate) fn finish(self) -> RowFile {
        RowFile { text: self.text, spans: self.spans, encoding: RowEncoding::Table(self.layout) }
    }

    /// Whether a row holds data. A blank row, a comment and a Markdown code fence do not, and neither does the header
    /// when it comes again, as in files that were joined.
    fn is_data(&self, cells: &ByteRecord) -> bool {
        let filled: Vec<&[u8]> = cells.iter().map(<[u8]>::trim_ascii).filter(|cell| !cell.is_empty()).collect();
        let is_comment_or_fence = matches!(filled[..], [only] if only.starts_with(b"#") || only.starts_with(b"```"));
        !filled.is_empty() && !is_comment_or_fence && *cells != self.header
    }
}
