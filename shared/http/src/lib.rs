//! Internal to Surehook, and not an API: problem documents, request bodies and the HTTP client.

pub mod client;
mod explaining;
pub mod parsing;
pub mod problem;
