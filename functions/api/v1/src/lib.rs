//! The routes under `/v1`, with one file for each subject. [`routes`] lists them all.
//!
//! The doc comments on handlers, and on types that derive `ToSchema` or `IntoParams`, are published as the OpenAPI
//! description.

mod accounts;
mod audit;
mod branding;
mod catalog;
mod counts;
mod feed;
mod holds;
mod imports;
mod jobs;
mod keys;
mod links;
mod log;
mod manual;
mod missing;
pub mod openapi;
mod operator_keys;
mod publish;
mod recalls;
mod replays;
pub mod routes;
mod sources;
mod subscriptions;
mod unhealthy;
