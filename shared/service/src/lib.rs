//! Internal to Surehook, and not an API: the use cases, a file each.
//!
//! A use case takes typed input, reads from the store, asks `surehook_core` to decide, and writes.
//! It knows no HTTP. A route, a dashboard form and a queue's handler all call the same one.

mod failure;
pub mod inbox;
pub mod intake;
pub mod publish;
pub mod redeliver;
mod services;
pub mod settings;
mod wake;

pub use failure::Failure;
pub use services::Services;
