//! Svix's API, under `/api/v1`, over the same use cases and data as `/v1`.
//!
//! An *application* is an account, an *endpoint* a subscription and a *message* an event. A `uid` or an
//! `eventId` is an alias. `docs/svix.md` lists where it differs from Svix.

pub mod applications;
pub mod attempts;
pub mod auth;
pub mod credentials;
pub mod endpoints;
pub mod errors;
pub mod event_types;
pub mod expunging;
pub mod health;
pub mod input;
pub mod messages;
pub mod page;
pub mod routes;
pub mod sending;
pub mod standings;
pub mod tasks;
pub mod tokens;
