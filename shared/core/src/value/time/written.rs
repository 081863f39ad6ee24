//! Reads a time as people, databases and programming languages write it.

use std::time::Duration;

use jiff::civil;
use jiff::civil::{Date, DateTime};
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};

use crate::account::portal::ZoneName;
use crate::value::time::{Time, days, minutes, seconds};

/// The accepted forms of a date. None of them can mistake a day for a month, as `01/02/2026` could.
const DATE_FORMS: [&str; 8] =
    ["%Y-%m-%d", "%Y/%m/%d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%a %d %b %Y", "%a %b %d %Y"];
/// The accepted forms of a time of day, each with its precision.
const CLOCK_FORMS: [(&str, Duration); 3] =
    [("%H:%M", minutes(1)), ("%H:%M:%S", seconds(1)), ("%H:%M:%S%.f", Duration::from_millis(1))];
const UTC_NAMES: [&str; 3] = ["UTC", "GMT", "Z"];
/// No zone is further from UTC. The limit also keeps a year that is written twice from being read as an offset.
const MAX_OFFSET_HOURS: u8 = 14;

/// A date, perhaps with a time of day, and then perhaps with a zone.
pub struct WrittenTime {
    start: DateTime,
    /// A day, a minute, a second or a millisecond: the finest part that was written.
    precision: Duration,
    zone: Option<TimeZone>,
}

impl WrittenTime {
    /// Parses `text`, or returns `None` if it has no known form.
    pub fn read(text: &str) -> Option<Self> {
        // JavaScript ends with the zone's name in brackets.
        let text = text.split('(').next()?.split_whitespace().collect::<Vec<_>>().join(" ");
        let Some((date, clock, rest)) = split_at_clock(&text) else {
            return Some(Self {
                start: parse_date(&text)?.to_datetime(civil::Time::midnight()),
                precision: days(1),
                zone: None,
            });
        };

        let mut date = date.to_owned();
        let mut zone_words = Vec::from_iter(rest.split_whitespace());
        // `date` and `git log` put the year after the time of day.
        if !has_year(&date) {
            let year = zone_words.iter().position(|word| is_year(word))?;
            date = format!("{date} {}", zone_words.remove(year));
        }

        let (clock, precision) = parse_clock(clock)?;
        let zone = if zone_words.is_empty() { None } else { Some(parse_zone(&zone_words)?) };
        Some(Self { start: parse_date(&date)?.to_datetime(clock), precision, zone })
    }

    /// The first and the last moment that the written time can mean. `default_zone` applies unless the text named a
    /// zone.
    pub fn span(&self, default_zone: &TimeZone) -> (Time, Time) {
        let zone = self.zone.as_ref().unwrap_or(default_zone);
        let end = self.start.saturating_add(self.precision - Duration::from_millis(1));
        let (first, _) = possible_moments(self.start, zone);
        let (_, last) = possible_moments(end, zone);
        (first, last)
    }

    /// The one moment that the written time means, or why it is ambiguous. A date alone means midnight in UTC.
    pub(crate) fn moment(&self) -> Result<Time, &'static str> {
        let has_time_of_day = self.precision < days(1);
        if has_time_of_day && self.zone.is_none() {
            return Err("has no offset; add Z for UTC, or one such as +01:00");
        }

        let (earlier, later) = possible_moments(self.start, self.zone.as_ref().unwrap_or(&TimeZone::UTC));
        if earlier != later {
            return Err("falls into a change of the clocks in that zone; give its offset, such as +01:00");
        }
        Ok(earlier)
    }
}

/// The earlier and the later moment that the local `time` can mean in `zone`. The two differ only around a change of
/// the clocks.
fn possible_moments(time: DateTime, zone: &TimeZone) -> (Time, Time) {
    let as_utc = time.duration_since(civil::datetime(1970, 1, 1, 0, 0, 0, 0)).as_millis();
    let at = |offset: Offset| Time::from_millis((as_utc - i128::from(offset.seconds()) * 1000).try_into().unwrap_or(0));
    match zone.to_ambiguous_timestamp(time).offset() {
        AmbiguousOffset::Unambiguous { offset } => (at(offset), at(offset)),
        AmbiguousOffset::Fold { before, after } => (at(before), at(after)),
        AmbiguousOffset::Gap { before, after } => (at(after), at(before)),
    }
}

/// Splits `text` into the date, the time of day, and the rest. `None` if it has no time of day.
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

fn parse_date(text: &str) -> Option<Date> {
    // `%Y` would read the 26 of `26/01/02` as a year.
    if !has_year(text) {
        return None;
    }
    let text = text.replace(',', " ");
    DATE_FORMS.iter().find_map(|form| Date::strptime(form, text.trim()).ok())
}

/// Parses a time of day, and returns it with its precision. Digits past the millisecond are dropped.
fn parse_clock(text: &str) -> Option<(civil::Time, Duration)> {
    let text = match text.split_once(['.', ',']) {
        Some((whole, fraction)) if fraction.bytes().all(|b| b.is_ascii_digit()) => format!("{whole}.{fraction:.3}"),
        _ => text.to_owned(),
    };
    CLOCK_FORMS.iter().find_map(|(form, precision)| Some((civil::Time::strptime(form, &text).ok()?, *precision)))
}

/// Parses a zone's name or an offset. An abbreviation such as `CST` names several zones, so it is accepted only after
/// an offset. Go writes such a label, as in `+0100 CET` or `-0300 -03`.
fn parse_zone(words: &[&str]) -> Option<TimeZone> {
    let is_abbreviation = |word: &str| word.len() >= 3 && word.bytes().all(|b| b.is_ascii_uppercase());
    match words {
        [name] if name.contains('/') => name.parse::<ZoneName>().ok()?.rules(),
        [offset, label] if is_abbreviation(label) || offset.starts_with(label) => {
            parse_offset(offset).map(TimeZone::fixed)
        }
        [_] | [_, _] => parse_offset(&words.join(" ")).map(TimeZone::fixed),
        _ => None,
    }
}

/// Parses an offset such as `Z`, `UTC`, `+01`, `-0530` or `GMT+1`. An offset without a sign is positive, since a query
/// string turns `+` into a space.
fn parse_offset(text: &str) -> Option<Offset> {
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

    let number = |digits: &str, max: u8| digits.parse::<u8>().ok().filter(|value| *value <= max).map(i32::from);
    let hours = number(hours, MAX_OFFSET_HOURS)?;
    let minutes = number(minutes, 59)?;
    Offset::from_seconds(sign * (hours * 3600 + minutes * 60)).ok()
}
