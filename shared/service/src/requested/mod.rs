//! Deliveries that somebody asks for, and steering those that wait.

mod counting;
pub mod ping;
pub(crate) mod redeliver;
pub(crate) mod replay;
pub mod resending;
mod steering;
pub mod tasks;
