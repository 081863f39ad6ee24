//! Long work that the sweeper does in the background.

pub mod erasure;
pub mod gate;
pub mod migration;
pub mod purge;
pub mod receipt;
pub mod replay;
pub mod room;
pub mod round_robin;
pub mod task;
pub mod turns;
