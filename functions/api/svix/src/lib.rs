//! Svix's API, under `/api/v1`, over the same use cases and data as `/v1`.
//!
//! An *application* is an account, an *endpoint* a subscription and a *message* an event. A `uid` or an
//! `eventId` is an alias. `docs/svix.md` lists where it differs from Svix.

mod applications;
mod attempts;
mod auth;
mod credentials;
mod endpoints;
mod errors;
mod event_types;
mod expunging;
mod health;
mod input;
mod messages;
mod page;
pub mod routes;
mod sending;
mod standings;
mod tasks;
mod tokens;
