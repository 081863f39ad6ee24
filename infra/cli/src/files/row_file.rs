//! A file of rows that has been read. Each row is parsed only when it is asked for.

use anyhow::Result;
use serde_json::Value;

use crate::files::layout::Layout;
use crate::files::rows::Span;
use crate::files::{Place, json_rows};

pub(crate) enum Form {
    /// `is_numbered` if one line holds several rows.
    Json {
        ignored: Vec<String>,
        is_numbered: bool,
    },
    Table(Layout),
}

pub(crate) struct RowFile {
    pub(crate) text: Vec<u8>,
    pub(crate) spans: Vec<Span>,
    pub(crate) form: Form,
}

impl RowFile {
    pub(crate) fn row_count(&self) -> u32 {
        self.spans.len() as u32
    }

    pub(crate) fn ignored_columns(&self) -> &[String] {
        match &self.form {
            Form::Json { ignored, .. } => ignored,
            Form::Table(layout) => &layout.columns.ignored,
        }
    }

    pub(crate) fn place(&self, index: u32) -> Place {
        let line = self.spans[index as usize].line.into();
        match &self.form {
            Form::Json { is_numbered, .. } => {
                Place { unit: "line", line, item: is_numbered.then_some(("row", u64::from(index) + 1)) }
            }
            Form::Table(layout) => Place { unit: layout.unit, line, item: None },
        }
    }

    /// A JSON object, or why the row cannot be read.
    pub(crate) fn fields(&self, index: u32) -> Result<Value, String> {
        let bytes = self.spans[index as usize].bytes.clone()?;
        let row = &self.text[bytes.start as usize..bytes.end as usize];
        let fields = match &self.form {
            Form::Json { ignored, .. } => json_rows::fields(row, ignored),
            Form::Table(layout) => layout.fields(row),
        };
        fields.map(Value::Object)
    }
}
