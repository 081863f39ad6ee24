//! The routes under `/v1`.

mod accounts;
mod ailing;
mod branding;
mod catalog;
mod feed;
mod holds;
mod imports;
mod jobs;
mod keys;
mod links;
mod log;
mod missing;
pub mod openapi;
mod operator_keys;
mod publish;
mod recalls;
mod replays;
pub mod routes;
mod steering;
mod subscriptions;
