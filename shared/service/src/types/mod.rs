//! The catalog of event types, and holding events and subscriptions to it.

pub mod catalog;
pub(crate) mod strictness;
