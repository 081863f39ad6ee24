//! Gathers the spans of traces, until an exporter takes them.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use surehook_core::value::time::Time;
use surehook_core::value::trace::TraceParent;

/// While this many spans wait, further ones are dropped.
const MAX_WAITING: usize = 5000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SpanKind {
    Publish,
    Attempt,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum SpanValue {
    Text(String),
    Number(u64),
}

/// Work that has ended. It must hold no URL, secret or payload.
#[derive(Debug, Clone)]
pub struct Span {
    pub kind: SpanKind,
    /// The span's own place in its trace.
    pub place: TraceParent,
    pub parent_id: Option<[u8; 8]>,
    /// By the real clock.
    pub started: Time,
    pub duration: Duration,
    pub attributes: Vec<(&'static str, SpanValue)>,
    pub error: Option<String>,
}

/// The spans that wait for an exporter. Clones share them.
#[derive(Clone, Default)]
pub struct Spans(Arc<Mutex<Vec<Span>>>);

impl Spans {
    /// Keeps `span`, unless its trace is not sampled.
    pub fn record(&self, span: Span) {
        let mut waiting = self.0.lock().expect("never poisoned");
        if span.place.is_sampled() && waiting.len() < MAX_WAITING {
            waiting.push(span);
        }
    }

    pub fn take(&self) -> Vec<Span> {
        std::mem::take(&mut self.0.lock().expect("never poisoned"))
    }
}
