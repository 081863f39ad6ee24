//! Surehook's decisions, without I/O, clock or randomness: callers pass those in.
//!
//! The *operator* publishes an *event* for one of its *accounts*. Each matching *subscription*
//! gets a *delivery*, which makes *attempts* on the schedule of the account's policy.
//!
//! The `serde` form of a record is its stored form: see `docs/storage.md` before changing one.

pub mod account;
pub mod audit;
pub mod counts;
pub mod delivery;
pub mod event;
pub mod hold;
pub mod import;
pub mod inbound;
pub mod job;
pub mod operator;
pub mod planted;
pub mod recall;
pub mod render;
pub mod round_robin;
#[cfg(test)]
mod samples;
mod schemas;
pub mod subscription;
pub mod timing;
pub mod upgrade_gate;
pub mod value;
