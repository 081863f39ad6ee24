//! The receiving side: sources, their webhooks and feeds, and what is handed on and kept.

pub mod feed_page;
pub mod log;
pub mod poll;
pub mod polling;
pub mod refusals;
pub mod request;
mod signs_of_more;
pub mod source;
pub mod sources;
pub mod vendors;
pub mod verifying;
pub mod work;
