//! Events in JSON that is not a line each: an array, `{"events": […]}`, or indented objects in a row.
//! It is read whole, so that a mistake anywhere in it publishes nothing.

use std::io::Read;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::value::RawValue;
use surehook_core::value::layout::compact;

use crate::files::LineCounter;
use crate::files::lines::{Line, MAX_LINE_BYTES};

const MAX_BYTES: usize = 64 << 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Batch<'a> {
    #[serde(borrow)]
    events: Vec<&'a RawValue>,
}

/// Whether a file with this line at its start is such a document.
pub(crate) fn is_begun_by(line: &[u8]) -> bool {
    let is_batch = line.strip_prefix(b"{").is_some_and(|rest| rest.trim_ascii_start().starts_with(br#""events""#));
    is_batch || line.starts_with(b"[") || matches!(line.last(), Some(b'{' | b'[' | b','))
}

/// Each event as a line, with the number of the line on which it begins.
pub(crate) fn read(input: impl Read) -> Result<Vec<Line>> {
    let mut bytes = Vec::new();
    input.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() <= MAX_BYTES, "it is over 64 MiB; make it JSON Lines, as `jq -c '.[]'` does for an array");
    let text = String::from_utf8(bytes).context("it is not UTF-8; save it as UTF-8")?;

    let (mut lines, mut counter) = (Vec::new(), LineCounter::new(text.as_bytes()));
    for value in serde_json::Deserializer::from_str(&text).into_iter() {
        for event in events_in(value.context("it is neither JSON nor JSON Lines, so nothing was published")?) {
            let (event, number) = (event.get(), counter.line_of(event.get().as_bytes()));
            // So that it has the data and the id of its line in `jq -c`'s output.
            let event = Some(if event.contains(['\n', '\r']) { compact(event) } else { event.into() });
            let text = event.filter(|event| event.len() < MAX_LINE_BYTES).ok_or("is over 260 KiB; data may be 256 KiB");
            lines.push(Line { number, text });
        }
    }
    Ok(lines)
}

fn events_in(value: &RawValue) -> Vec<&RawValue> {
    let batch = |_| serde_json::from_str(value.get()).map(|Batch { events }| events);
    serde_json::from_str(value.get()).or_else(batch).unwrap_or(vec![value])
}
