//! Moments to the millisecond, and short constructors for durations.

pub mod written;

use std::fmt;
use std::ops::{Add, Sub};
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::value::invalid::Invalid;
use crate::value::time::written::WrittenTime;

pub const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

pub const fn minutes(count: u64) -> Duration {
    seconds(count * 60)
}

pub const fn hours(count: u64) -> Duration {
    minutes(count * 60)
}

pub const fn days(count: u64) -> Duration {
    hours(count * 24)
}

/// `first`, doubled `times` times. Saturates instead of overflowing.
pub(crate) fn doubled(first: Duration, times: u32) -> Duration {
    first.saturating_mul(2u32.saturating_pow(times))
}

/// A moment from 1970 to 9999. It is stored as Unix milliseconds and displayed as RFC 3339 in UTC.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Time(u64);

impl Time {
    pub const MIN: Self = Self(0);
    /// The first moment of the year 9999.
    pub const MAX: Self = Self(253_370_764_800_000);

    pub fn from_millis(millis: u64) -> Self {
        Self(millis).min(Self::MAX)
    }

    pub fn millis(self) -> u64 {
        self.0
    }

    pub fn unix_seconds(self) -> u64 {
        self.0 / 1000
    }

    /// How long after `earlier` this moment is, or zero if it is not later.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0))
    }

    /// Whole seconds until `later`, rounded up so that a wait is never too short.
    pub fn seconds_until(self, later: Self) -> u64 {
        later.0.saturating_sub(self.0).div_ceil(1000)
    }
}

fn millis_of(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}

impl Add<Duration> for Time {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self::from_millis(self.0.saturating_add(millis_of(duration)))
    }
}

impl Sub<Duration> for Time {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(millis_of(duration)))
    }
}

impl From<std::time::SystemTime> for Time {
    fn from(time: std::time::SystemTime) -> Self {
        Self::MIN + time.duration_since(std::time::UNIX_EPOCH).unwrap_or_default()
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let timestamp = jiff::Timestamp::from_millisecond(self.0 as i64).map_err(|_| fmt::Error)?;
        write!(f, "{timestamp:.3}")
    }
}

impl FromStr for Time {
    type Err = Invalid;

    /// Reads RFC 3339, ISO 8601, and whatever [`WrittenTime`] reads that names one moment.
    fn from_str(text: &str) -> Result<Self, Invalid> {
        if let Ok(timestamp) = text.trim().parse::<jiff::Timestamp>() {
            return Ok(Self::from_millis(timestamp.as_millisecond().try_into().unwrap_or(0)));
        }
        let unreadable = "must be a time with its offset, such as 2026-01-31T09:30:00Z, or a date";
        WrittenTime::read(text).ok_or(unreadable).and_then(|written| written.moment()).map_err(Invalid::new)
    }
}

/// A [`Time`] whose `serde` form is RFC 3339, for everything that users read or write.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Rfc3339(pub Time);

impl Serialize for Rfc3339 {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
}

impl TryFrom<String> for Rfc3339 {
    type Error = Invalid;

