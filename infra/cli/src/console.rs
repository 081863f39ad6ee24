//! Prints the functions' logs as lines for people.

use std::collections::BTreeMap;
use std::fmt::{Debug, Write as _};
use std::io::Write as _;

use surehook_store::clock::{Clock, SystemClock};
use tracing::field::{Field, Visit};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::Layer;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::Context;
use tracing_subscriber::prelude::*;

use crate::output::plain;

pub(crate) fn start(level: Level) {
    let filter = Targets::new().with_default(Level::WARN).with_target("surehook", level);
    tracing_subscriber::registry().with(Console).with(filter).init();
}

struct Console;

#[derive(Default)]
struct Fields(BTreeMap<&'static str, String>);

impl Visit for Fields {
    fn record_str(&mut self, field: &Field, value: &str) {
        self.0.insert(field.name(), plain(value));
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.record_str(field, &format!("{value:?}"));
    }
}

impl Fields {
    fn take(&mut self, name: &str) -> String {
        self.0.remove(name).unwrap_or_default()
    }

    fn attempt(mut self) -> String {
        let [outcome, kind, event, account, subscription, number, ms] =
            ["outcome", "type", "event", "account", "subscription", "attempt", "ms"].map(|name| self.take(name));
        let answer = self.0.remove("error").unwrap_or_else(|| self.take("status"));
        format!("{outcome:<16} {kind} {event} -> {account}/{subscription}, attempt {number}, {ms} ms: {answer}")
    }
}

impl<S: Subscriber> Layer<S> for Console {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut fields = Fields::default();
        event.record(&mut fields);
        let line = match (fields.take("message"), *event.metadata().level()) {
            (message, _) if message == "attempt" => fields.attempt(),
            (message, level) => {
                let mut line = if level <= Level::WARN { format!("{level}: {message}") } else { message };
                fields.0.iter().for_each(|(name, value)| _ = write!(line, " {name}={value}"));
                line
            }
        };
        // A closed pipe is no reason to stop delivering.
        _ = writeln!(std::io::stdout(), "{}  {line}", &SystemClock.now().to_string()[11..19]);
    }
}
