//! Times as the reader sees and types them.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use maud::{Markup, html};
use surehook_core::portal::ZoneName;
use surehook_core::time::{Time, WrittenTime};

use super::fields::Fields;
use super::refusal::{Refusal, Result};

#[derive(Clone)]
pub struct Zone {
    /// As it was given.
    pub name: String,
    rules: TimeZone,
}

impl Zone {
    pub(super) fn of(name: Option<ZoneName>) -> Self {
        let named = name.and_then(|name| Some(Self { rules: name.rules()?, name: name.to_string() }));
        named.unwrap_or(Self { name: "UTC".into(), rules: TimeZone::UTC })
    }

    fn written(&self, time: Time, form: &str) -> String {
        let timestamp = Timestamp::from_millisecond(time.millis() as i64).expect("is before the year 9999");
        self.rules.to_datetime(timestamp).strftime(form).to_string()
    }

    pub fn text(&self, time: Time) -> String {
        self.written(time, "%b %-d, %Y, %H:%M:%S")
    }

    pub fn second(&self, time: Time) -> Markup {
        html! { time datetime=(time) { (self.text(time)) } }
    }

    pub fn minute(&self, time: Time) -> Markup {
        html! { time datetime=(time) { (self.written(time, "%b %-d, %Y, %H:%M")) } }
    }

    /// For a `datetime-local` input.
    pub fn input(&self, time: Time) -> String {
        self.written(time, "%Y-%m-%dT%H:%M")
    }

    /// The same, to the second.
    pub fn exact_input(&self, time: Time) -> String {
        self.written(time, "%Y-%m-%dT%H:%M:%S")
    }

    /// The fields `since` and `until`. The range takes in the whole of its last minute, and both passes of an
    /// hour that a change of the clocks repeats.
    pub fn range(&self, fields: &Fields) -> Result<(Option<Time>, Option<Time>)> {
        let bounds = |name: &str| {
            let Some(text) = fields.given(name) else { return Ok(None) };
            WrittenTime::read(text)
                .map(|written| Some(written.span(&self.rules)))
                .ok_or_else(|| Refusal::at(name, "must be a date and a time, such as 2026-01-31T09:30"))
        };
        match (bounds("since")?.map(|(first, _)| first), bounds("until")?.map(|(_, last)| last)) {
            (Some(since), Some(until)) if until < since => Err(Refusal::at("until", "is before the start")),
            range => Ok(range),
        }
    }
}
