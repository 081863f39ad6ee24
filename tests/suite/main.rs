//! Black-box tests: real handlers, the real store and real sockets, on the moved clock.

mod accounts;
mod attempts;
mod batches;
mod cost;
mod dashboard;
mod feed;
mod ingest;
mod isolation;
mod limits;
mod log;
mod metrics;
mod polling;
mod properties;
mod publishing;
mod queueing;
mod receiving;
mod replays;
mod retries;
mod simulation;
mod stored;
mod subscriptions;
mod templates;
mod tenancy;
mod trimming;
mod turning_off;
mod url_guard;
