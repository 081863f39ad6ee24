//! Deliveries that somebody asks for, and steering those that wait.

pub mod ping;
pub(crate) mod redeliver;
pub(crate) mod replay;
mod steering;
pub mod tasks;
