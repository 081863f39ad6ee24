//! Svix's API. Its SDKs drive it in `tests/clients`; these tests have the edges, the faults and the clock.

mod both_apis;
mod conventions;
mod endpoints;
mod lists;
mod messages;
mod resending;
mod tenancy;
