//! Deliveries that somebody asks for, and steering those that wait.

pub mod counting;
pub mod ping;
pub mod redeliver;
pub mod replay;
pub mod resending;
pub mod steering;
pub mod tasks;
