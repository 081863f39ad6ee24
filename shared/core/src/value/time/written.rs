//! Reads a time as people, databases and programming languages write it.

use std::time::Duration;

use jiff::civil;
use jiff::civil::{Date, DateTime};
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};

use crate::account::portal::ZoneName;
use crate::value::time::{Time, days, minutes, seconds};

/// None of them can take a day for a month, as `01/02/2026` would.
const DATE_FORMS: [&str; 8] =
    ["%Y-%m-%d", "%Y/%m/%d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%a %d %b %Y", "%a %b %d %Y"];
/// Each with how long the span is that it names.
const CLOCK_FORMS: [(&str, Duration); 3] =
    [("%H:%M", minutes(1)), ("%H:%M:%S", seconds(1)), ("%H:%M:%S%.f", Duration::from_millis(1))];
const UTC_NAMES: [&str; 3] = ["UTC", "GMT", "Z"];

/// A date, perhaps with a time of day, and then perhaps with a zone.
pub struct WrittenTime {
    start: DateTime,
    /// A day, a minute, a second or a millisecond: the finest part that was written.
    precision: Duration,
    zone: Option<TimeZone>,
}

impl WrittenTime {
    pub fn read(text: &str) -> Option<Self> {
        // JavaScript ends with the zone's name in brackets.
        let text = text.split('(').next()?.split_whitespace().collect::<Vec<_>>().join(" ");
        let Some((date, clock, rest)) = split_at_clock(&text) else {
            return Some(Self {
                start: date_in(&text)?.to_datetime(civil::Time::midnight()),
                precision: days(1),
                zone: None,
            });
        };
        let (mut date, mut zone_words) = (date.to_owned(), Vec::from_iter(rest.split_whitespace()));
        // `date` and `git log` put the year after the time of day.
        if !has_year(&date) {
            let year = zone_words.iter().position(|word| is_year(word))?;
            date = format!("{date} {}", zone_words.remove(year));
        }
        let (clock, precision) = clock_in(clock)?;
        let zone = if zone_words.is_empty() { None } else { Some(zone_in(&zone_words)?) };
        Some(Self { start: date_in(&date)?.to_datetime(clock), precision, zone })
    }

    /// The first and the last moment that it can mean. `usual` applies unless it names its own zone.
    pub fn span(&self, usual: &TimeZone) -> (Time, Time) {
        let zone = self.zone.as_ref().unwrap_or(usual);
        let end = self.start.saturating_add(self.precision - Duration::from_millis(1));
        (readings(self.start, zone).0, readings(end, zone).1)
    }

    /// The one moment that it means. A date alone is midnight in UTC.
    pub(crate) fn moment(&self) -> Result<Time, &'static str> {
        match &self.zone {
            None if self.precision < days(1) => Err("has no offset; add Z for UTC, or one such as +01:00"),
            zone => match readings(self.start, zone.as_ref().unwrap_or(&TimeZone::UTC)) {
                (earlier, later) if earlier == later => Ok(earlier),
                _ => Err("falls into a change of the clocks in that zone; give its offset, such as +01:00"),
            },
        }
    }
}

/// The earlier and the later moment that clocks in `zone` can mean by `time`. They differ around a change of the clocks.
fn readings(time: DateTime, zone: &TimeZone) -> (Time, Time) {
    let as_utc = time.duration_since(civil::datetime(1970, 1, 1, 0, 0, 0, 0)).as_millis();
    let at = |offset: Offset| Time::from_millis((as_utc - i128::from(offset.seconds()) * 1000).try_into().unwrap_or(0));
    match zone.to_ambiguous_timestamp(time).offset() {
        AmbiguousOffset::Unambiguous { offset } => (at(offset), at(offset)),
        AmbiguousOffset::Fold { before, after } => (at(before), at(after)),
        AmbiguousOffset::Gap { before, after } => (at(after), at(before)),
    }
}

/// What stands before the time of day, that itself, and what follows it.
fn split_at_clock(text: &str) -> Option<(&str, &str, &str)> {
    let before_hour = text.split_once(':')?.0.trim_end_matches(|c: char| c.is_ascii_digit());
    let from_hour = &text[before_hour.len()..];
    let rest = from_hour.trim_start_matches(|c: char| c.is_ascii_digit() || ":.,".contains(c));
    let date = before_hour.strip_suffix([' ', 'T', 't'])?;
    Some((date, &from_hour[..from_hour.len() - rest.len()], rest))
}

fn is_year(text: &str) -> bool {
    text.len() == 4 && text.bytes().all(|b| b.is_ascii_digit())
}

fn has_year(date: &str) -> bool {
    date.split([' ', '-', '/', ',']).any(is_year)
}

fn date_in(text: &str) -> Option<Date> {
    // `%Y` would read the 26 of `26/01/02` as a year.
    if !has_year(text) {
        return None;
    }
    let text = text.replace(',', " ");
    DATE_FORMS.iter().find_map(|form| Date::strptime(form, text.trim()).ok())
}

fn clock_in(text: &str) -> Option<(civil::Time, Duration)> {
    let text = match text.split_once(['.', ',']) {
        Some((whole, fraction)) if fraction.bytes().all(|b| b.is_ascii_digit()) => format!("{whole}.{fraction:.3}"),
        _ => text.to_owned(),
    };
    CLOCK_FORMS.iter().find_map(|(form, precision)| Some((civil::Time::strptime(form, &text).ok()?, *precision)))
}

/// An abbreviation such as `CST` names several zones, so it counts only beside an offset. Go writes that, as in
/// `+0100 CET` or `-0300 -03`.
fn zone_in(words: &[&str]) -> Option<TimeZone> {
    let is_abbreviation = |word: &str| word.len() >= 3 && word.bytes().all(|b| b.is_ascii_uppercase());
    match words {
        [name] if name.contains('/') => name.parse::<ZoneName>().ok()?.rules(),
        [offset, label] if is_abbreviation(label) || offset.starts_with(label) => {
            offset_in(offset).map(TimeZone::fixed)
        }
        [_] | [_, _] => offset_in(&words.join(" ")).map(TimeZone::fixed),
        _ => None,
    }
}

/// `Z`, `UTC`, `+01`, `-0530` or `GMT+1`. One without a sign had a `+`, which a query string turns into a space.
fn offset_in(text: &str) -> Option<Offset> {
    let text = text.to_ascii_uppercase();
    let signed = UTC_NAMES.iter().find_map(|name| text.strip_prefix(name)).unwrap_or(&text).trim_start();
    if signed.is_empty() {
        return Some(Offset::UTC);
    }
    let (sign, digits) = match signed.strip_prefix(['-', '\u{2212}']) {
        Some(digits) => (-1, digits),
        None => (1, signed.strip_prefix('+').unwrap_or(signed)),
    };
    let (hours, minutes) = match digits.split_once(':') {
        Some(parts) => parts,
        None if digits.len() == 4 => digits.split_at_checked(2)?,
        None => (digits, "00"),
    };
    let number = |digits: &str, most: u8| digits.parse::<u8>().ok().filter(|value| *value <= most).map(i32::from);
    // No zone is further from UTC. A year that stands there twice is not taken for an offset.
    Offset::from_seconds(sign * (number(hours, 14)? * 3600 + number(minutes, 59)? * 60)).ok()
}
