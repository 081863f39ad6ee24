//! Internal to Surehook, and not an API: problem documents, requests, lists and the HTTP client.

pub mod client;
pub mod explaining;
pub mod extract;
pub mod fetcher;
pub mod function_url;
pub mod origin;
pub mod otlp;
pub mod page;
pub mod panics;
pub mod parsing;
pub mod problem;
pub mod received;
pub mod receiver;
pub mod request;
pub mod runtime;
