//! JSON Lines, a line at a time, so that a file of any length takes little memory.

use std::io;
use std::io::{BufRead, BufReader, Chain, Cursor, Read};

use serde::de::IgnoredAny;
use surehook_core::event::MAX_DATA_BYTES;

use crate::files::BOM;

pub(crate) const MAX_LINE_BYTES: usize = MAX_DATA_BYTES + 4096;

pub(crate) struct Lines {
    /// The start of the file, which was read ahead, and the rest.
    reader: Chain<Cursor<Vec<u8>>, BufReader<Box<dyn Read>>>,
    number: u64,
}

pub(crate) struct Line {
    pub number: u64,
    /// Or why it cannot be read.
    pub text: Result<String, &'static str>,
}

impl Lines {
    pub(crate) fn new(input: Box<dyn Read>) -> io::Result<Self> {
        let (mut start, mut rest) = (Vec::new(), BufReader::with_capacity(1 << 16, input).take(MAX_LINE_BYTES as u64));
        loop {
            let from = start.len();
            if rest.read_until(b'\n', &mut start)? == 0 || serde_json::from_slice::<IgnoredAny>(&start[from..]).is_ok()
            {
                break;
            }
        }
        Ok(Self { reader: Cursor::new(start).chain(rest.into_inner()), number: 0 })
    }

    /// The lines up to the first that is JSON by itself. In JSON Lines that is the very first.
    pub(crate) fn start(&self) -> impl Iterator<Item = &[u8]> {
        self.reader.get_ref().0.get_ref().split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii)
    }

    /// All that has not been read.
    pub(crate) fn into_rest(self) -> impl Read {
        self.reader
    }

    /// Whether the next line may be long in coming, as from `tail -f`.
    pub(crate) fn is_drained(&self) -> bool {
        !self.reader.get_ref().1.buffer().trim_ascii_start().contains(&b'\n')
    }

    /// The next line that is not blank.
    pub(crate) fn read(&mut self) -> io::Result<Option<Line>> {
        loop {
            let mut bytes = Vec::new();
            if self.reader.by_ref().take(MAX_LINE_BYTES as u64).read_until(b'\n', &mut bytes)? == 0 {
                return Ok(None);
            }
            self.number += 1;
            // Files that were joined have a byte-order mark at each joint.
            let text = bytes.strip_prefix(BOM.as_bytes()).unwrap_or(&bytes).trim_ascii();
            let text = if bytes.len() == MAX_LINE_BYTES && !bytes.ends_with(b"\n") {
                self.reader.skip_until(b'\n')?;
                Err("is over 260 KiB; data may be 256 KiB, and each event needs a line of its own")
            } else if text.is_empty() {
                continue;
            } else {
                String::from_utf8(text.to_vec()).map_err(|_| "is not UTF-8; save the file as UTF-8")
            };
            return Ok(Some(Line { number: self.number, text }));
        }
    }
}
