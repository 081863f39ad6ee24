//! Internal to Surehook, and not an API: the use cases, a file each.
//!
//! A use case takes typed input, reads from the store, asks `surehook_core` to decide, and writes.
//! It knows no HTTP. A route, a dashboard form and a queue's handler all call the same one.

pub mod account;
pub mod alias;
pub mod auth;
pub mod branding;
mod budget;
mod cache;
pub mod caller;
pub mod catalog;
pub mod context;
pub mod deliver;
pub mod failure;
pub mod hold;
pub mod inbound;
pub mod log;
pub mod missing;
mod notify;
pub mod operator_job;
pub mod paging;
pub mod probe;
pub mod publish;
pub mod recall;
pub mod replay;
mod retention;
pub mod scheduler;
pub mod settings;
pub mod subscription;
pub mod upgrade;
