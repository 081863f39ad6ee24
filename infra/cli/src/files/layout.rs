//! How a table's cells are kept as text, and read back as a row's fields.

use anyhow::Result;

use crate::files::columns::{Columns, TOO_MANY_CELLS};
use crate::files::rows::Fields;

/// It follows each cell, and never occurs in UTF-8.
pub(crate) const CELL_END: u8 = 0xff;

/// What reading a packed row needs.
pub(crate) struct Layout {
    /// What its file counts: `line` or `row`.
    pub unit: &'static str,
    pub columns: Columns,
    /// The fewest cells that a row has. Empty ones past the columns are no mistake if every row has them.
    pub fewest_cells: usize,
}

impl Layout {
    pub(crate) fn fields(&self, packed: &[u8]) -> Result<Fields, String> {
        let cells = packed.split_inclusive(|byte| *byte == CELL_END);
        if cells.clone().count() > self.fewest_cells.max(self.columns.count()) {
            return Err(TOO_MANY_CELLS.into());
        }
        self.columns.read(cells.map(|cell| str::from_utf8(&cell[..cell.len() - 1]).expect("was packed from text")))
    }
}
