//! The API function. It is a router over three crates beside it: `v1`, `svix` and `dashboard`, which share `base`.
//!
//! Each handler there parses a request, calls one of `surehook_service`'s use cases, and shows the result.
//! Routes say `webhooks` where the code says subscriptions.

pub mod router;
