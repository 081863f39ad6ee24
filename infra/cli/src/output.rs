//! Prints results: tables for people, and JSON for programs.

use std::fmt::Display;
use std::io::Write;

use anyhow::Result;
use comfy_table::{Table, presets};
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::Value;

#[derive(Clone, Copy, Default, clap::Args)]
pub(crate) struct Output {
    /// Print JSON, not tables
    #[arg(long, global = true)]
    pub json: bool,
}

/// Replaces control characters with spaces. Text can come from an endpoint or an account, and must not control the
/// terminal.
pub(crate) fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// Prints a line. Unlike `println!`, this returns an error if the pipe is closed.
pub(crate) fn print(text: impl Display) -> Result<()> {
    Ok(writeln!(std::io::stdout(), "{text}")?)
}

/// A progress bar that counts up to `count` of `unit`, such as "rows". It shows only on a terminal.
pub(crate) fn counting_bar(count: usize, unit: &'static str) -> Result<ProgressBar> {
    let style = ProgressStyle::with_template("{bar:30} {pos} of {len} {msg}, {eta} left")?;
    Ok(ProgressBar::new(count as u64).with_style(style).with_message(unit))
}

/// Formats a JSON value as the text of a table's cell.
pub(crate) fn cell(value: &Value) -> String {
    match value {
        Value::Null => "-".into(),
        Value::String(text) => printable(text),
        Value::Array(items) if items.is_empty() => "-".into(),
        Value::Array(items) => items.iter().map(cell).collect::<Vec<_>>().join(", "),
        other => printable(&other.to_string()),
    }
}

fn print_rows(rows: impl Iterator<Item = Vec<String>>) -> Result<()> {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).add_rows(rows);
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    print(table.trim_fmt())
}

impl Output {
    /// Prints `items` as JSON, or as a table of the fields named in `columns`.
    pub(crate) fn table(self, items: &[Value], columns: &[&str]) -> Result<()> {
        if self.json {
            return print(serde_json::to_string_pretty(items)?);
        }
        let rows = items.iter().map(|item| columns.iter().map(|name| cell(&item[name])).collect());
        let heading = columns.iter().map(|name| name.to_string()).collect();
        print_rows(std::iter::once(heading).chain(rows))
    }

    /// Prints `item` as JSON, or with a line for each field.
    pub(crate) fn record(self, item: &Value) -> Result<()> {
        if self.json {
            return print(serde_json::to_string_pretty(item)?);
        }
        print_rows(item.as_object().into_iter().flatten().map(|(name, value)| vec![name.clone(), cell(value)]))
    }

    /// Prints one line: `words` for people, or `item` with `--json`.
    pub(crate) fn line(self, words: &str, item: &Value) -> Result<()> {
        if self.json { print(item) } else { print(printable(words)) }
    }
}
