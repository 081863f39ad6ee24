//! A histogram of how long endpoints took to answer. Histograms can be added up, which percentiles cannot.

use std::collections::BTreeMap;
use std::ops::{AddAssign, SubAssign};

use serde::{Deserialize, Serialize};

use crate::delivery::attempt::Attempt;

/// Up to this many milliseconds, each has a bucket of its own.
const EXACT_UP_TO_MS: u64 = 20;
/// Beyond that, each bucket's middle is this many times that of the bucket before. Stored counts depend on this number.
const GROWTH: f64 = 1.13;

/// The bucket of one attempt's latency.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Latency(u8);

impl Latency {
    /// Stands for an attempt that got no answer.
    const UNANSWERED: Self = Self(u8::MAX);

    pub fn of(attempt: &Attempt) -> Self {
        if attempt.status.is_some() { Self::of_millis(attempt.ms) } else { Self::UNANSWERED }
    }

    pub fn of_millis(millis: u64) -> Self {
        if millis <= EXACT_UP_TO_MS {
            return Self(millis as u8);
        }
        let steps = (millis as f64 / EXACT_UP_TO_MS as f64).log(GROWTH).round() as u64;
        Self((EXACT_UP_TO_MS + steps).min(u64::from(Self::UNANSWERED.0) - 1) as u8)
    }

    /// The middle of the bucket, which is within 10% of each latency in it.
    fn millis(self) -> u64 {
        match u64::from(self.0).checked_sub(EXACT_UP_TO_MS) {
            None => self.0.into(),
            Some(steps) => (EXACT_UP_TO_MS as f64 * GROWTH.powi(steps as i32)).round() as u64,
        }
    }
}

/// How many answers fell into each bucket.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Latencies(BTreeMap<Latency, u64>);

impl Latencies {
    pub fn record(&mut self, latency: Latency) {
        if latency != Latency::UNANSWERED {
            *self.0.entry(latency).or_default() += 1;
        }
    }

    /// The milliseconds within which `percent` of the answers came, or `None` if there was no answer.
    pub fn percentile(&self, percent: u64) -> Option<u64> {
        let rank = (self.0.values().sum::<u64>() * percent).div_ceil(100);
        let mut seen = 0;
        for (latency, count) in &self.0 {
            seen += count;
            if seen >= rank {
                return Some(latency.millis());
            }
        }
        None
    }
}

impl AddAssign<&Latencies> for Latencies {
    fn add_assign(&mut self, other: &Self) {
        for (latency, count) in &other.0 {
            *self.0.entry(*latency).or_default() += count;
        }
    }
}

impl SubAssign<&Latencies> for Latencies {
    fn sub_assign(&mut self, other: &Self) {
        self.0.retain(|latency, count| {
            *count = count.saturating_sub(other.0.get(latency).copied().unwrap_or(0));
            *count > 0
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_latency_up_to_a_minute_is_kept_to_within_a_tenth() {
        for millis in 0..=60_000 {
            let kept = Latency::of_millis(millis).millis();
            assert!(kept.abs_diff(millis) * 10 <= millis, "{millis} ms is kept as {kept} ms");
        }
    }

    #[test]
    fn percentiles_go_by_rank_and_leave_out_attempts_without_an_answer() {
        let mut latencies = Latencies::default();
        latencies.record(Latency::UNANSWERED);
        assert_eq!(latencies.percentile(50), None);

        (1..=20).for_each(|millis| latencies.record(Latency::of_millis(millis)));
        assert_eq!([50, 95, 99].map(|percent| latencies.percentile(percent)), [Some(10), Some(19), Some(20)]);
    }
}
