//! The routes under `/v1`.

mod accounts;
mod feed;
mod keys;
mod log;
pub mod openapi;
mod publish;
mod replays;
pub mod routes;
mod subscriptions;
