//! What AWS would bill, where that is a count.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use futures::future::join_all;
use secrecy::SecretString;
use surehook_store::secret_source::{KeyList, SecretSource};
use surehook_tests::*;

#[tokio::test]
async fn a_small_event_costs_four_write_units_and_each_further_subscription_two() {
    for (fan_out, units) in [(1, 4.0), (5, 12.0)] {
        let world = World::new().await;
        let hooks = join_all((0..fan_out).map(|_| world.subscribe(200))).await;
        world.publish("books.the.hour").await;
        let before = world.usage("writeUnits").await;
        let data: String = (0..498).map(|_| rand::random_range('#'..='[')).collect();
        world.publish_data("order.paid", data.into()).await;
        assert!(hooks.iter().all(|hook| hook.count() == 2));
        assert_eq!(world.usage("writeUnits").await - before, units);
    }
}

#[tokio::test]
async fn ten_kilobytes_of_json_cost_at_most_nine_write_units() {
    let world = World::new().await;
    let (hook, before) = (world.subscribe(200).await, world.usage("writeUnits").await);
    let line = |n: u64| {
        let id = format!("li_{:024x}", rand::random::<u128>() >> 32);
        let (url, amount) = (format!("https://shop.example/lines/{id}"), rand::random_range(100..90_000));
        json!({"id": id, "url": url, "amount": amount, "currency": "eur", "quantity": n % 7, "description": format!("Part {n}, boxed")})
    };
    world.publish_data("invoice.paid", json!({"lines": (0..58).map(line).collect::<Vec<_>>()})).await;
    assert!(hook.take()[0].body.len() > 10_000);
    assert!(world.usage("writeUnits").await - before <= 9.0);
}

#[tokio::test]
async fn a_delivery_that_fails_eight_times_makes_three_queue_requests_for_each() {
    let world = World::new().await;
    let hook = world.subscribe(500).await;
    world.publish("order.paid").await;
    world.advance(days(2)).await;
    assert_eq!((hook.count(), text(&hook.newest().await["status"])), (8, "failed"));
    assert_eq!(world.usage("queueRequests").await, 24.0);
}

#[tokio::test]
async fn a_batch_shares_its_reads_requests_and_invocations() {
    let world = World::new().await;
    let (_hook, before) = (world.subscribe(200).await, world.get("/dev/usage").await.json);
    world.pause_sender(true);
    world.publish_many(ACCOUNT, "e", 100).await;
    world.pause_sender(false);
    world.settle().await;
    let after = world.get("/dev/usage").await.json;
    let used = ["writeUnits", "readUnits", "queueRequests", "invocations"]
        .map(|name| after[name].as_f64().unwrap() - before[name].as_f64().unwrap());
    // Four blocks of the feed, the hour, which is read first, and the minute's traffic. The sender reads the holds and the running recalls once.
    // The closing sweep is one invocation, and reads 37 shards.
    assert_eq!(used, [300.0 + 4.0 + 2.0 + 1.0, 3.0 + 10.0 * (10.0 + 10.0 + 2.0) + 2.0 + 18.5, 30.0, 12.0]);
}

#[tokio::test]
async fn each_way_of_publishing_stays_within_its_write_units() {
    for case in costs::CASES {
        let units = case.write_units().await;
        assert!(units <= case.most_write_units, "{}: {units}", case.name);
    }
}

#[tokio::test]
async fn subscriptions_that_do_not_match_cost_a_warm_publisher_no_reads() {
    let units = costs::read_units_beside_others().await;
    assert!(units <= 5.5, "{units}");
}

#[tokio::test]
async fn no_partition_is_full_at_2_000_a_second_to_one_subscription_or_with_25_such_accounts() {
    let partitions::Loads { at_first, once_sharded } = partitions::loads(1).await;
    assert!(at_first[&("a shard of a log", false)].writes > 2.0 * partitions::WRITE_UNITS);
    assert!(once_sharded[&("a shard of a log", false)].writes >= 500.0);
    for ((kind, is_shared), peak) in once_sharded {
        let accounts = if is_shared { 25.0 } else { 1.0 };
        assert!(accounts * peak.writes <= partitions::WRITE_UNITS, "{kind}: {peak:?}");
        assert!(accounts * peak.reads <= partitions::READ_UNITS, "{kind}: {peak:?}");
    }
}

/// A secret that notes how fresh each reader wants it. Secrets Manager bills a read whenever the cached text is older.
struct Watched {
    secret: KeyList,
    ages: Arc<Mutex<Vec<Duration>>>,
}

#[async_trait]
impl SecretSource for Watched {
    async fn text(&self, max_age: Duration) -> surehook_store::error::Result<SecretString> {
        self.ages.lock().unwrap().push(max_age);
        self.secret.0.text(max_age).await
    }
}

#[tokio::test]
async fn publishing_as_an_sdk_of_svix_does_reads_no_secret_more_often_than_every_five_minutes() {
    let (world, ages) = (World::new().await, Arc::new(Mutex::new(Vec::new())));
    let api = world.another_api_reading(|secret| KeyList(Arc::new(Watched { secret, ages: ages.clone() })));
    for (number, key) in [ADMIN_KEY, &world.local.publish_key].into_iter().enumerate() {
        let sdk = api.with_key(key).with("idempotency-key", &format!("key-{number}"));
        for _repeat in 0..2 {
            sdk.post("/api/v1/app/acme/msg", json!({"eventType": "order.paid", "payload": {}})).await.expect(202);
        }
    }
    assert_eq!(ages.lock().unwrap().iter().min(), Some(&minutes(5)));
}
