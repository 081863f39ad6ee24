//! Surehook's decisions, without I/O, clock or randomness: callers pass those in.
//!
//! The *operator* publishes an *event* for one of its *accounts*. Each matching *subscription*
//! gets a *delivery*, which makes *attempts* on the schedule of the account's policy.
//!
//! The `serde` form of a record is its stored form: see `docs/storage.md` before changing one.

pub mod accounts;
pub mod catalog;
pub mod deliveries;
pub mod imports;
pub mod jobs;
pub mod operator;
pub mod receiving;
pub mod requests;
#[cfg(test)]
pub mod samples;
pub mod schemas;
pub mod subscriptions;
pub mod timing;
pub mod values;
