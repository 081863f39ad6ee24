//! Crashes, a hanging endpoint, and a rate limit, at full size.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::join_all;
use surehook_core::account::policy::Preset;
use surehook_tests::*;
use tokio::time::sleep;

use crate::dev::Dev;
use crate::load::{Load, Publishing};

pub(crate) async fn kill() {
    let mut dev = Dev::start().await;
    let (hook, api) = (dev.api.subscribe(200).await, dev.api.clone());
    let (accepted, is_over) = (RefCell::new(HashSet::new()), Cell::new(false));
    let publishers = join_all((0..16).map(async |publisher| {
        for id in (0..).map(|n| format!("p{publisher}-{n}")).take_while(|_| !is_over.get()) {
            let event = json!({"account": ACCOUNT, "type": "a", "id": id, "data": 1}).to_string();
            while !api.try_send("POST", "/v1/events", event.clone()).await.is_ok_and(|reply| reply.status == 202) {
                sleep(Duration::from_millis(20)).await;
            }
            accepted.borrow_mut().insert(id);
        }
    }));
    let killer = async {
        for _ in 0..20 {
            sleep(Duration::from_millis(rand::random_range(200..1000))).await;
            dev.kill_and_restart().await;
        }
        is_over.set(true);
    };
    tokio::join!(publishers, killer);
    api.advance(minutes(10)).await;

    let (accepted, arrived) = (accepted.into_inner(), hook.take_ids());
    assert_eq!(accepted.difference(&arrived.iter().cloned().collect()).count(), 0, "events were lost");
    println!("20 kills: {} accepted, none lost, {} duplicates", accepted.len(), arrived.len() - accepted.len());
}

/// Thirty seconds take in the first time-outs, the rest, and the backlog's return.
pub(crate) async fn hang() {
    for (name, hanging_in) in
        [("alone", None), ("hanging in another account", Some("other")), ("hanging in the same account", Some(ACCOUNT))]
    {
        let dev = Dev::start().await;
        let healthy = dev.api.subscribe_with(Endpoint::answering(200).await, json!({"events": ["bench.*"]})).await;
        let mut _hanging = None;
        if let Some(account) = hanging_in {
            dev.api.put(&format!("/v1/accounts/{account}"), json!({})).await;
            let endpoint = Endpoint::answering(Answer::Hang).await;
            _hanging =
                Some(dev.api.for_account(account).subscribe_with(endpoint, json!({"events": ["order.*"]})).await);
            dev.api.publish_many(account, "e", 2000).await;
        }
        let arrivals = Load::new(Publishing::Paced, 1500).publish(&dev.api).await.arrivals(&[&healthy]).await;
        println!("{name}: p50 {:.1} ms, p99 {:.1} ms", arrivals.p50_ms, arrivals.p99_ms);
    }
}

/// On the moved clock, where a time-out takes no time, so that more attempts meet no rest than would.
pub(crate) async fn backlog() {
    let mut setup = Setup::new(&[]);
    setup.options.egress.usual_timeout = Duration::from_millis(200);
    let world = setup.start().await;
    let (hook, messages) = (world.subscribe(Answer::Hang).await, Arc::new(Mutex::new(HashMap::<String, u32>::new())));
    let counted = messages.clone();
    world.faults.set(move |call| {
        for message in call.body.lines().filter(|_| call.operation == "SendMessageBatch") {
            *counted
                .lock()
                .unwrap()
                .entry(serde_json::from_str::<Value>(message).unwrap()["delivery"].to_string())
                .or_default() += 1;
        }
        None
    });
    world.publish_many(ACCOUNT, "e", 5000).await;
    let recovery = world.advance(hours(1)).await;
    let most = *messages.lock().unwrap().values().max().unwrap();
    println!(
        "5,000 waiting for an hour: {:.1} messages each, and {most} at most",
        world.messages_sent() as f64 / 5000.0
    );

    hook.answer(200);
    world.advance(hours(3)).await;
    let (log, mut latest) = (hook.log_of("delivered").await, Duration::ZERO);
    for row in &log {
        let attempts = world.list(&format!("/v1/deliveries/{}/attempts", text(&row["id"]))).await;
        let failed: Vec<Time> =
            attempts.iter().map(|attempt| time(&attempt["at"])).filter(|at| *at <= recovery).collect();
        let retry_at =
            failed.last().zip(Preset::Full.policy().delay_after(failed.len() as u32, 0)).map(|(at, delay)| *at + delay);
        latest = latest.max(time(&row["deliveredAt"]).since(retry_at.unwrap_or(recovery).max(recovery)));
    }
    assert_eq!(log.len(), 5000);
    println!(
        "all arrived within {:.1} minutes of the recovery, or of their own retry time",
        latest.as_secs_f64() / 60.0
    );
}

pub(crate) async fn rate() {
    let dev = Dev::start().await;
    let hook = dev.api.subscribe_with(Endpoint::answering(200).await, json!({"rateLimit": 10})).await;
    Load::new(Publishing::Batched, 400).publish(&dev.api).await;
    eventually("all arrive", async || hook.count() == 400).await;
    let mut by_second = BTreeMap::<u64, u32>::new();
    for request in hook.take() {
        *by_second.entry(Time::from(request.at).unix_seconds()).or_default() += 1;
    }
    let (took, most) =
        (by_second.keys().max().unwrap() - by_second.keys().min().unwrap() + 1, by_second.values().max().unwrap());
    println!(
        "rateLimit 10: at most {most} arrived in a clock second; 400 took {took} s, or {:.1} a second",
        400.0 / took as f64
    );
}

/// The backlog takes so long that most deliveries are rescued while their first message is still queued.
pub(crate) async fn slow() {
    let (dev, began) = (Dev::start().await, std::time::Instant::now());
    let hook = dev.api.subscribe(Answer::from(200).after(seconds(9))).await;
    let ids = dev.api.publish_many(ACCOUNT, "e", 5000).await;
    for arrived in (100..=5000).step_by(100) {
        eventually("a hundred more arrive", async || hook.count() >= arrived).await;
    }
    let took = began.elapsed().as_secs_f64() / 60.0;
    dev.api.advance(hours(2)).await;
    assert_eq!(hook.take_ids(), ids);
    println!("5,000 deliveries to an endpoint that answers in 9 s: each arrived once, in {took:.0} minutes");
}
