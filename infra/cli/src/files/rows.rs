//! A file of subscriptions: CSV, JSON Lines or a JSON array. No message repeats what a row holds.

use std::io::Read;

use anyhow::{Result, bail, ensure};
use encoding_rs::Encoding;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::{BOM, LineCounter, Place, columns, decoded, sheet};

const MAX_BYTES: usize = 256 << 20;
/// More than all fields together may hold.
const MAX_ROW_BYTES: usize = 128 << 10;
pub(super) const NOT_UTF8: &str =
    "is not UTF-8; save the file as UTF-8, or name its encoding, as in --encoding windows-1252";
/// How the files of Excel and its like begin.
const WORKBOOKS: [&[u8]; 2] = [b"PK\x03\x04", b"\xd0\xcf\x11\xe0"];

pub type Fields = Map<String, Value>;

pub struct Row {
    pub place: Place,
    /// Or why it cannot be read.
    pub fields: Result<Fields, String>,
}

impl Row {
    pub(super) fn new(line: u64, text: &[u8], read: impl FnOnce() -> Result<Fields, String>) -> Self {
        let fields =
            if text.len() > MAX_ROW_BYTES { Err("is over 128 KiB, which no subscription is".into()) } else { read() };
        Self { place: Place { line, item: None }, fields }
    }
}

pub struct RowFile {
    pub rows: Vec<Row>,
    pub ignored_columns: Vec<String>,
}

pub fn read(input: impl Read, encoding: Option<&'static Encoding>) -> Result<RowFile> {
    let mut bytes = Vec::new();
    decoded(input, encoding).take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() <= MAX_BYTES, "it is over 256 MiB; split it, with each account's rows in one part");
    ensure!(!WORKBOOKS.iter().any(|start| bytes.starts_with(start)), "it is a workbook; save the sheet as CSV");
    let text = with_line_feeds(&bytes);
    let start = text.trim_ascii_start();
    // A sheet's title or first column may begin with a bracket too.
    let is_array =
        start.strip_prefix(b"[").is_some_and(|rest| b"{]".contains(rest.trim_ascii_start().first().unwrap_or(&b']')));
    let file = match start.is_empty() || start.starts_with(b"{") || is_array {
        true => RowFile { rows: in_json(&text)?, ignored_columns: Vec::new() },
        false => sheet::read(&text)?,
    };
    ensure!(!file.rows.is_empty(), "it holds no row");
    Ok(file)
}

/// Every line ends in `\n`, also the last, and also within a quoted cell.
fn with_line_feeds(bytes: &[u8]) -> Vec<u8> {
    let lines = bytes.split(|byte| *byte == b'\n').map(|line| line.strip_suffix(b"\r").unwrap_or(line));
    // Files that were joined have a byte-order mark at each joint.
    let lines = lines
        .flat_map(|line| line.split(|byte| *byte == b'\r'))
        .map(|line| line.strip_prefix(BOM.as_bytes()).unwrap_or(line));
    lines.flat_map(|line| line.iter().chain(b"\n")).copied().collect()
}

fn in_json(text: &[u8]) -> Result<Vec<Row>> {
    let lines = || text.split(|byte| *byte == b'\n').filter(|line| !line.trim_ascii().is_empty());
    let is_a_row = |line: &[u8]| line.starts_with(b"{") && serde_json::from_slice::<IgnoredAny>(line).is_ok();
    let values: Result<Vec<&RawValue>, _> = serde_json::Deserializer::from_slice(text).into_iter().collect();
    let texts: Vec<&[u8]> = match values {
        Ok(values) => values.into_iter().flat_map(rows_in).map(|row| row.get().as_bytes()).collect(),
        // In JSON Lines, a broken line spoils no other.
        Err(_) if text.trim_ascii_start().starts_with(b"{") && lines().any(is_a_row) => lines().collect(),
        Err(why) if str::from_utf8(text).is_ok() => {
            bail!("it is neither JSON nor JSON Lines, so nothing was imported: {why}")
        }
        Err(_) => bail!("it {NOT_UTF8}"),
    };
    let mut counter = LineCounter::new(text);
    let mut rows: Vec<Row> = texts.into_iter().map(|row| Row::new(counter.line_of(row), row, || object(row))).collect();
    if rows.windows(2).any(|pair| pair[0].place == pair[1].place) {
        rows.iter_mut().zip(1..).for_each(|(row, number)| row.place.item = Some(("row", number)));
    }
    Ok(rows)
}

fn rows_in(value: &RawValue) -> Vec<&RawValue> {
    #[derive(Deserialize)]
    struct Wrapped<'a> {
        #[serde(borrow, alias = "data", alias = "subscriptions", alias = "webhooks")]
        rows: Vec<&'a RawValue>,
        /// Only a row has one.
        url: Option<IgnoredAny>,
    }
    let wrapped = || serde_json::from_str::<Wrapped>(value.get()).ok().filter(|found| found.url.is_none());
    serde_json::from_str(value.get()).ok().or_else(|| Some(wrapped()?.rows)).unwrap_or(vec![value])
}

fn object(text: &[u8]) -> Result<Fields, String> {
    match serde_json::from_str(str::from_utf8(text).map_err(|_| NOT_UTF8)?) {
        Ok(Value::Object(fields)) => columns::with_cells_read(fields),
        Ok(_) => Err("is not a JSON object".into()),
        Err(why) => Err(format!("is not JSON: {}", why.to_string().replace("line 1 ", ""))),
    }
}
