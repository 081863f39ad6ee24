//! An event's way to an endpoint, and the log that is kept of it.

pub mod attempt;
pub mod attempt_id;
pub mod delivery;
mod erasing;
pub mod event;
pub mod event_filter;
pub mod feed;
pub mod filing;
pub mod health;
pub(crate) mod history;
pub mod marker;
pub mod plan;
pub mod standing;
mod steering;
pub mod surplus;
pub mod tags;
pub mod tally;
