//! The one source of randomness. It is the operating system's, unless the simulation has seeded the running task.
#![expect(clippy::disallowed_methods, reason = "all other code draws from here")]

use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock, Mutex};

use rand::distr::{Distribution, StandardUniform};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

/// A count starts below this, which leaves it half of its 48 bits to rise in.
const FIRST_COUNT_BOUND: u64 = 1 << 47;
const LARGEST_COUNT_STEP: u64 = 1 << 16;

tokio::task_local! {
    static SEEDED: SeededEntropy;
}

/// The randomness of one simulated instance of a function. It is predictable, so only tests may use it.
#[derive(Clone)]
pub struct SeededEntropy {
    generator: Arc<Mutex<Xoshiro256PlusPlus>>,
    count: Arc<AtomicU64>,
}

impl SeededEntropy {
    pub fn new(seed: u64) -> Self {
        let mut generator = Xoshiro256PlusPlus::seed_from_u64(seed);
        let count = AtomicU64::new(generator.random_range(0..FIRST_COUNT_BOUND));
        Self { generator: Arc::new(Mutex::new(generator)), count: Arc::new(count) }
    }

    /// Runs `work`, and has it draw all its randomness from this source.
    pub fn scope<F: Future>(&self, work: F) -> impl Future<Output = F::Output> + use<F> {
        SEEDED.scope(self.clone(), work)
    }

    fn draw<T>(&self, draw: impl FnOnce(&mut Xoshiro256PlusPlus) -> T) -> T {
        draw(&mut self.generator.lock().expect("never poisoned"))
    }
}

/// Returns a random value that is fit for a secret.
pub fn random<T>() -> T
where
    StandardUniform: Distribution<T>,
{
    SEEDED.try_with(|seeded| seeded.draw(RngExt::random)).unwrap_or_else(|_| rand::random())
}

pub(crate) fn in_range(range: RangeInclusive<u64>) -> u64 {
    let seeded = SEEDED.try_with(|seeded| seeded.draw(|generator| generator.random_range(range.clone())));
    seeded.unwrap_or_else(|_| rand::random_range(range))
}

/// Returns a number above all those that this instance has returned before. Its start and its steps are random, so two
/// instances do not meet.
pub(crate) fn rising_count() -> u64 {
    static COUNT: LazyLock<AtomicU64> = LazyLock::new(|| AtomicU64::new(rand::random_range(0..FIRST_COUNT_BOUND)));
    let step = in_range(1..=LARGEST_COUNT_STEP);
    let take = |count: &AtomicU64| count.fetch_add(step, Ordering::Relaxed);
    SEEDED.try_with(|seeded| take(&seeded.count)).unwrap_or_else(|_| take(&COUNT))
}
