//! Reading what was published and sent.

pub mod arrivals;
mod attempt_reader;
pub mod attempts;
mod budget;
mod events;
pub mod feed;
pub mod log;
pub mod outcomes;
pub mod paging;
pub mod standings;
pub mod stats;
pub mod tags;
pub(crate) mod withholding;
