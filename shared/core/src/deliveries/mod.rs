//! An event's way to an endpoint, and the log that is kept of it.

pub mod attempt;
pub mod attempt_id;
pub mod closing;
pub mod delivery;
pub mod erasing;
pub mod event;
pub mod event_filter;
pub mod feed;
pub mod filing;
pub mod health;
pub mod history;
pub mod marker;
pub mod plan;
pub mod schedule;
pub mod standing;
pub mod steering;
pub mod step;
pub mod surplus;
pub mod tags;
pub mod tally;
