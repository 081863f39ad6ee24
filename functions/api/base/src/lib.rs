//! What the routes under `/v1`, Svix's API and the dashboard share: who is calling, and how records are shown.

pub mod auth;
pub mod idempotency;
pub mod input;
pub mod site;
pub mod state;
pub mod views;

use surehook_http::problem::Problem;

pub type Result<T, E = Problem> = std::result::Result<T, E>;
