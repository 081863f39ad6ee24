//! The receiving side's use cases. `receiving.rs` is where a webhook starts.

mod bodies;
mod hand_off;
mod log;
mod receiving;
mod refusals;
mod sources;
mod state;

pub use hand_off::{HandOff, Handing};
pub use log::{InboundPage, SourceStatus};
pub use receiving::{NotTaken, Posted, Taken};
pub use sources::KnownSources;
pub use state::{Inbox, RecentRefusals};
