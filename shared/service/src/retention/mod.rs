//! Removing what may no longer be kept.
//!
//! Most items expire by their TTL, which is fixed when they are written. These modules remove what must go sooner:
//!
//! - [`trim`]: the rows of a log that are beyond its policy's `maxWaiting` or `keepFinished`
//! - [`expire`]: an event's data, from items that are stored for longer than the data may be
//! - [`purge`]: what an account stored under a longer retention than it has now
//! - [`erase`]: all that a deleted subscription or account has left
//!
//! [`change`] books a purge, and reopens gaps, when an account's retention changes.

pub(crate) mod change;
mod erase;
pub(crate) mod expire;
mod purge;
pub(crate) mod trim;
