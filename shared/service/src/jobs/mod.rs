//! Jobs: long work that the sweeper does in slices. `machine.rs` decides whose turn it is.
//!
//! A slice does a bounded amount and saves the job's place. It is safe to do twice. A new kind of job
//! needs an item in the due index's shard `jobs`, a variant of `Job`, and a file here for its slice.

mod erasing;
mod finding;
mod machine;
mod migrating;
mod purging;
mod recalling;
mod recovering;
mod releasing;
mod replaying;
mod replaying_for_all;
mod room;
mod worker;

pub(crate) use replaying::Destination;
pub(crate) use worker::Worker;
