//! Jobs: long work that the sweeper does in slices. `machine.rs` decides whose turn it is.
//!
//! A slice does a bounded amount and saves the job's place. It is safe to do twice. A new kind of job
//! needs an item in the due index's shard `jobs`, a variant of `Job`, and a file here for its slice.

pub mod erasing;
pub mod finding;
pub mod machine;
pub mod migrating;
pub mod purging;
pub mod recalling;
pub mod recovering;
pub mod releasing;
pub mod replaying;
pub mod replaying_for_all;
pub mod room;
pub mod worker;
