//! Reading what was published and sent.

pub mod attempts;
mod events;
pub mod feed;
pub mod log;
pub mod outcomes;
pub mod paging;
pub mod standings;
pub mod stats;
pub mod tags;
