//! The hours and calendar months of UTC.

use std::fmt;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use crate::value::time::Time;

const MILLIS_PER_HOUR: u64 = 3_600_000;

/// An hour, counted from 1970. It is displayed with leading zeros, so that hours sort as text.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Hour(pub u64);

impl Hour {
    pub fn of(time: Time) -> Self {
        Self(time.millis() / MILLIS_PER_HOUR)
    }

    /// The first hour that begins at `time` or later.
    pub fn at_or_after(time: Time) -> Self {
        Self(time.millis().div_ceil(MILLIS_PER_HOUR))
    }

    pub fn start(self) -> Time {
        Time::from_millis(self.0 * MILLIS_PER_HOUR)
    }

    /// The start of the next hour.
    pub fn end(self) -> Time {
        self.next().start()
    }

    pub fn last_moment(self) -> Time {
        Time::from_millis(self.end().millis() - 1)
    }

    pub fn next(self) -> Self {
        Self(self.0 + 1)
    }

    pub fn first_of_day(self) -> Self {
        Self(self.0 - self.0 % 24)
    }

    pub fn first_of_month(self) -> Self {
        Self(self.first_of_day().0 - 24 * (self.date().day() as u64 - 1))
    }

    pub fn first_of_next_month(self) -> Self {
        Self(self.first_of_month().0 + 24 * self.date().days_in_month() as u64)
    }

    /// The first hour of each month that has an hour from this one up to `end`, which is left out.
    pub fn months_until(self, end: Self) -> impl Iterator<Item = Self> {
        let months = std::iter::successors(Some(self.first_of_month()), |month| Some(month.first_of_next_month()));
        months.take_while(move |month| self < end && *month < end)
    }

    fn date(self) -> jiff::civil::Date {
        let start = Timestamp::from_millisecond(self.start().millis() as i64).expect("is before the year 9999");
        TimeZone::UTC.to_datetime(start).date()
    }
}

impl fmt::Display for Hour {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:08}", self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hour(text: &str) -> Hour {
        Hour::of(text.parse().unwrap())
    }

    #[test]
    fn months_follow_the_calendar() {
        let months = Vec::from_iter(hour("2027-12-31T23:59:59Z").months_until(hour("2028-03-01")));
        assert_eq!(months, [hour("2027-12-01"), hour("2028-01-01"), hour("2028-02-01")]);
        assert_eq!(hour("2028-02-29T05:00:00Z").first_of_next_month(), hour("2028-03-01"));
        assert_eq!(hour("2028-02-05").months_until(hour("2028-02-05")).count(), 0);
    }
}
