//! Internal to Surehook, and not an API: the use cases, a file each.
//!
//! A use case takes typed input, reads from the store, asks `surehook_core` to decide, and writes.
//! It knows no HTTP. A route, a dashboard form and a queue's handler all call the same one.

pub mod accounts;
mod aliases;
pub mod app_tokens;
pub mod attempts;
mod caller;
pub mod catalog;
mod failure;
pub mod feed;
pub mod import;
pub mod inbox;
pub mod intake;
mod jobs;
pub mod keyed_calls;
pub mod keys;
pub mod limits;
pub mod log;
pub mod messages;
pub mod operator;
pub mod paging;
pub mod ping;
pub mod poll;
pub mod publish;
mod redeliver;
mod replay;
pub mod send;
mod services;
pub mod settings;
pub mod standings;
pub mod stats;
mod steering;
mod strictness;
pub mod subscriptions;
pub mod sweep;
pub mod tags;
pub mod tasks;
mod trim_requests;
mod wake;

pub use caller::{Caller, Manner};
pub use failure::{Failure, Result};
pub use services::Services;
