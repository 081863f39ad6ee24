//! How long it takes to count an hour, and to read the counts through each interface.

use std::time::Instant;

use surehook_core::counts::hour::Hour;
use surehook_tests::*;

use crate::dev::Dev;
use crate::load::{Load, Payload, Publishing, account, percentile};

const ACCOUNTS: usize = 2000;
/// Each of the accounts publishes on this many days of the month, the last among them.
const ACTIVE_DAYS: u64 = 4;
const DELIVERIES_IN_A_BUSY_HOUR: usize = 50_000;
const RUNS: usize = 5;

async fn reads(dev: &Dev) -> f64 {
    dev.api.get("/dev/usage").await.expect(200)["readUnits"].as_f64().unwrap()
}

/// Prints the median time of `read`, and its read units.
async fn timed(dev: &Dev, name: &str, read: impl AsyncFn()) {
    let (before, mut ms) = (reads(dev).await, Vec::new());
    for _ in 0..RUNS {
        let began = Instant::now();
        read().await;
        ms.push(began.elapsed().as_secs_f64() * 1000.0);
    }
    println!("| {name} | {:.0} | {:.0} |", (reads(dev).await - before) / RUNS as f64, percentile(&mut ms, 0.5));
}

async fn printed_lines(dev: &Dev, args: &[&str]) -> usize {
    dev.command(args).output().await.unwrap().stdout.split(|byte| *byte == b'\n').count() - 1
}

async fn a_year_of_days() {
    let dev = Dev::start().await;
    let (api, hook) = (&dev.api, dev.api.subscribe(200).await);
    let since = api.advance(seconds(0)).await;
    for day in 0..365 {
        api.publish_many(ACCOUNT, &format!("d{day}"), 10).await;
        api.advance(days(1)).await;
    }

    let query = format!("since={since}&step=day");
    for (name, path) in [("an account's", "/v1/metrics"), ("all accounts'", "/v1/admin/metrics")] {
        let read = async || assert_eq!(sums_of(&api.get(&format!("{path}?{query}")).await.expect(200))[1], 3650);
        timed(&dev, &format!("a year of {name} days"), read).await;
    }
    let path = format!("/v1/metrics?{query}&webhook={}", hook.id);
    let read = async || assert_eq!(sums_of(&api.get(&path).await.expect(200))[1], 3650);
    timed(&dev, "a year of a subscription's days", read).await;
    let args = ["metrics", "--account", ACCOUNT, "--step", "day", "--since", &since.to_string()];
    timed(&dev, "a year by `surehook metrics`", async || assert!(printed_lines(&dev, &args).await > 365)).await;
    let link = api.post("/v1/accounts/acme/portal", json!({})).await.expect(201);
    let entered = Client::new(text(&link["url"])).get("").await;
    let browser = api.with("cookie", entered.header("set-cookie").split(';').next().unwrap());
    timed(&dev, "a year's charts", async || browser.get("/portal/metrics?last=year").await.shows(200, "<svg")).await;
}

async fn a_month_of_usage() {
    let (dev, endpoint) = (Dev::start().await, Endpoint::answering(200).await);
    let api = &dev.api;
    for id in (0..ACCOUNTS).map(account) {
        api.put(&format!("/v1/accounts/{id}"), json!({})).await;
        api.for_account(&id).post("/v1/webhooks", json!({"url": endpoint.url()})).await.expect(201);
    }
    let month = Hour::of(api.advance(seconds(0)).await).first_of_next_month();
    let (since, until) = (month.start(), month.first_of_next_month().start());
    for weeks_left in (0..ACTIVE_DAYS).rev() {
        api.advance((until - hours(1) - days(7 * weeks_left)).since(api.advance(seconds(0)).await)).await;
        let load =
            Load { accounts: ACCOUNTS, payload: Payload::Bytes(100), ..Load::new(Publishing::Batched, ACCOUNTS) };
        load.publish(api).await.arrivals(&[&endpoint]).await;
    }
    api.advance(hours(2)).await;

    let read = async || {
        let lines = api.usage_lines(&format!("since={since}&until={until}&limit=200")).await;
        assert!(lines.len() == ACCOUNTS && lines.iter().all(|line| line.ends_with(" 4 4 4")));
    };
    timed(&dev, "a month's usage of 2,000 accounts, in pages of 200", read).await;
    let args = ["usage", "--csv", "--since", &since.to_string(), "--until", &until.to_string()];
    let read = async || assert_eq!(printed_lines(&dev, &args).await, 1 + ACCOUNTS);
    timed(&dev, "the same by `surehook usage`", read).await;
    let read = async || {
        let task = api
            .post("/api/v1/stats/usage/app", json!({"since": since.to_string(), "until": until.to_string()}))
            .await
            .expect(202);
        let done = api.get(&format!("/api/v1/background-task/{}", text(&task["id"]))).await.expect(200);
        assert_eq!(done["data"]["appStats"].as_array().unwrap().len(), ACCOUNTS);
    };
    timed(&dev, "the same by Svix's `stats/usage/app`", read).await;
}

async fn a_busy_hour() {
    let dev = Dev::start().await;
    let (api, hook) = (&dev.api, dev.api.subscribe(200).await);
    let now = api.advance(seconds(0)).await;
    let start = api.advance((Hour::of(now).start() + hours(1)).since(now)).await;
    let load = Load::new(Publishing::Batched, DELIVERIES_IN_A_BUSY_HOUR);
    load.publish(api).await.arrivals(&[&hook.endpoint]).await;
    api.advance((start + hours(1)).since(api.advance(seconds(0)).await)).await;

    let (before, began) = (reads(&dev).await, Instant::now());
    api.advance(minutes(15)).await;
    let (ms, units) = (began.elapsed().as_secs_f64() * 1000.0, reads(&dev).await - before);
    assert_eq!(api.counted("").await[1], DELIVERIES_IN_A_BUSY_HOUR as u64);
    println!("| counting an hour of 50,000 deliveries | {units:.0} | {ms:.0} |");
}

pub(crate) async fn run() {
    println!("| | read units | ms |\n|---|---|---|");
    a_year_of_days().await;
    a_month_of_usage().await;
    a_busy_hour().await;
}
