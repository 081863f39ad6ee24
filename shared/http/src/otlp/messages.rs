//! As much of OTLP's Protocol Buffers as Surehook's spans need. The numbers are those of `opentelemetry.proto.trace.v1`.

use prost::Message;
use surehook_store::spans;
use surehook_store::spans::{SpanKind, SpanValue};

const KIND_CLIENT: i32 = 3;
const KIND_PRODUCER: i32 = 4;
const STATUS_ERROR: i32 = 2;

#[derive(Message)]
pub(super) struct ExportRequest {
    #[prost(message, required, tag = "1")]
    resource_spans: ResourceSpans,
}

#[derive(Message)]
struct ResourceSpans {
    #[prost(message, required, tag = "1")]
    resource: Resource,
    #[prost(message, required, tag = "2")]
    scope_spans: ScopeSpans,
}

#[derive(Message)]
struct Resource {
    #[prost(message, repeated, tag = "1")]
    attributes: Vec<KeyValue>,
}

#[derive(Message)]
struct ScopeSpans {
    #[prost(message, repeated, tag = "2")]
    spans: Vec<Span>,
}

#[derive(Message)]
struct Span {
    #[prost(bytes, tag = "1")]
    trace_id: Vec<u8>,
    #[prost(bytes, tag = "2")]
    span_id: Vec<u8>,
    #[prost(bytes, tag = "4")]
    parent_span_id: Vec<u8>,
    #[prost(string, tag = "5")]
    name: String,
    #[prost(int32, tag = "6")]
    kind: i32,
    #[prost(fixed64, tag = "7")]
    start_time_unix_nano: u64,
    #[prost(fixed64, tag = "8")]
    end_time_unix_nano: u64,
    #[prost(message, repeated, tag = "9")]
    attributes: Vec<KeyValue>,
    #[prost(message, optional, tag = "15")]
    status: Option<Status>,
}

#[derive(Message)]
struct Status {
    #[prost(string, tag = "2")]
    message: String,
    #[prost(int32, tag = "3")]
    code: i32,
}

#[derive(Message)]
struct KeyValue {
    #[prost(string, tag = "1")]
    key: String,
    #[prost(message, required, tag = "2")]
    value: AnyValue,
}

/// Exactly one of the fields is set.
#[derive(Message)]
struct AnyValue {
    #[prost(string, optional, tag = "1")]
    string_value: Option<String>,
    #[prost(uint64, optional, tag = "3")]
    int_value: Option<u64>,
}

pub(super) fn request(spans: Vec<spans::Span>) -> ExportRequest {
    let service = [("service.name", "surehook"), ("service.version", env!("CARGO_PKG_VERSION"))];
    let attributes = service.map(|(key, text)| attribute((key, SpanValue::Text(text.into())))).into();
    let scope_spans = ScopeSpans { spans: spans.into_iter().map(span).collect() };
    ExportRequest { resource_spans: ResourceSpans { resource: Resource { attributes }, scope_spans } }
}

fn span(spans::Span { kind, place, parent_id, started, duration, attributes, error }: spans::Span) -> Span {
    let (name, kind) = match kind {
        SpanKind::Publish => ("publish", KIND_PRODUCER),
        SpanKind::Attempt => ("attempt", KIND_CLIENT),
    };
    let start_time_unix_nano = started.millis() * 1_000_000;
    Span {
        trace_id: place.trace_id.into(),
        span_id: place.span_id.into(),
        parent_span_id: parent_id.map(Vec::from).unwrap_or_default(),
        name: name.into(),
        kind,
        start_time_unix_nano,
        end_time_unix_nano: start_time_unix_nano + duration.as_nanos() as u64,
        attributes: attributes.into_iter().map(attribute).collect(),
        status: error.map(|message| Status { message, code: STATUS_ERROR }),
    }
}

fn attribute((key, value): (&str, SpanValue)) -> KeyValue {
    let value = match value {
        SpanValue::Text(text) => AnyValue { string_value: Some(text), int_value: None },
        SpanValue::Number(number) => AnyValue { string_value: None, int_value: Some(number) },
    };
    KeyValue { key: key.into(), value }
}
