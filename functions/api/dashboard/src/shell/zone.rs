//! Formats and parses times in the reader's time zone.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use maud::{Markup, html};
use surehook_core::account::portal::ZoneName;
use surehook_core::value::time::Time;
use surehook_core::value::time::written::WrittenTime;

use crate::shell::fields::FormFields;
use crate::shell::refusal::{Mistakes, Refusal, Result};

#[derive(Clone)]
pub(crate) struct Zone {
    /// The zone's name, as the link or the address gave it.
    pub name: String,
    rules: TimeZone,
}

impl Zone {
    /// Returns the zone called `name`, or UTC if there is no name or the name is unknown.
    pub(crate) fn of(name: Option<ZoneName>) -> Self {
        let named = name.and_then(|name| Some(Self { rules: name.rules()?, name: name.to_string() }));
        named.unwrap_or(Self { name: "UTC".into(), rules: TimeZone::UTC })
    }

    fn format(&self, time: Time, pattern: &str) -> String {
        let timestamp = Timestamp::from_millisecond(time.millis() as i64).expect("is before the year 9999");
        self.rules.to_datetime(timestamp).strftime(pattern).to_string()
    }

    /// Formats `time` to the second, as plain text.
    pub(crate) fn text(&self, time: Time) -> String {
        self.format(time, "%b %-d, %Y, %H:%M:%S")
    }

    /// Renders `time` to the second.
    pub(crate) fn to_second(&self, time: Time) -> Markup {
        html! { time datetime=(time) { (self.text(time)) } }
    }

    /// Renders `time` to the minute.
    pub(crate) fn to_minute(&self, time: Time) -> Markup {
        html! { time datetime=(time) { (self.minute_text(time)) } }
    }

    pub(crate) fn minute_text(&self, time: Time) -> String {
        self.format(time, "%b %-d, %Y, %H:%M")
    }

    pub(crate) fn date_text(&self, time: Time) -> String {
        self.format(time, "%b %-d, %Y")
    }

    /// Formats `time` as it would be typed into a form, to the minute.
    pub(crate) fn input(&self, time: Time) -> String {
        self.format(time, "%Y-%m-%d %H:%M")
    }

    /// Formats `time` as it would be typed into a form, to the second.
    pub(crate) fn exact_input(&self, time: Time) -> String {
        self.format(time, "%Y-%m-%d %H:%M:%S")
    }

    /// Parses the fields `since` and `until`. The range includes the whole of its last day, minute or second, whichever
    /// was typed. It also includes both passes of an hour that a change of the clocks repeats.
    pub(crate) fn range(&self, fields: &FormFields) -> Result<(Option<Time>, Option<Time>)> {
        let bounds = |name: &str| {
            let Some(text) = fields.given(name) else { return Ok(None) };
            WrittenTime::read(text).map(|written| Some(written.span(&self.rules))).ok_or_else(|| {
                Refusal::at(name, "must be a date, with a time if you like, such as 2026-01-31 09:30:15")
            })
        };

        let mut mistakes = Mistakes::default();
        let since = mistakes.check(bounds("since")).map(|(first, _)| first);
        let until = mistakes.check(bounds("until")).map(|(_, last)| last);
        if since.zip(until).is_some_and(|(since, until)| until < since) {
            mistakes.add(Refusal::at("until", "is before the start"));
        }
        mistakes.finish((since, until))
    }
}
