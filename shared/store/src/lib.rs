//! Internal to Surehook, and not an API: the table, the queues, mail, DNS, secrets and metrics.
//!
//! It knows how things are stored and sent, and no use case.

mod cipher;
pub mod clock;
pub mod db;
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
pub mod table;
pub mod wake;
