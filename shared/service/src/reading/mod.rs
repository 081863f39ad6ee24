//! Reading what was published and sent.

pub mod attempts;
pub mod feed;
pub mod log;
pub mod paging;
pub mod standings;
pub mod stats;
pub mod tags;
