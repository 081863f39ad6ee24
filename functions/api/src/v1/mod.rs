//! The routes under `/v1`.

pub mod accounts;
pub mod ailing;
pub mod branding;
pub mod catalog;
pub mod feed;
pub mod holds;
pub mod imports;
pub mod jobs;
pub mod keys;
pub mod links;
pub mod log;
pub mod missing;
pub mod openapi;
pub mod operator_keys;
pub mod publish;
pub mod recalls;
pub mod replays;
pub mod routes;
pub mod steering;
pub mod subscriptions;
