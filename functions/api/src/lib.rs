//! The API function: one router over the crates `v1`, `svix` and `dashboard`, which all build on the crate `base`.
//!
//! Each handler in those crates parses a request, calls a use case of `surehook_service`, and renders the result.
//! Routes say `webhooks` where the code says subscriptions.

pub mod router;
