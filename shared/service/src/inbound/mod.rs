//! The receiving side's use cases. A webhook starts in [`receive`], and a poll in [`poll`].

pub mod bodies;
mod hand_off;
pub mod inbox;
pub mod log;
pub mod poll;
pub mod receive;
pub mod refusals;
pub mod sources;
