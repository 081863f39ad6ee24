//! Publishing: store the event, then its rows and its tags' entries, then its feed entry, then wake the sender.
//!
//! Each write is conditional, so a repeat completes what a dead call left and does nothing twice.

pub mod draft;
pub mod listing;
pub mod marking;
pub mod publishing;
pub mod routing;
pub mod storing;
