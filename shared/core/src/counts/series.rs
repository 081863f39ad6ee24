//! Counts over time, as users ask for them.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::counts::hour::Hour;
use crate::counts::{Counts, KEPT_FOR};
use crate::value::invalid::InvalidField;
use crate::value::time::{Time, days};

/// How much time one point of a series stands for, in UTC.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum Interval {
    #[default]
    Hour,
    Day,
}

impl Interval {
    /// The first hour of the interval that `hour` is in.
    pub fn start_of(self, hour: Hour) -> Hour {
        match self {
            Self::Hour => hour,
            Self::Day => hour.first_of_day(),
        }
    }

    pub fn hours(self) -> u64 {
        match self {
            Self::Hour => 1,
            Self::Day => 24,
        }
    }

    /// Returns the hours of each interval that has a moment from `since` up to `until`, which is left out. Hours that
    /// are no longer kept, or have not begun, are left out too.
    ///
    /// `until` defaults to `now`, and `since` to 24 hours or 30 days before that.
    pub fn covering(self, since: Option<Time>, until: Option<Time>, now: Time) -> Result<Range<Hour>, InvalidField> {
        if since.zip(until).is_some_and(|(since, until)| since > until) {
            return Err(InvalidField::new("since", "must not be after until"));
        }
        let until = until.unwrap_or(now).min(now);
        let since = since.unwrap_or(until - if self == Self::Hour { days(1) } else { days(30) });

        let start = self.start_of(Hour::of(since.max(now - KEPT_FOR)));
        let end = Hour(Hour::at_or_after(until).0.next_multiple_of(self.hours()));
        Ok(start..end.max(start))
    }
}

/// The counts of each interval of a stretch of time, oldest first.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Series {
    pub interval: Interval,
    /// Each interval's start, with its counts.
    pub points: Vec<(Time, Counts)>,
    /// Up to when the counts reach.
    pub through: Time,
}

impl Series {
    /// Adds `counted` up by interval. Each interval of `hours` that begins before `through` gets a point.
    pub fn new(
        interval: Interval,
        hours: Range<Hour>,
        through: Hour,
        counted: impl IntoIterator<Item = (Hour, Counts)>,
    ) -> Self {
        let starts = (interval.start_of(hours.start).0..hours.end.min(through).0).step_by(interval.hours() as usize);
        let mut points = BTreeMap::from_iter(starts.map(|start| (Hour(start), Counts::default())));
        for (hour, counts) in counted {
            if let Some(sum) = points.get_mut(&interval.start_of(hour)).filter(|_| hour < through) {
                *sum += &counts;
            }
        }
        let points = points.into_iter().map(|(hour, counts)| (hour.start(), counts)).collect();
        Self { interval, points, through: through.start() }
    }

    pub fn total(&self) -> Counts {
        self.points.iter().map(|(_, counts)| counts).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn time(text: &str) -> Time {
        text.parse().unwrap()
    }

    #[test]
    fn a_range_takes_in_each_interval_that_it_touches_and_leaves_out_its_end() {
        let now = time("2027-03-10T10:30:00Z");
        let range = |interval: Interval, since, until| {
            let hours = interval.covering(Some(time(since)), Some(time(until)), now).unwrap();
            (hours.start.start(), hours.end.start())
        };
        assert_eq!(range(Interval::Day, "2027-02-01", "2027-03-01"), (time("2027-02-01"), time("2027-03-01")));
        let (since, until) = ("2027-03-01T05:59:00Z", "2027-03-01T06:01:00Z");
        assert_eq!(range(Interval::Hour, since, until), (time("2027-03-01T05:00:00Z"), time("2027-03-01T07:00:00Z")));
        assert_eq!(range(Interval::Day, "2001-01-01", "2099-01-01"), (time("2026-02-03"), time("2027-03-11")));
        assert!(Interval::Hour.covering(Some(now), Some(time("2027-01-01")), now).is_err());
    }
}
