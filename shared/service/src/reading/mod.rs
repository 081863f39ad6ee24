//! Reading what was published and sent.

pub mod arrivals;
pub mod attempt_reader;
pub mod attempts;
pub mod budget;
pub mod events;
pub mod feed;
pub mod log;
pub mod outcomes;
pub mod paging;
pub mod standings;
pub mod stats;
pub mod tags;
pub mod withholding;
