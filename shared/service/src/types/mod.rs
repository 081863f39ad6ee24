//! The catalog of event types, and holding events and subscriptions to it.

pub mod catalog;
pub mod known;
pub mod strictness;
