//! Reads the rows of an import from JSON: one per line, in an array, or indented one after another.

use anyhow::{Result, bail};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::files::rows::{MAX_TITLE_ROWS, NOT_UTF8, RowFields, RowSpan};
use crate::files::{LineCounter, columns};

/// How a comment or a Markdown code fence begins. No line of JSON begins like this.
const COMMENT_PREFIXES: [&[u8]; 4] = [b"#", b"//", b"--", b"```"];

/// The lines that are not blank, trimmed.
fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii).filter(|line| !line.is_empty())
}

/// The first line that begins like JSON, if it is among the first [`MAX_TITLE_ROWS`] lines that are not comments.
pub(crate) fn first_line(text: &[u8]) -> Option<&[u8]> {
    // The title above a CSV header may begin with a bracket too, so what follows the bracket counts.
    let begins_array = |line: &[u8]| {
        line.strip_prefix(b"[")
            .is_some_and(|rest| rest.trim_ascii_start().first().is_none_or(|next| b"{]".contains(next)))
    };
    let mut data = lines(text).filter(|line| !is_comment(line)).take(MAX_TITLE_ROWS);
    data.find(|line| line.starts_with(b"{") || begins_array(line))
}

fn is_comment(line: &[u8]) -> bool {
    COMMENT_PREFIXES.iter().any(|start| line.trim_ascii_start().starts_with(start))
}

/// Finds where each row stands in `text`. Overwrites the comments in `text` with spaces.
pub(crate) fn spans(text: &mut [u8]) -> Result<Vec<RowSpan>> {
    for comment in text.split_mut(|byte| *byte == b'\n').filter(|line| is_comment(line)) {
        comment.fill(b' ');
    }
    let text = &*text;

    let is_a_row = |line: &[u8]| line.starts_with(b"{") && serde_json::from_slice::<IgnoredAny>(line).is_ok();
    let values: Result<Vec<&RawValue>, _> = serde_json::Deserializer::from_slice(text).into_iter().collect();
    let rows: Vec<&[u8]> = match values {
        Ok(values) => values.into_iter().flat_map(rows_in).map(|row| row.get().as_bytes()).collect(),
        // In JSON Lines, a broken line spoils no other.
        Err(_) if first_line(text).is_some_and(|line| line.starts_with(b"{")) && lines(text).any(is_a_row) => {
            lines(text).collect()
        }
        Err(why) if str::from_utf8(text).is_ok() => {
            bail!("it is neither JSON nor JSON Lines, so nothing was imported: {why}")
        }
        Err(_) => bail!("it {NOT_UTF8}"),
    };

    let mut counter = LineCounter::new(text);
    let span = |row: &[u8]| {
        let start = row.as_ptr().addr() - text.as_ptr().addr();
        RowSpan::new(counter.line_of(row), Ok(start..start + row.len()))
    };
    Ok(rows.into_iter().map(span).collect())
}

/// The rows in a top-level value: the items of an array or of a wrapper such as `{"rows": […]}`, or else the value
/// itself.
fn rows_in(value: &RawValue) -> Vec<&RawValue> {
    #[derive(Deserialize)]
    struct Wrapped<'a> {
        #[serde(borrow, alias = "data", alias = "subscriptions", alias = "webhooks")]
        rows: Vec<&'a RawValue>,
        /// An object with a `url` is a row, and not a wrapper.
        url: Option<IgnoredAny>,
    }

    if let Ok(rows) = serde_json::from_str(value.get()) {
        return rows;
    }
    match serde_json::from_str(value.get()) {
        Ok(Wrapped { rows, url: None }) => rows,
        _ => vec![value],
    }
}

/// Parses one row, without its `ignored` fields. The error says why the row cannot be read.
pub(crate) fn fields(row: &[u8], ignored: &[String]) -> Result<RowFields, String> {
    match serde_json::from_str(str::from_utf8(row).map_err(|_| NOT_UTF8)?) {
        Ok(Value::Object(mut fields)) => {
            fields.retain(|name, _| !columns::is_among(ignored, name));
            columns::read_values_as_cells(fields)
        }
        Ok(_) => Err("is not a JSON object".into()),
        Err(why) => Err(format!("is not JSON: {}", why.to_string().replace("line 1 ", ""))),
    }
}
