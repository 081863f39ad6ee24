//! What a delivery costs under an ordinary workload: many accounts of unlike sizes, single events, some dead endpoints.

use std::time::Instant;

use rand::distr::weighted::WeightedIndex;
use rand::prelude::*;
use surehook_core::counts::hour::Hour;
use surehook_tests::*;

use crate::dev::Dev;
use crate::load::{Payload, account};
use crate::prices::{Used, itemized};

const ACCOUNTS: usize = 2000;
const EVENTS_A_SECOND: u64 = 8;
const MINUTES: u64 = 30;
/// The clock moves by this much at a time.
const STEP_SECONDS: u64 = 10;
const STEPS: u64 = MINUTES * 60 / STEP_SECONDS;
/// Of every hundred subscriptions, these are to the endpoint that fails.
const FAILING: [usize; 3] = [20, 53, 86];
/// Reading the account, booking the hour, three writes and the send.
const ROUNDS_A_PUBLISH: f64 = 6.0;

const COUNTERS: [&str; 6] = ["writeUnits", "readUnits", "queueRequests", "invocations", "storedBytes", "items"];

async fn counters(api: &Client) -> [f64; 6] {
    let usage = api.get("/dev/usage").await.expect(200);
    COUNTERS.map(|name| usage[name].as_f64().unwrap())
}

/// Gives each account one or two subscriptions. Returns how many each has.
async fn subscribe(api: &Client, healthy: &Endpoint, failing: &Endpoint) -> Vec<usize> {
    let fan_outs: Vec<usize> = (0..ACCOUNTS).map(|rank| 1 + rank % 2).collect();
    let mut subscriptions = 0;
    for (rank, fan_out) in fan_outs.iter().enumerate() {
        api.put(&format!("/v1/accounts/{}", account(rank)), json!({})).await;
        for _ in 0..*fan_out {
            subscriptions += 1;
            let endpoint = if FAILING.contains(&(subscriptions % 100)) { failing } else { healthy };
            api.for_account(&account(rank)).post("/v1/webhooks", json!({"url": endpoint.url()})).await.expect(201);
        }
    }
    fan_outs
}

/// What a sweep that finds nothing adds to the counters.
async fn idle_sweep(api: &Client) -> [f64; 6] {
    let before = counters(api).await;
    api.advance(seconds(1)).await;
    let after = counters(api).await;
    std::array::from_fn(|index| after[index] - before[index])
}

/// Publishes to accounts by Zipf's law: the nth largest has an nth of the largest one's traffic. Returns the deliveries.
async fn publish(api: &Client, fan_outs: &[usize]) -> usize {
    let ranks = WeightedIndex::new((1..=ACCOUNTS).map(|rank| 1.0 / rank as f64)).unwrap();
    let (mut random, mut deliveries) = (StdRng::seed_from_u64(1), 0);
    let start = api.advance(seconds(0)).await;
    let mut now = start;
    for step in 1..=STEPS {
        let began = Instant::now();
        for _ in 0..EVENTS_A_SECOND * STEP_SECONDS {
            let rank = ranks.sample(&mut random);
            let (account, data) = (account(rank), Payload::Bytes(1011).make(0));
            let event = format!(r#"{{"account":"{account}","type":"order.paid","data":{data}}}"#);
            api.send("POST", "/v1/events", event).await.expect(202);
            deliveries += fan_outs[rank];
        }
        now = api.advance((start + seconds(step * STEP_SECONDS)).since(now + began.elapsed())).await;
    }
    deliveries
}

pub(crate) async fn run() {
    let (dev, healthy) = (Dev::start().await, Endpoint::answering(200).await);
    let failing = Endpoint::answering(Answer::body(503, &"<html>Service Unavailable</html>".repeat(6))).await;
    let api = &dev.api;
    let fan_outs = subscribe(api, &healthy, &failing).await;
    // So that the load lies within one hour.
    let now = api.advance(seconds(0)).await;
    api.advance((Hour::of(now).start() + minutes(85)).since(now)).await;
    let idle = idle_sweep(api).await;

    let (before, cpu_before) = (counters(api).await, dev.cpu()[0]);
    let deliveries = publish(api, &fan_outs).await as f64;
    api.advance(minutes(4)).await;
    // The last retries come after two days, and are counted within another.
    for _ in 0..72 {
        api.advance(hours(1)).await;
    }
    let (after, cpu) = (counters(api).await, dev.cpu()[0]);

    // Each move of the clock ran a sweep, where a stack runs one a minute.
    let surplus_sweeps = (STEPS - MINUTES) as f64;
    let [write_units, read_units, queue_requests, invocations, bytes, items] =
        std::array::from_fn(|index| (after[index] - before[index] - surplus_sweeps * idle[index]) / deliveries);
    let events = EVENTS_A_SECOND * MINUTES * 60;
    let api_invocations = events as f64 / deliveries;
    let used = Used {
        write_units,
        read_units,
        queue_requests,
        api_invocations,
        sender_invocations: invocations - api_invocations,
        api_rounds: ROUNDS_A_PUBLISH,
        attempts: (healthy.count() + failing.count()) as f64 / deliveries,
        cpu_seconds: (cpu - cpu_before) / deliveries,
        stored_bytes: bytes + 100.0 * items,
    };

    let counted = sums_of(&api.get("/v1/admin/metrics?since=2020-01-01&step=day").await.expect(200));
    assert_eq!([counted[0], counted[4]], [deliveries as u64, (healthy.count() + failing.count()) as u64]);
    println!(
        "{events} events, {deliveries} deliveries, {:.1}% of them to failing endpoints, {:.2} attempts each",
        100.0 * (1.0 - healthy.count() as f64 / deliveries),
        used.attempts,
    );
    println!(
        "a delivery: {write_units:.2} write units, {read_units:.2} read units, {queue_requests:.2} queue requests, \
         {invocations:.2} invocations, {:.2} ms of CPU, {:.0} B stored",
        used.cpu_seconds * 1000.0,
        used.stored_bytes,
    );
    println!("a million: {}; backups {:.2} more", itemized(&used.bill()), used.backups());
}
