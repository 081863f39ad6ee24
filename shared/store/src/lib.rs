//! Internal to Surehook, and not an API: the table, the queues, mail, DNS, secrets and metrics.
//!
//! This crate knows how things are stored and sent, and knows no use case. Storage has three layers:
//!
//! - [`repo`] has a module for each kind of item, with the reads and writes that use cases need.
//! - [`table`] turns typed records into items and back, and makes writes conditional.
//! - [`db`] makes the calls to DynamoDB.

mod cipher;
pub mod clock;
pub mod db;
pub mod entropy;
pub mod error;
pub mod fresh;
pub mod guard;
pub mod keyring;
mod keys;
pub mod mail;
pub mod metrics;
pub mod payload;
pub mod queue;
pub mod repo;
pub mod retry;
pub mod secret_source;
pub mod spans;
pub mod table;
pub mod wake;
