//! The units that a delivery may cost, for the tests and the benchmark alike. They are counts, so they repeat.

use futures::future::join_all;
use rand::distr::{Alphanumeric, SampleString};

use crate::{ACCOUNT, Answer, Value, World, days, error_page, json, minutes};

#[derive(Clone, Copy)]
pub struct Case {
    pub name: &'static str,
    pub most_write_units: f64,
    events: usize,
    in_a_call: usize,
    fan_out: usize,
    policy: &'static str,
    /// With a page of HTML, if it is not the plain 200.
    status: Option<u16>,
}

const BATCHED: Case = Case {
    name: "batched",
    most_write_units: 3.4,
    events: 500,
    in_a_call: 100,
    fan_out: 1,
    policy: "full",
    status: None,
};

pub const CASES: [Case; 7] = [
    BATCHED,
    Case { name: "batched, at fan-out 5", most_write_units: 2.5, events: 100, fan_out: 5, ..BATCHED },
    Case { name: "a busy account's single publishes", most_write_units: 4.4, events: 200, in_a_call: 1, ..BATCHED },
    Case { name: "a lone event", most_write_units: 13.0, events: 1, in_a_call: 1, ..BATCHED },
    Case { name: "batched, answered with 1 KB of HTML", most_write_units: 4.4, status: Some(200), ..BATCHED },
    Case {
        name: "batched, failing eight times with such a page",
        most_write_units: 36.0,
        events: 100,
        status: Some(502),
        ..BATCHED
    },
    Case { name: "batched, under `compact` with a full log", most_write_units: 5.0, policy: "compact", ..BATCHED },
];

/// Its data is 500 bytes of random letters and digits, which compress badly.
pub fn small_event(account: &str) -> Value {
    json!({"account": account, "type": "order.paid", "data": {"text": Alphanumeric.sample_string(&mut rand::rng(), 489)}})
}

impl Case {
    /// For one delivery, with the sweeps that follow.
    pub async fn write_units(self) -> f64 {
        let world = World::with_policy(self.policy).await;
        let hooks = join_all((0..self.fan_out).map(|_| world.subscribe(200))).await;
        if let Some(status) = self.status {
            hooks[0].script(move |request| Answer::body(status, &error_page(request.header("webhook-id"))));
        }
        if let Some(kept) = world.get("/v1/me").await.expect(200)["policy"]["keepFinished"].as_u64() {
            world.publish_many(ACCOUNT, "early", kept as usize).await;
            world.advance(minutes(10)).await;
            hooks[0].take();
        }

        let before = world.usage("writeUnits").await;
        for _ in 0..self.events / self.in_a_call {
            let events: Vec<Value> = (0..self.in_a_call).map(|_| small_event(ACCOUNT)).collect();
            match &events[..] {
                [event] => world.post("/v1/events", event.clone()).await.expect(202),
                _ => world.post("/v1/events/batch", json!({"events": events})).await.expect(202),
            };
        }
        world.advance(days(2)).await;
        let units = world.usage("writeUnits").await - before;

        let attempts = if self.status == Some(502) { 8 } else { 1 };
        assert!(hooks.iter().all(|hook| hook.count() == self.events * attempts));
        let kept = hooks[0].attempts().await.into_iter().map(|one| one["responseBody"].as_str().unwrap().len());
        assert_eq!(Vec::from_iter(kept), vec![if self.status.is_some() { 1024 } else { 0 }; attempts]);
        units / (self.events * self.fan_out) as f64
    }
}

/// For one delivery of 1,000 that one publisher publishes singly, each in a sender's batch of its own,
/// beside 24 subscriptions that do not match. The sweeps that follow are counted.
pub async fn read_units_beside_others() -> f64 {
    let world = World::new().await;
    let hook = world.subscribe(200).await;
    for number in 0..24 {
        let other = json!({"url": hook.url(), "events": [format!("other.{number}")], "description": "d".repeat(200)});
        world.post("/v1/webhooks", other).await.expect(201);
    }
    world.publish("order.paid").await;
    world.pause_sender(true);
    let before = world.usage("readUnits").await;
    for _ in 0..1000 {
        world.post("/v1/events", small_event(ACCOUNT)).await.expect(202);
        world.local.sender.handle(crate::sqs_event(&world.purge_queues())).await;
    }
    world.advance(minutes(5)).await;
    assert_eq!(hook.count(), 1001);
    (world.usage("readUnits").await - before) / 1000.0
}
