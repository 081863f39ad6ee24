//! The operator's keys and branding, and what the operator is told.

pub mod branding;
pub mod key;
pub mod notice;
