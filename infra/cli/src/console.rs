//! Prints the functions' logs as lines for people.

use std::collections::BTreeMap;
use std::fmt::{Debug, Write as _};
use std::io::Write as _;
use std::ops::Range;

use surehook_store::clock::{Clock, SystemClock};
use tracing::field::{Field, Visit};
use tracing::span::{Attributes, Id};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::Layer;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::Context;
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;

use crate::output::printable;

/// Where `HH:MM:SS` stands in an RFC 3339 time.
pub(crate) const TIME_OF_DAY: Range<usize> = 11..19;

/// Starts printing logs: Surehook's own from `level` up, and the warnings and errors of other crates.
pub(crate) fn start(level: Level) {
    let filter = Targets::new().with_default(Level::WARN).with_target("surehook", level);
    tracing_subscriber::registry().with(Console).with(filter).init();
}

struct Console;

/// The fields of one log event, as text.
#[derive(Clone, Default)]
struct LogFields(BTreeMap<&'static str, String>);

impl Visit for LogFields {
    fn record_str(&mut self, field: &Field, value: &str) {
        self.0.insert(field.name(), printable(value));
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.record_str(field, &format!("{value:?}"));
    }
}

impl LogFields {
    fn take(&mut self, name: &str) -> String {
        self.0.remove(name).unwrap_or_default()
    }

    /// Formats the log event of a delivery's attempt.
    fn into_attempt_line(mut self) -> String {
        let [outcome, kind, event, account, subscription, number, ms] =
            ["outcome", "type", "event", "account", "subscription", "attempt", "ms"].map(|name| self.take(name));
        let answer = self.0.remove("error").unwrap_or_else(|| self.take("status"));
        let trace = self.0.remove("trace_id").map(|id| format!(", trace {id}")).unwrap_or_default();
        format!("{outcome:<16} {kind} {event} -> {account}/{subscription}, attempt {number}{trace}, {ms} ms: {answer}")
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Console {
    /// Keeps the span's fields, such as a request's id, for the lines that are logged within the span.
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        let mut fields = LogFields::default();
        attributes.record(&mut fields);
        context.span(id).expect("has just been made").extensions_mut().insert(fields);
    }

    fn on_event(&self, event: &Event<'_>, context: Context<'_, S>) {
        let of_span = context.event_span(event).and_then(|span| span.extensions().get::<LogFields>().cloned());
        let mut fields = of_span.unwrap_or_default();
        event.record(&mut fields);
        let message = fields.take("message");
        // These would bury the attempts, and `surehook audit` shows them.
        if message == "audited" {
            return;
        }
        let line = if message == "attempt" {
            fields.into_attempt_line()
        } else {
            let level = *event.metadata().level();
            let mut line = if level <= Level::WARN { format!("{level}: {message}") } else { message };
            for (name, value) in &fields.0 {
                _ = write!(line, " {name}={value}");
            }
            line
        };

        // A closed pipe is no reason to stop delivering.
        _ = writeln!(std::io::stdout(), "{}  {line}", &SystemClock.now().to_string()[TIME_OF_DAY]);
    }
}
