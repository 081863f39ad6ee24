//! A file of rows that has been read. Each row is parsed only when it is asked for.

use anyhow::Result;
use serde_json::Value;

use crate::files::layout::Layout;
use crate::files::rows::RowSpan;
use crate::files::{Place, json_rows};

/// How the rows in a [`RowFile`]'s text are encoded.
pub(crate) enum RowEncoding {
    Json {
        /// The fields that the user has asked to ignore.
        ignored: Vec<String>,
        /// Whether some line holds several rows, so that messages need a row's number as well as its line.
        needs_row_numbers: bool,
    },
    Table(Layout),
}

pub(crate) struct RowFile {
    pub(crate) text: Vec<u8>,
    pub(crate) spans: Vec<RowSpan>,
    pub(crate) encoding: RowEncoding,
}

impl RowFile {
    pub(crate) fn row_count(&self) -> u32 {
        self.spans.len() as u32
    }

    pub(crate) fn ignored_columns(&self) -> &[String] {
        match &self.encoding {
            RowEncoding::Json { ignored, .. } => ignored,
            RowEncoding::Table(layout) => &layout.columns.ignored,
        }
    }

    pub(crate) fn place(&self, index: u32) -> Place {
        let line = self.spans[index as usize].line.into();
        match &self.encoding {
            RowEncoding::Json { needs_row_numbers, .. } => {
                Place { unit: "line", line, item: needs_row_numbers.then_some(("row", u64::from(index) + 1)) }
            }
            RowEncoding::Table(layout) => Place { unit: layout.unit, line, item: None },
        }
    }

    /// Parses the row at `index` into a JSON object. The error says why the row cannot be read.
    pub(crate) fn fields(&self, index: u32) -> Result<Value, String> {
        let bytes = self.spans[index as usize].bytes.clone()?;
        let row = &self.text[bytes.start as usize..bytes.end as usize];
        let fields = match &self.encoding {
            RowEncoding::Json { ignored, .. } => json_rows::fields(row, ignored),
            RowEncoding::Table(layout) => layout.fields(row),
        };
        fields.map(Value::Object)
    }
}
