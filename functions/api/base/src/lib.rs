//! What `/v1`, Svix's API and the dashboard share: authentication, idempotency keys, body parsing, and the views in
//! which records are shown.

pub mod auth;
pub mod idempotency;
pub mod input;
pub mod site;
pub mod state;
pub mod views;

use surehook_http::problem::Problem;

pub type Result<T, E = Problem> = std::result::Result<T, E>;
