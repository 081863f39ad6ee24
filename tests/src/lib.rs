//! What the tests run in: a whole Surehook on a frozen clock, a client, and scripted endpoints.
//! All traffic stays on loopback.

mod audit;
mod authority;
mod browser;
mod busy;
mod calls;
mod client;
pub mod costs;
mod counts;
mod dns;
mod endpoint;
mod faults;
pub mod feeds;
mod fixtures;
mod instances;
mod large;
mod operator;
pub mod partitions;
mod reads;
mod receiving;
mod routes;
pub mod simulation;
mod sqs;
mod svix;
mod table;
pub mod vendors;
mod world;

pub use authority::Authority;
pub use browser::{Browser, Form};
pub use busy::error_page;
pub use client::{Client, Reply};
pub use counts::sums_of;
pub use dns::Dns;
pub use endpoint::{Answer, Endpoint, Gate, Received};
pub use faults::Faults;
pub use fixtures::fixture_facts;
pub use instances::skewed;
pub use large::large_data;
use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::TestRunner;
pub use reads::reads_beside;
pub use receiving::{body_of, noise};
pub use routes::{dashboard_routes, operator_routes, receiver_routes, svix_routes};
pub use serde_json::{Value, json};
pub use sqs::{failed_ids, sqs_event};
pub use surehook_core::value::time::{Time, days, hours, minutes, seconds};
pub use svix::{App, SvixEndpoint, ids_of};
pub use world::{ACCOUNT, ADMIN_KEY, Hook, SECRET, Setup, World};

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string"))
}

pub fn time(value: &Value) -> Time {
    text(value).parse().unwrap()
}

/// The string `field` of each of `items`.
pub fn each<'a>(items: &'a [Value], field: &str) -> Vec<&'a str> {
    items.iter().map(|item| text(&item[field])).collect()
}

/// The same `count` values on every run.
pub fn cases<S: Strategy>(count: usize, strategy: S) -> Vec<S::Value> {
    let mut runner = TestRunner::deterministic();
    (0..count).map(|_| strategy.new_tree(&mut runner).unwrap().current()).collect()
}

/// Waits in real time for something that is under way.
pub async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let waiting = async {
        while !holds().await {
            tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(minutes(5), waiting).await.unwrap_or_else(|_| panic!("never came about: {what}"));
}
