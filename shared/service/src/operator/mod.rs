//! The operator's use cases across accounts. Their long work is in `jobs`.

pub mod ailing;
pub mod branding;
pub mod holds;
pub mod jobs;
pub mod keys;
pub mod notices;
pub mod recalling;
pub mod search;
