//! A repository for each kind of item: its keys, and the reads and writes that use cases need.
//!
//! Each repository is a module of functions that take the [`Table`](crate::table::Table). It also implements
//! [`Item`](crate::table::item::Item) for its records, which gives each record its key, due time and expiry.
//!
//! A publish stores an [event](events), then a *row* in the *log* of each subscription ([`deliveries`]), and last an
//! entry in the account's [`feed`]. A sender reads what its wake messages name through [`woken`]. The sweeper finds its
//! work in the [`due_index`].

pub mod account_copies;
pub mod account_hours;
pub mod account_keys;
pub mod accounts;
pub mod aliases;
pub mod archives;
pub mod audit;
pub mod bodies;
pub mod branding;
pub mod catalog;
pub mod claims;
pub mod count_sums;
mod counters;
pub mod deliveries;
pub mod due_index;
pub mod erasure;
pub mod event_parts;
pub mod events;
pub mod feed;
pub mod forwards;
pub mod history;
pub mod holds;
pub mod horizons;
pub mod idempotency;
pub mod import_records;
pub mod inbound_log;
pub mod jobs;
pub mod lags;
pub mod limits;
pub mod lists;
pub mod markers;
pub mod migration;
pub mod new_row;
pub mod operator_jobs;
pub mod operator_keys;
pub mod outbox;
pub mod pacing;
pub mod probe;
pub mod progress;
pub mod purge;
pub mod recalls;
pub mod receipts;
pub mod replays;
pub mod row_summaries;
pub mod search;
pub mod subscriptions;
pub mod tags;
pub mod tallies;
pub mod tasks;
pub mod tokens;
pub mod traffic;
pub mod uncounted_hours;
pub mod unhealthy;
pub mod upgrade;
pub mod woken;
