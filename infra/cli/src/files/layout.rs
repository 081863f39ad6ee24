//! How a table's cells are packed into text, and read back as a row's fields.

use anyhow::Result;

use crate::files::columns::{Columns, TOO_MANY_CELLS};
use crate::files::rows::RowFields;

/// The byte that follows each packed cell. It never occurs in UTF-8.
pub(crate) const CELL_END: u8 = 0xff;

/// What is needed to read a table's packed rows.
pub(crate) struct Layout {
    /// What the file counts in: `line` or `row`.
    pub unit: &'static str,
    pub columns: Columns,
    /// The fewest cells that any row has. Empty cells past the last column are no mistake if every row has them.
    pub fewest_cells: usize,
}

impl Layout {
    /// Unpacks a row into its fields. The error says why the row cannot be read.
    pub(crate) fn fields(&self, packed: &[u8]) -> Result<RowFields, String> {
        let cells = packed.split_inclusive(|byte| *byte == CELL_END);
        if cells.clone().count() > self.fewest_cells.max(self.columns.count()) {
            return Err(TOO_MANY_CELLS.into());
        }
        self.columns.read(cells.map(|cell| str::from_utf8(&cell[..cell.len() - 1]).expect("was packed from text")))
    }
}
