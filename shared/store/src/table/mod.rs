//! The DynamoDB table. `docs/storage.md` lists its items.
//!
//! Reads are consistent. Every conditional write carries a random stamp and also passes on finding
//! its own stamp, because the SDK repeats a write that succeeded but answered with an error.

mod accounts;
mod ailing;
mod aliases;
mod batches;
mod bodies;
mod branding;
mod catalog;
mod client;
mod deliveries;
mod due_index;
mod erasure;
mod events;
mod holds;
mod inbound;
mod item;
mod jobs;
mod keyed_calls;
mod limits;
mod lists;
mod operator;
mod pacing;
mod progress;
mod reads;
mod receiving;
mod replays;
mod schema;
mod shard;
mod subscriptions;
mod tags;
mod tallies;
mod tasks;
mod transactions;
mod untold;
mod upgrade;
mod woken;
mod writes;

pub use ailing::{Ailing, AilingCursor};
pub use aliases::{AliasEntry, Written};
pub use bodies::PART_BYTES;
pub use catalog::KnownType;
pub use client::{CALL_TIMEOUT, Table};
use client::{TRIES, back_off};
pub use due_index::{Chore, DueWalk};
pub use item::{Item, Stored};
pub use jobs::{DueJob, Job, JobId};
pub use keyed_calls::KeyedCall;
pub use limits::{Quota, Slot};
pub use lists::Stretch;
pub use reads::Walk;
pub use receiving::Claim;
pub use shard::Shard;
pub use subscriptions::Creation;
pub use surehook_core::erasure::Erasure;
pub use untold::SetAside;
pub use upgrade::Upgrade;
pub use woken::Woken;
