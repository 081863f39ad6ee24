//! Svix's API, under `/api/v1`, over the same use cases and data as `/v1`.
//!
//! In Svix's words, an *application* is an account, an *endpoint* is a subscription, and a *message* is an event.
//! Svix's `uid` and `eventId` are aliases. `docs/svix.md` lists where this API differs from Svix's own.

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
mod payloads;
pub mod routes;
mod sending;
mod standings;
mod statistics;
mod tasks;
mod tokens;
