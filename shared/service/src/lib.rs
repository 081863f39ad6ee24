//! Internal to Surehook, and not an API: the use cases, a file each.
//!
//! A use case takes typed input, reads from the store, asks `surehook_core` to decide, and writes.
//! It knows no HTTP. A route, a dashboard form and a queue's handler all call the same one.

pub mod access;
pub mod accounts;
pub mod aliases;
pub mod cache;
pub mod caller;
pub mod deliver;
pub mod failure;
pub mod hold;
pub mod import;
pub mod inbox;
pub mod intake;
pub mod jobs;
pub mod messages;
pub mod missing;
pub mod operator;
pub mod poll;
pub mod probe;
pub mod publish;
pub mod reading;
pub mod requested;
pub mod scheduler;
pub mod send;
pub mod services;
pub mod settings;
pub mod subscriptions;
pub mod sweep;
pub mod types;
pub mod wake;
