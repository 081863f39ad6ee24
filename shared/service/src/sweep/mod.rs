//! The sweep: once a minute, it does whatever the due index says is owed. `sweeping.rs` is where it starts.
//!
//! Each chore can stop anywhere and be taken up by the next sweep, and is safe when sweeps overlap.

pub mod expiring;
pub mod letter;
pub mod markers;
pub mod narrowing;
pub mod notices;
pub mod reminders;
pub mod run;
pub mod sweeping;
pub mod telling;
pub mod tending;
pub mod trimming;
pub mod waking;
