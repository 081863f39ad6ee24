//! A clock that can be moved forward: real time, or a frozen time, plus an offset that only grows.

use std::sync::Mutex;
use std::time::Duration;

use surehook_core::value::time::Time;
use surehook_store::clock::{Clock, SystemClock};

pub(crate) struct MovableClock {
    frozen_at: Option<Time>,
    offset: Mutex<Duration>,
}

impl MovableClock {
    pub(crate) fn new(frozen_at: Option<Time>, offset: Duration) -> Self {
        Self { frozen_at, offset: Mutex::new(offset) }
    }

    /// The time without the offset.
    fn base(&self) -> Time {
        self.frozen_at.unwrap_or_else(|| SystemClock.now())
    }

    pub(crate) fn offset(&self) -> Duration {
        *self.offset.lock().expect("never poisoned")
    }

    /// Moves the clock forward to `time`. Does nothing if `time` has passed.
    pub(crate) fn jump_to(&self, time: Time) {
        let mut offset = self.offset.lock().expect("never poisoned");
        *offset = time.since(self.base()).max(*offset);
    }

    /// How long it takes in real time until the clock shows `time`. `None` if the clock is frozen.
    pub(crate) fn wait_for(&self, time: Time) -> Option<Duration> {
        self.frozen_at.is_none().then(|| time.since(self.now()))
    }
}

impl Clock for MovableClock {
    fn now(&self) -> Time {
        self.base() + self.offset()
    }

    fn unmoved(&self) -> Time {
        SystemClock.now()
    }
}
