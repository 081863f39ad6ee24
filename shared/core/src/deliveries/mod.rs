//! An event's way to an endpoint, and the log that is kept of it.

pub mod attempt;
pub mod delivery;
pub mod event;
pub mod health;
pub(crate) mod history;
pub mod plan;
mod steering;
pub mod surplus;
pub mod tags;
pub mod tally;
