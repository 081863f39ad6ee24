//! The receiving side: sources, their webhooks and feeds, and what is handed on and kept.

pub(crate) mod feed_page;
pub mod inbound;
pub(crate) mod poll;
pub mod polling;
pub mod refusals;
pub(crate) mod request;
pub(crate) mod signs_of_more;
pub(crate) mod source;
pub mod sources;
pub(crate) mod vendors;
pub mod verifying;
pub mod work;
