//! Where and what an account wants sent, and whether its endpoint works.

pub mod address;
pub mod amending;
pub mod condition;
pub mod confidential;
pub mod editing;
pub mod failure_clock;
pub mod gap;
pub mod matching;
pub mod missing;
pub mod notice;
pub mod pacing;
pub mod subscription;
pub mod trim_request;
pub mod url_rules;
pub mod widening;
