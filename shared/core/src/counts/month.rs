//! The sums that spare a reader from adding up single hours.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::counts::account_hour::AccountHour;
use crate::counts::hour::Hour;
use crate::counts::{Counts, Usage};

/// An account's counts for each day of one month, by the day's first hour.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DailyCounts(pub BTreeMap<Hour, Counts>);

/// An account's usage in each hour of one month. It goes by the hour, since a billing period can start in any zone.
///
/// Each list has an entry for each hour from the month's first, and ends with the last hour that has any usage. Lists
/// of like numbers compress well.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct HourlyUsage {
    events: Vec<u64>,
    deliveries: Vec<u64>,
    attempts: Vec<u64>,
}

/// An hour of an account before and after a count.
pub struct Recount<'a> {
    pub old: &'a AccountHour,
    pub new: &'a AccountHour,
}

impl Recount<'_> {
    /// Whether any sum has to change.
    pub fn changes_sums(&self) -> bool {
        self.old.usage() != self.new.usage() || self.old.counts(None) != self.new.counts(None)
    }

    /// Brings up to date a `sum` that includes the hour's old counts.
    pub fn apply_to(&self, sum: &mut Counts) {
        *sum += &self.new.counts(None);
        *sum -= &self.old.counts(None);
    }
}

impl DailyCounts {
    pub fn apply(&mut self, recount: &Recount<'_>) {
        recount.apply_to(self.0.entry(recount.new.hour.first_of_day()).or_default());
    }
}

impl HourlyUsage {
    pub fn set(&mut self, hour: Hour, usage: Usage) {
        let index = (hour.0 - hour.first_of_month().0) as usize;
        let columns = [
            (&mut self.events, usage.events),
            (&mut self.deliveries, usage.deliveries),
            (&mut self.attempts, usage.attempts),
        ];
        for (column, value) in columns {
            column.resize(column.len().max(index + 1), 0);
            column[index] = value;
        }
    }

    /// Adds up the usage in `hours`. `month` is the first hour of this month.
    pub fn within(&self, month: Hour, hours: &Range<Hour>) -> Usage {
        let [start, end] = [hours.start, hours.end].map(|hour| hour.0.saturating_sub(month.0) as usize);
        let sum = |column: &[u64]| column.iter().take(end).skip(start).sum();
        Usage { events: sum(&self.events), deliveries: sum(&self.deliveries), attempts: sum(&self.attempts) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn usage_adds_up_over_any_hours_and_a_recount_replaces_its_hour() {
        let month = Hour::of("2027-03-01".parse().unwrap());
        let after = |hours| Hour(month.0 + hours);
        let usage = |events| Usage { events, deliveries: 2 * events, attempts: 3 * events };
        let mut hourly = HourlyUsage::default();
        for (hour, events) in [(700, 100), (0, 1), (5, 99), (5, 10)] {
            hourly.set(after(hour), usage(events));
        }
        assert_eq!(hourly.within(month, &(Hour(0)..after(9000))), usage(111));
        assert_eq!(hourly.within(month, &(after(1)..after(700))), usage(10));
        assert_eq!(hourly.within(month, &(Hour(0)..month)), usage(0));
    }
}
