//! The sweep: once a minute, it does whatever the due index says is owed. `sweeping.rs` is where it starts.
//!
//! Each chore can stop anywhere and be taken up by the next sweep, and is safe when sweeps overlap.

mod expiring;
mod letter;
mod markers;
mod narrowing;
mod notices;
mod reminders;
mod run;
mod sweeping;
mod telling;
mod tending;
mod trimming;
mod waking;

pub use run::Report;
