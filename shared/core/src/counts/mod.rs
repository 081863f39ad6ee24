//! Counts of events, deliveries and attempts, exact enough to bill by.
//!
//! Nothing is counted on the way of a delivery, since that would cost each a write. Instead, whoever adds to an
//! account's feed or logs first *books* the [hour](account_hour) of that item. When the hour is over, the sweeper reads
//! it and counts the [`summary`] of each row. The counts are then added to the account's [`month`], and to the hour's
//! total over all accounts.

pub mod account_hour;
pub mod hour;
pub mod latency;
pub mod month;
pub mod series;
pub mod summary;

use std::ops::{AddAssign, SubAssign};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::counts::latency::Latencies;
use crate::value::time::days;

/// How long counts are kept.
pub const KEPT_FOR: Duration = days(400);

/// What became of some deliveries.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Counts {
    pub deliveries: u64,
    pub delivered: u64,
    /// This includes the canceled deliveries.
    pub failed: u64,
    pub canceled: u64,
    pub attempts: u64,
    /// How long the endpoints took over the attempts that they answered.
    pub latencies: Latencies,
}

impl Counts {
    pub fn pending(&self) -> u64 {
        self.deliveries - self.delivered - self.failed
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.deliveries == 0
    }
}

impl AddAssign<&Counts> for Counts {
    fn add_assign(&mut self, other: &Self) {
        self.deliveries += other.deliveries;
        self.delivered += other.delivered;
        self.failed += other.failed;
        self.canceled += other.canceled;
        self.attempts += other.attempts;
        self.latencies += &other.latencies;
    }
}

/// Takes out counts that were added earlier.
impl SubAssign<&Counts> for Counts {
    fn sub_assign(&mut self, other: &Self) {
        self.deliveries = self.deliveries.saturating_sub(other.deliveries);
        self.delivered = self.delivered.saturating_sub(other.delivered);
        self.failed = self.failed.saturating_sub(other.failed);
        self.canceled = self.canceled.saturating_sub(other.canceled);
        self.attempts = self.attempts.saturating_sub(other.attempts);
        self.latencies -= &other.latencies;
    }
}

impl<'a> std::iter::Sum<&'a Counts> for Counts {
    fn sum<I: Iterator<Item = &'a Self>>(parts: I) -> Self {
        let mut sum = Self::default();
        parts.for_each(|part| sum += part);
        sum
    }
}

/// What an operator may bill an account for.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Usage {
    pub events: u64,
    pub deliveries: u64,
    pub attempts: u64,
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.events += other.events;
        self.deliveries += other.deliveries;
        self.attempts += other.attempts;
    }
}
