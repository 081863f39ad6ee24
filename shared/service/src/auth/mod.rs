//! Who may call, how often, and calls that are repeated.

pub mod app_token;
pub mod idempotency;
pub mod key;
pub mod limit;
pub mod link;
pub mod operator_key;
