//! Sending: for each wake message, make the attempt if it is due, and store the row's next step.
//!
//! `batch.rs` is where it starts.

mod attempt;
mod batch;
mod filing;
mod health;
mod pacing;
mod recording;
mod target;

pub use attempt::{Authorization, Destination, Endpoints, Post, Sending};
