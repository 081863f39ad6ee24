//! The operator's use cases across accounts. Their long work is in `jobs`.

pub mod ailing;
mod branding;
pub mod holds;
mod jobs;
mod keys;
mod notices;
pub(crate) mod recalling;
pub mod search;
