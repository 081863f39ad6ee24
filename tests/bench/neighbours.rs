//! What one account's settings and requests can cost the operator, or another account.

use std::time::{Instant, SystemTime};

use futures::future::join_all;
use surehook_tests::*;

use crate::dev::Dev;
use crate::load::percentile;

/// Each filter is at the limits: 20 pointers, 16 deep, and 4 KB. Only its last pointer fails to match.
fn largest_filter(number: usize) -> Value {
    let values = |last: Value| (1000..1030).map(Value::from).chain([last]).collect::<Vec<_>>();
    let pointer = |field: &str| format!("{}/{field}", "/a".repeat(15));
    let matching = (0..19).map(|field| (pointer(&format!("f{field}")), values(field.into())));
    matching.chain([(pointer("status"), values(number.into()))]).collect()
}

pub(crate) async fn filters() {
    let mut invoice: Value = (0..20).map(|field| (format!("f{field}"), field)).collect();
    invoice["lines"] =
        (0..730).map(|n| json!({"id": format!("li_{n}"), "qty": n, "price": 4200, "tags": ["a", "b"]})).collect();
    let data = (0..15).fold(invoice, |inner, _| json!({"a": inner}));
    let (dev, endpoint, mut cpu) = (Dev::start().await, Endpoint::answering(200).await, Vec::new());
    for account in ["plain", "filtered"] {
        dev.api.put(&format!("/v1/accounts/{account}"), json!({})).await.expect(201);
        for number in 0..25 {
            let mut fields = if account == "plain" {
                json!({"events": ["never"]})
            } else {
                json!({"filter": largest_filter(number)})
            };
            fields["url"] = endpoint.url().into();
            dev.api.for_account(account).post("/v1/webhooks", fields).await.expect(201);
        }
        let (batch, mut runs) =
            (json!({"events": vec![json!({"account": account, "type": "a", "data": data}); 100]}), Vec::new());
        for _ in 0..11 {
            let before = dev.cpu()[0];
            dev.api.post("/v1/events/batch", batch.clone()).await.expect(202);
            runs.push(1000.0 * (dev.cpu()[0] - before));
        }
        cpu.push(percentile(&mut runs, 0.5));
    }
    let (bytes, filter_bytes, times) = (data.to_string().len(), largest_filter(0).to_string().len(), cpu[1] / cpu[0]);
    println!(
        "100 events of {bytes} B: {:.1} ms of CPU without filters, {:.1} ms with 25 of {filter_bytes} B, or {times:.1} times",
        cpu[0], cpu[1]
    );
}

pub(crate) async fn trim() {
    println!("| bound | read units beside 100 rows | beside 50,000 | times |\n|---|---|---|---|");
    for (bound, few, many) in [
        ("keepFinished", 10_000, 10_000),
        ("keepFinished", 100, 10_000),
        ("maxWaiting", 50_000, 50_000),
        ("maxWaiting", 100, 50_000),
    ] {
        let (beside_few, beside_many) = (reads_beside(100, bound, few).await, reads_beside(50_000, bound, many).await);
        println!("| `{bound}` {few}, then {many} | {beside_few} | {beside_many} | {:.1} |", beside_many / beside_few);
    }
    let mut mixed = Vec::new();
    for rows in [100, 50_000] {
        let world = World::with_policy(json!({"keepFinished": 100, "retryDelays": [86_400]})).await;
        let hook = world.subscribe(500).await;
        world.publish_many(ACCOUNT, "e", rows).await;
        world.settle().await;
        hook.answer(200);
        mixed.push(world.reads_for_one_more().await);
    }
    println!("| `keepFinished` 100, and the rows wait | {} | {} | {:.1} |", mixed[0], mixed[1], mixed[1] / mixed[0]);
}

/// Over a feed of 50,000 events, one account starts the 60 replays that its key may in an hour.
pub(crate) async fn turns() {
    for (name, include) in [("only read", ["failed", "missed"]), ("send every event", ["failed", "delivered"])] {
        let dev = Dev::start().await;
        dev.api.put("/v1/accounts/hog", json!({})).await.expect(201);
        dev.api.publish_many("hog", "e", 50_000).await;
        let hog = dev.api.with_key(text(&dev.api.post("/v1/accounts/hog/keys", json!({})).await.expect(201)["key"]));
        let hogs = join_all((0..20).map(|_| hog.subscribe(200))).await;
        let mut replays = Vec::new();
        for hook in hogs.iter().cycle().take(60) {
            replays.push(hook.start_replay(json!({"include": include})).await);
        }
        hogs[0].call("replay", json!({"since": "2020-01-01"})).await.expect(429);

        let (longest_start, latest_retry) = replay_and_retry(&dev.api).await;
        let running = join_all(replays.iter().map(|path| hog.get(path))).await;
        let running = running.iter().filter(|replay| replay.json["status"] == "running").count();
        println!(
            "beside 60 replays that {name} ({running} still running): a replay arrived within {longest_start:.1} s, and a retry at most {latest_retry:.1} s after its time"
        );
    }
}

/// Six times over more than two minutes. Returns the longest wait for a replay, and the latest retry, in seconds.
async fn replay_and_retry(api: &Client) -> (f64, f64) {
    const DELAY: u64 = 20;
    api.put("/v1/accounts/acme", json!({"policy": {"retryDelays": [DELAY], "jitter": 0}})).await.expect(200);
    let (replayed, failing, mut worst) = (api.subscribe(200).await, api.subscribe(500).await, (0f64, 0f64));
    for round in 0..6 {
        let id = api.publish_many(ACCOUNT, &round.to_string(), 1).await;
        eventually("it arrives", async || replayed.count() == 1).await;
        let began = Instant::now();
        replayed.start_replay(json!({"eventIds": id})).await;
        eventually("it is replayed", async || replayed.count() == 2).await;
        worst.0 = worst.0.max(began.elapsed().as_secs_f64());
        eventually("it is retried", async || failing.count() == 2).await;
        let times: Vec<SystemTime> = failing.take().iter().map(|request| request.at).collect();
        worst.1 = worst.1.max(times[1].duration_since(times[0]).unwrap().as_secs_f64() - DELAY as f64);
        replayed.take();
    }
    worst
}
