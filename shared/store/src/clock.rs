//! The time that schedules run on, and the real time left to an invocation.

use std::time::{Duration, Instant, SystemTime};

use surehook_core::value::time::Time;

/// The time that schedules run on. Tests and the local stack can move it.
pub trait Clock: Send + Sync {
    fn now(&self) -> Time;
}

pub struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> Time {
        SystemTime::now().into()
    }
}

/// When to stop taking on work, and leave the rest to the next invocation. It is in real time, whatever the [`Clock`]
/// says.
#[derive(Debug, Clone, Copy)]
pub struct Deadline(Instant);

impl Deadline {
    pub fn after(duration: Duration) -> Self {
        Self(Instant::now() + duration)
    }

    /// Returns the deadline that lies `margin` before `end`, the time at which Lambda stops the function.
    pub fn before(end: SystemTime, margin: Duration) -> Self {
        let until_end = end.duration_since(SystemTime::now()).unwrap_or_default();
        Self::after(until_end.saturating_sub(margin))
    }

    /// Returns the time that remains, which is zero once the deadline has passed.
    pub fn left(self) -> Duration {
        self.0.saturating_duration_since(Instant::now())
    }

    pub fn has_passed(self) -> bool {
        self.left().is_zero()
    }
}
