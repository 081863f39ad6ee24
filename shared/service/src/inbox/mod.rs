//! The receiving side's use cases. `receiving.rs` is where a webhook starts.

pub mod bodies;
pub mod hand_off;
pub mod log;
pub mod receiving;
pub mod refusals;
pub mod sources;
pub mod state;
