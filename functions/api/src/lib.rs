//! The HTTP API, Svix's API and the dashboard. Each handler parses a request, calls one of `surehook_service`'s use
//! cases, and shows the result. Routes say `webhooks` where the code says subscriptions.

mod auth;
mod dashboard;
mod idempotency;
mod input;
mod router;
mod state;
mod svix;
mod v1;
mod views;

use surehook_http::problem::Problem;

pub use crate::auth::Admin;
pub use crate::input::Body;
pub use crate::state::Api;

type Result<T, E = Problem> = std::result::Result<T, E>;
