//! Who may call, how often, and calls that are repeated.

pub mod app_tokens;
pub mod keyed_calls;
pub mod keys;
pub mod limits;
pub mod links;
