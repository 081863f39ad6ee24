//! Surehook's use cases. This crate is internal to Surehook, and is not a stable API.
//!
//! There is a folder for each subject, such as [`account`], [`publish`] or [`replay`]. A subject that is small has a
//! single file. A use case is a function in its subject's module, such as [`account::create`] or
//! [`subscription::secret::rotate`].
//!
//! A use case takes typed input, reads from `surehook_store`, asks `surehook_core` to decide, and writes the result. It
//! knows no HTTP, so a route, a dashboard form and a queue's handler can all call the same function. When it refuses or
//! fails, it says why with a [`Failure`](failure::Failure).
//!
//! Most use cases take one of two things as their first argument:
//!
//! - [`Context`](context::Context), always named `cx`, holds what a running instance works with: the table, the queues,
//!   the clock, the settings, the metrics and the caches. A use case that takes it can reach any account.
//! - [`Caller`](caller::Caller) is someone who acts for one account: the operator, or the holder of one of the
//!   account's keys or links. It holds a `Context`, the account with its policy, and the caller's rate limits. A use
//!   case that takes it works within that account.
//!
//! # `#[boxed]`
//!
//! A use case that other crates call has the attribute `#[boxed]`, which makes it return a boxed future. Rust compiles
//! an `async fn` in each crate that awaits it, but a boxed one only here. That shortens builds, and changes nothing
//! else. The attribute is the one that `async-recursion` offers, although no use case is recursive.

pub mod account;
pub mod alias;
pub mod audit;
pub mod auth;
pub mod branding;
mod budget;
mod cache;
pub mod caller;
pub mod catalog;
pub mod context;
pub mod count;
pub mod deliver;
pub mod failure;
pub mod forward;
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
mod trace;
pub mod upgrade;
