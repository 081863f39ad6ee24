//! What the operator does across accounts, and what the operator is told.

pub mod branding;
pub mod hold;
pub mod operator_job;
pub mod operator_key;
pub mod operator_notice;
pub mod recall;
pub mod recall_mark;
pub mod recall_rule;
pub mod recall_sample;
pub mod replay_for_all;
pub mod restrictions;
