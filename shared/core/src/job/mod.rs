//! The stored state of *jobs*, the long work that the sweeper does.
//!
//! A job runs in *slices* of bounded size, and saves its *place* after each slice, so that any later sweep can go on
//! from there. A slice may be done twice. A job's `due_at` says when the sweeper next works on it, and [`lanes`]
//! decides which of a tenant's jobs has the next *turn*.
//!
//! An account's jobs are the bulk [`replay`], the [`erasure`], the [`purge`] and the [`migration`]. An [`operator_job`]
//! can cover many accounts.

pub mod erasure;
pub mod lanes;
pub mod migration;
pub mod operator_job;
pub mod purge;
pub mod receipt;
pub mod replay;
pub mod replay_for_all;
pub mod room;
pub mod selection;
pub mod task;
