//! Makes a publish and its attempts spans of the publisher's trace.
//!
//! An event stores the place in the trace that its attempts hang from. With a collector, that is the span of its publish.
//! Without one, Surehook makes no span, and passes on the publisher's own place.

use std::time::Duration;

use surehook_core::delivery::Delivery;
use surehook_core::delivery::attempt::AttemptResult;
use surehook_core::event::Event;
use surehook_core::value::ids::{AccountId, EventId, EventType};
use surehook_core::value::trace::TraceParent;
use surehook_store::entropy;
use surehook_store::spans::{Span, SpanKind, SpanValue};

use crate::context::Context;

/// Returns the place of a publish that came with `parent`. With a collector, a publish without one begins a new trace.
pub(crate) fn place_of_publish(cx: &Context, parent: Option<TraceParent>) -> Option<TraceParent> {
    match parent {
        None if has_collector(cx) => Some(TraceParent::root(entropy::random(), entropy::random())),
        _ => place_under(cx, parent),
    }
}

/// Returns the place of work that follows from `parent`.
pub(crate) fn place_under(cx: &Context, parent: Option<TraceParent>) -> Option<TraceParent> {
    parent.map(|parent| if has_collector(cx) { parent.with_span(entropy::random()) } else { parent })
}

/// The work that a span stands for, which has just ended.
pub(crate) struct Ended {
    pub place: Option<TraceParent>,
    pub parent: Option<TraceParent>,
    pub duration: Duration,
    pub error: Option<String>,
}

pub(crate) fn record_publish(cx: &Context, account: &AccountId, event: &Event, ended: Ended) {
    record(cx, SpanKind::Publish, ended, || about_event(account, &event.id, &event.kind));
}

/// `row` is the row with `attempt` recorded.
pub(crate) fn record_attempt(cx: &Context, row: &Delivery, attempt: &AttemptResult, ended: Ended) {
    record(cx, SpanKind::Attempt, ended, || {
        let mut attributes = about_event(&row.account, &row.event, &row.kind);
        attributes.push(("surehook.subscription", SpanValue::Text(row.subscription.to_string())));
        attributes.push(("surehook.delivery", SpanValue::Text(row.id.to_string())));
        attributes.push(("surehook.attempt", SpanValue::Number(row.attempts_made().into())));
        let status = attempt.outcome.status();
        attributes.extend(status.map(|status| ("http.response.status_code", SpanValue::Number(status.into()))));
        attributes
    });
}

fn has_collector(cx: &Context) -> bool {
    cx.settings.otlp_endpoint.is_some()
}

fn about_event(account: &AccountId, id: &EventId, kind: &EventType) -> Vec<(&'static str, SpanValue)> {
    let texts =
        [("surehook.account", account.as_str()), ("surehook.event", id.as_str()), ("surehook.type", kind.as_str())];
    texts.map(|(name, text)| (name, SpanValue::Text(text.to_owned()))).into()
}

fn record(cx: &Context, kind: SpanKind, ended: Ended, attributes: impl FnOnce() -> Vec<(&'static str, SpanValue)>) {
    let Ended { place, parent, duration, error } = ended;
    if let Some(place) = place.filter(|_| has_collector(cx)) {
        let parent_id = parent.map(|parent| parent.span_id);
        let started = cx.clock.unmoved() - duration;
        cx.spans.record(Span { kind, place, parent_id, started, duration, attributes: attributes(), error });
    }
}
