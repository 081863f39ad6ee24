//! What kind of run a seed gives: its features, its faults and its times.

use std::ops::RangeInclusive;
use std::time::Duration;

use rand::RngExt;
use rand::seq::IndexedRandom;
use surehook_core::timing::CLOCK_SKEW;

use crate::seconds;

/// The generator of all that a run draws. It gives the same numbers on every machine.
pub(super) type Random = rand::rngs::Xoshiro256PlusPlus;

pub(super) fn pick<T: Clone>(random: &mut Random, choices: &[T]) -> T {
    choices.choose(random).expect("there is a choice").clone()
}

/// What the functions call.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Backend {
    /// A table in memory, and scripted endpoints. A seed repeats exactly.
    Memory,
    /// The AWS SDK on the embedded database, and HTTP on loopback. A seed is slower, and does not repeat exactly.
    Real,
}

/// The chance of each fault, at each call that it can strike.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Rates {
    /// A call fails, before or after it has acted, or a batch fails in part.
    pub error: f64,
    /// A call is done twice, as when the SDK misses an answer.
    pub repeat: f64,
    /// The table throttles a call, or a transaction holds its item.
    pub throttle: f64,
    /// A queue takes messages, and loses them.
    pub loss: f64,
    /// A function is killed where it awaits something.
    pub death: f64,
}

/// Who takes part, besides publishers and the owners of their subscriptions.
#[derive(Debug, Clone, Copy)]
pub(super) struct Features {
    pub notices: bool,
    pub on_call: bool,
    pub svix: bool,
    pub dashboard: bool,
    pub imports: bool,
    pub ingest: bool,
    pub receiving: bool,
    /// The run begins while the upgrade gate is still down.
    pub upgrade: bool,
}

#[derive(Debug, Clone)]
pub(super) struct Mix {
    /// Nothing fails but endpoints, and nothing excuses a duplicate.
    pub is_calm: bool,
    pub rates: Rates,
    pub features: Features,
    /// The longest that a call usually takes, each way.
    pub latency: Duration,
    /// The longest that a write takes to show in the due index.
    pub index_lag: Duration,
    /// How far an instance's clock may be ahead, in milliseconds.
    pub skews: RangeInclusive<i64>,
    /// How many instances each function has.
    pub instances: usize,
    /// How long after the start of the run its first hour ends.
    pub first_hour: Duration,
}

impl Mix {
    pub(super) fn draw(random: &mut Random) -> Self {
        let is_calm = random.random_bool(0.25);
        let usual_rate = if is_calm { 0.0 } else { pick(random, &[0.01, 0.03, 0.08]) };
        let mut rate = |share: f64| usual_rate * share * pick(random, &[0.0, 0.5, 1.0, 1.0, 1.5, 2.0]);
        let mut rates =
            Rates { error: rate(0.7), repeat: rate(0.5), throttle: rate(2.0), loss: rate(1.5), death: rate(0.15) };
        // A throttled call is no fault.
        if is_calm {
            rates.throttle = pick(random, &[0.0, 0.05]);
        }

        let features = Features {
            notices: random.random_bool(0.67),
            on_call: random.random_bool(0.9),
            svix: random.random_bool(0.9),
            dashboard: random.random_bool(0.9),
            imports: random.random_bool(0.9),
            ingest: random.random_bool(0.7),
            receiving: random.random_bool(0.9),
            upgrade: random.random_bool(0.15),
        };
        let slowest = -random.random_range(0..=CLOCK_SKEW.as_millis() as i64);
        Self {
            is_calm,
            rates,
            features,
            latency: Duration::from_millis(pick(random, &[3, 10, 40])),
            index_lag: seconds(if is_calm { 1 } else { pick(random, &[1, 1, 20, 90]) }),
            skews: slowest..=slowest + CLOCK_SKEW.as_millis() as i64,
            instances: random.random_range(2..=3),
            first_hour: seconds(random.random_range(0..600)),
        }
    }

    /// Draws the skew of an instance. Most are as far off as is allowed.
    pub(super) fn skew(&self, random: &mut Random) -> i64 {
        let between = random.random_range(self.skews.clone());
        pick(random, &[*self.skews.start(), *self.skews.end(), between])
    }
}
