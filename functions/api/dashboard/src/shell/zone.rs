//! Times as the reader sees and types them.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use maud::{Markup, html};
use surehook_core::account::portal::ZoneName;
use surehook_core::value::time::Time;
use surehook_core::value::time::written::WrittenTime;

use crate::shell::fields::Fields;
use crate::shell::refusal::{Mistakes, Refusal, Result};

#[derive(Clone)]
pub(crate) struct Zone {
    /// As it was given.
    pub name: String,
    rules: TimeZone,
}

impl Zone {
    pub(crate) fn of(name: Option<ZoneName>) -> Self {
        let named = name.and_then(|name| Some(Self { rules: name.rules()?, name: name.to_string() }));
        named.unwrap_or(Self { name: "UTC".into(), rules: TimeZone::UTC })
    }

    fn written(&self, time: Time, form: &str) -> String {
        let timestamp = Timestamp::from_millisecond(time.millis() as i64).expect("is before the year 9999");
        self.rules.to_datetime(timestamp).strftime(form).to_string()
    }

    pub(crate) fn text(&self, time: Time) -> String {
        self.written(time, "%b %-d, %Y, %H:%M:%S")
    }

    pub(crate) fn second(&self, time: Time) -> Markup {
        html! { time datetime=(time) { (self.text(time)) } }
    }

    pub(crate) fn minute(&self, time: Time) -> Markup {
        html! { time datetime=(time) { (self.written(time, "%b %-d, %Y, %H:%M")) } }
    }

    /// As it would be typed, to the minute.
    pub(crate) fn input(&self, time: Time) -> String {
        self.written(time, "%Y-%m-%d %H:%M")
    }

    /// As it would be typed, to the second.
    pub(crate) fn exact_input(&self, time: Time) -> String {
        self.written(time, "%Y-%m-%d %H:%M:%S")
    }

    /// The fields `since` and `until`. The range takes in the whole of its last day, minute or second, whichever was
    /// typed, and both passes of an hour that a change of the clocks repeats.
    pub(crate) fn range(&self, fields: &Fields) -> Result<(Option<Time>, Option<Time>)> {
        let bounds = |name: &str| {
            let Some(text) = fields.given(name) else { return Ok(None) };
            WrittenTime::read(text).map(|written| Some(written.span(&self.rules))).ok_or_else(|| {
                Refusal::at(name, "must be a date, with a time if you like, such as 2026-01-31 09:30:15")
            })
        };
        let mut mistakes = Mistakes::default();
        let since = mistakes.kept(bounds("since")).map(|(first, _)| first);
        let until = mistakes.kept(bounds("until")).map(|(_, last)| last);
        if since.zip(until).is_some_and(|(since, until)| until < since) {
            mistakes.add(Refusal::at("until", "is before the start"));
        }
        mistakes.or((since, until))
    }
}
