//! A place in a distributed trace, as the header `traceparent` of W3C Trace Context gives it.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::value::invalid::Invalid;

pub const TRACEPARENT: &str = "traceparent";
const SAMPLED: u8 = 1;
const RULE: &str = "must be a W3C traceparent, such as 00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct TraceParent {
    pub trace_id: [u8; 16],
    pub span_id: [u8; 8],
    flags: u8,
}

impl TraceParent {
    /// The first span of a new trace. Both ids are random.
    pub fn root(trace_id: [u8; 16], span_id: [u8; 8]) -> Self {
        Self { trace_id, span_id, flags: SAMPLED }
    }

    /// Another span of the same trace.
    pub fn with_span(self, span_id: [u8; 8]) -> Self {
        Self { span_id, ..self }
    }

    /// Whether whoever began the trace wants its spans recorded.
    pub fn is_sampled(self) -> bool {
        self.flags & SAMPLED != 0
    }

    pub fn trace_id_in_hex(self) -> String {
        hex::encode(self.trace_id)
    }

    /// Reads the `traceparent` among `headers`. One that is not valid is ignored, as the standard asks.
    pub fn in_headers(headers: &http::HeaderMap) -> Option<Self> {
        headers.get(TRACEPARENT)?.to_str().ok()?.parse().ok()
    }
}

fn bytes_of<const N: usize>(hex: Option<&str>) -> Option<[u8; N]> {
    hex::decode(hex?).ok()?.try_into().ok()
}

impl FromStr for TraceParent {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let parse = || {
            let mut fields = text.trim().split('-');
            let [version] = bytes_of(fields.next())?;
            let trace_id = bytes_of(fields.next()).filter(|id| *id != [0; 16])?;
            let span_id = bytes_of(fields.next()).filter(|id| *id != [0; 8])?;
            let [flags] = bytes_of(fields.next())?;
            // A later version may add fields.
            let is_known = version != u8::MAX && (version > 0 || fields.next().is_none());
            is_known.then_some(Self { trace_id, span_id, flags })
        };
        parse().ok_or_else(|| Invalid::new(RULE))
    }
}

impl fmt::Display for TraceParent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "00-{}-{}-{:02x}", self.trace_id_in_hex(), hex::encode(self.span_id), self.flags)
    }
}

impl TryFrom<String> for TraceParent {
    type Error = Invalid;

    fn try_from(text: String) -> Result<Self, Invalid> {
        text.parse()
    }
}

impl From<TraceParent> for String {
    fn from(parent: TraceParent) -> Self {
        parent.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const IDS: &str = "0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331";

    #[test]
    fn a_later_version_is_read_as_far_as_it_is_known_and_what_the_standard_forbids_is_refused() {
        for good in [format!("00-{IDS}-01"), format!(" 07-{IDS}-01-more ")] {
            assert_eq!(good.parse::<TraceParent>().unwrap().to_string(), format!("00-{IDS}-01"));
        }
        let no_trace = format!("00-{}-b7ad6b7169203331-01", "0".repeat(32));
        for bad in [format!("ff-{IDS}-01"), format!("00-{IDS}-01-more"), format!("00-{IDS}"), no_trace, String::new()] {
            assert!(bad.parse::<TraceParent>().is_err(), "{bad}");
        }
    }
}
