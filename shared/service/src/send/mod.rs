//! Sending: for each wake message, make the attempt if it is due, and store the row's next step.
//!
//! `batch.rs` is where it starts.

pub mod attempt;
pub mod batch;
pub mod health;
pub mod pacing;
pub mod recording;
pub mod target;
