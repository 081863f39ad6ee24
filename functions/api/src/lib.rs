//! The HTTP API, Svix's API and the dashboard. Each handler parses a request, calls one of `surehook_service`'s use
//! cases, and shows the result. Routes say `webhooks` where the code says subscriptions.

pub mod auth;
pub mod dashboard;
pub mod idempotency;
pub mod input;
pub mod router;
pub mod state;
pub mod svix;
pub mod v1;
pub mod views;

use surehook_http::problem::Problem;

type Result<T, E = Problem> = std::result::Result<T, E>;
