//! Moments, to the millisecond.

use std::fmt;
use std::ops::{Add, Sub};
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Invalid;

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

    /// How long after `earlier` this is; zero if it is not after.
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

    /// Reads RFC 3339, a bare date (midnight UTC), and an offset whose `+` a query string turned
    /// into a space.
    fn from_str(text: &str) -> Result<Self, Invalid> {
        let text = text.trim();
        let exact = match text.rsplit_once(' ') {
            Some((time, offset)) if time.contains(':') => format!("{time}+{offset}"),
            _ if !text.contains(':') && text.contains('-') => format!("{text}T00:00:00Z"),
            _ => text.to_owned(),
        };
        let timestamp: jiff::Timestamp = exact
            .parse()
            .map_err(|_| Invalid::new("must be a time with its offset, such as 2026-01-31T09:30:00Z, or a date"))?;
        Ok(Self::from_millis(timestamp.as_millisecond().try_into().unwrap_or(0)))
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
        ] {
            assert_eq!(text.parse::<Time>().unwrap().to_string(), meant, "{text}");
        }
    }

    #[test]
    fn ambiguous_times_are_refused() {
        for text in ["", "yesterday", "2026-03-01T10:00:00", "01/02/2026", "20260301"] {
            assert!(text.parse::<Time>().is_err(), "{text}");
        }
    }
}
