//! Internal to Surehook, and not an API: the use cases, a file each.
//!
//! A use case takes typed input, reads from the store, asks `surehook_core` to decide, and writes.
//! It knows no HTTP. A route, a dashboard form and a queue's handler all call the same one.

mod access;
pub mod accounts;
mod aliases;
mod caller;
mod failure;
pub mod import;
pub mod inbox;
pub mod intake;
mod jobs;
pub mod messages;
pub mod missing;
pub mod operator;
pub mod poll;
pub mod publish;
mod reading;
mod requested;
pub mod send;
mod services;
pub mod settings;
pub mod subscriptions;
pub mod sweep;
mod trim_requests;
mod types;
mod wake;

// These folders only group the files. Every module is known by its own name.
pub use access::{app_tokens, keyed_calls, keys, limits, links};
pub use reading::{arrivals, attempts, feed, log, outcomes, paging, standings, stats, tags};
pub use requested::{ping, resending, tasks};
use requested::{redeliver, replay};
pub use types::catalog;
use types::strictness;

pub use caller::{Caller, Manner};
pub use failure::{Failure, Result};
pub use redeliver::Latest;
pub use services::Services;
