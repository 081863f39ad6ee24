//! Long work that the sweeper does in slices: each kind of job, and where it stands.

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
