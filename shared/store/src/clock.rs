//! The time that schedules run on, and the real time left to an invocation.
#![expect(clippy::disallowed_methods, clippy::disallowed_types, reason = "all other code asks here for the time")]

use std::time::{Duration, SystemTime};

use surehook_core::value::time::Time;
use tokio::time::Instant;

/// The time that schedules run on. Tests and the local stack can move it.
pub trait Clock: Send + Sync {
    fn now(&self) -> Time;

    /// The time that others go by, even if this clock has been moved. Signatures are made and checked with it.
    fn unmoved(&self) -> Time {
        self.now()
    }
}

/// The machine's own clock. Only a program's start-up names it, and hands it on.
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
