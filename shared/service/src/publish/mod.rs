//! Publishing: store the event, then its rows and its tags' entries, then its feed entry, then wake the sender.
//!
//! Each write is conditional, so a repeat completes what a dead call left and does nothing twice.

mod draft;
mod listing;
mod marking;
mod publishing;
mod storing;

pub use draft::{Audience, Draft, Extras, Published, Tagged};