    fn try_from(text: String) -> Result<Self, Invalid> {
        text.parse().map(Self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_read_as_meant() {
        for (text, meant) in [
            ("2026-03-01T10:00:00Z", "2026-03-01T10:00:00.000Z"),
            ("2026-03-01T10:00:00.1239+02:00", "2026-03-01T08:00:00.123Z"),
            ("2026-03-01T10:00:00 02:00", "2026-03-01T08:00:00.000Z"),
            ("2026-03-01 10:00:00 02:00", "2026-03-01T08:00:00.000Z"),
            ("2026-03-01 10:00:00Z", "2026-03-01T10:00:00.000Z"),
            ("2026-03-01", "2026-03-01T00:00:00.000Z"),
            ("0001-01-01T00:00:00Z", "1970-01-01T00:00:00.000Z"),
            ("9999-12-31T23:59:59Z", "9999-01-01T00:00:00.000Z"),
            ("1 March 2026", "2026-03-01T00:00:00.000Z"),
            ("2026-03-01 10:00:00.123 UTC", "2026-03-01T10:00:00.123Z"),
            ("2026-03-01 10:00:00,1234567891 -05:30", "2026-03-01T15:30:00.123Z"),
            ("2026-03-01 10:00:00.5 +00:00", "2026-03-01T10:00:00.500Z"),
        ] {
            assert_eq!(text.parse::<Time>().unwrap().to_string(), meant, "{text}");
        }
    }

    #[test]
    fn a_time_is_the_same_however_it_is_written_and_after_a_query_string_has_lost_its_plus() {
        for text in [
            "2027-01-01 07:59:00 UTC",
            "2027-01-01 07:59:00+00",
            "2027-01-01 08:59:00+01",
            "2027-01-01 02:59:00-05",
            "2027-01-01 08:59:00 +0100",
            "2027-01-01 13:29:00.0000000 +05:30",
            "2027-01-01 02:59:00 \u{2212}05:00",
            "2027-01-01 08:59:00 +0100 CET",
            "2027-01-01 04:59:00 -0300 -03",
            "2027-01-01 07:59:00 +0000 UTC",
            "2027-01-01 08:59:00 Europe/Berlin",
            "2027-01-01T08:59:00+01:00[Europe/Berlin]",
            "2027-01-01 08:59 UTC+1",
            "2027-01-01t07:59:00z",
            "2027-1-1T7:59:0Z",
            " 2027/01/01\u{a0}07:59:00 Z\n",
            "20270101T075900Z",
            "Fri, 01 Jan 2027 07:59:00 GMT",
            "Fri, 1 Jan 2027 08:59:00 +0100",
            "Fri Jan 01 2027 08:59:00 GMT+0100 (Central European Standard Time)",
            "Fri Jan  1 07:59:00 UTC 2027",
            "Fri Jan 1 08:59:00 2027 +0100",
            "Jan 1, 2027, 07:59:00 utc",
        ] {
            let from_query = if text.contains('[') { text.to_owned() } else { text.replace('+', " ") };
            for text in [text, &from_query] {
                let read = text.parse::<Time>().map(|time| time.to_string());
                assert_eq!(read.ok().as_deref(), Some("2027-01-01T07:59:00.000Z"), "{text}");
            }
        }
    }

    #[test]
    fn ambiguous_times_are_refused_with_the_cause() {
        for (text, cause) in [
            ("2026-03-01T10:00:00", "has no offset"),
            ("2026-03-01 10:00:00.123", "has no offset"),
            ("2026-10-25 02:30:00 Europe/Berlin", "change of the clocks"),
            ("2026-03-29 02:30:00 Europe/Berlin", "change of the clocks"),
        ] {
            assert!(text.parse::<Time>().unwrap_err().to_string().contains(cause), "{text}");
        }
        for text in [
            "",
            ":",
            "yesterday",
            "01/02/2026",
            "26/01/02",
            "20260301",
            "1772359200",
            "2026-02-30",
            "2026-03-01 10:00:00 CST",
            "2026-03-01 10:00 PM UTC",
            "2026-03-01 10:00 +01:00 PM",
            "2026-03-01 10:00:00 UTC 2026",
            "2026-03-01 10:00:00 +é0",
            "Mon, 01 Jan 2027 07:59:00 GMT",
        ] {
            assert!(text.parse::<Time>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_written_time_spans_its_last_part_in_its_own_zone_or_else_the_usual_one() {
        let berlin = "Europe/Berlin".parse::<crate::account::portal::ZoneName>().unwrap().rules().unwrap();
        for (text, first, last) in [
            ("2026-03-29", "2026-03-28T23:00:00.000Z", "2026-03-29T21:59:59.999Z"),
            ("2026-10-25T02:30", "2026-10-25T00:30:00.000Z", "2026-10-25T01:30:59.999Z"),
            ("2026-03-01 10:00:05", "2026-03-01T09:00:05.000Z", "2026-03-01T09:00:05.999Z"),
            ("2026-03-01 10:00:05.25 UTC", "2026-03-01T10:00:05.250Z", "2026-03-01T10:00:05.250Z"),
        ] {
            let span = WrittenTime::read(text).unwrap().span(&berlin);
            assert_eq!((span.0.to_string(), span.1.to_string()), (first.into(), last.into()), "{text}");
        }
    }
}
