//! A table that throttles. The SDK has the retry settings that it has on AWS, and waits in real time.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use futures::future::join_all;
use surehook_core::timing::CALL_TIMEOUT;
use surehook_local::tap::{Call, Fault};
use surehook_tests::*;

fn is_write(call: Call<'_>) -> bool {
    !call.operation.contains("Get") && !["Query", "SendMessageBatch"].contains(&call.operation)
}

/// Throttles one in `one_in` of the writes that `picks` picks, each with all of its retries for `length`.
/// It returns how many it has throttled.
fn throttle(world: &World, one_in: u64, length: Duration, picks: fn(Call<'_>) -> bool) -> Arc<AtomicUsize> {
    let (mut first_tries, dice, count) = (HashMap::new(), RandomState::new(), Arc::new(AtomicUsize::new(0)));
    let counted = count.clone();
    world.faults.set(move |call| {
        let write = dice.hash_one(call.body);
        if !is_write(call) || !picks(call) || write % one_in != 0 {
            return None;
        }
        let since = *first_tries.entry(write).or_insert_with(Instant::now);
        counted.store(first_tries.len(), Ordering::Relaxed);
        (since.elapsed() < length).then_some(Fault::Throttled)
    });
    count
}

async fn as_on_aws(call_timeout: Duration) -> World {
    let mut setup = Setup::new(&[]).receiving(&json!({"github": {"scheme": "standard", "secrets": [SECRET]}}));
    setup.options.call_timeout = call_timeout;
    setup.start().await
}

#[tokio::test]
async fn with_a_fifth_of_all_writes_throttled_for_two_seconds_nothing_is_sent_twice_or_refused() {
    let world = as_on_aws(CALL_TIMEOUT).await;
    let hooks = [world.subscribe(200).await, world.subscribe(200).await];
    let throttled = throttle(&world, 5, seconds(2), |_| true);

    let ids = Vec::from_iter((0..100).map(|n| format!("e{n:03}")));
    let publishing = ids.iter().map(async |id| {
        world.post("/v1/events", json!({"account": ACCOUNT, "type": "a", "id": id, "data": 1})).await.expect(202);
    });
    let receiving = ids.iter().map(async |id| world.deliver("github", SECRET, id, "{}").await.expect(200));
    tokio::join!(join_all(publishing), join_all(receiving));
    world.settle().await;
    world.faults.clear();
    world.advance(hours(1)).await;

    assert_eq!([hooks[0].take_ids(), hooks[1].take_ids(), world.work_ids().await], [&ids[..]; 3]);
    assert!(throttled.load(Ordering::Relaxed) > 50);
}

#[tokio::test]
async fn an_attempt_is_recorded_although_that_is_throttled_for_longer_than_any_other_call_is_tried() {
    let world = as_on_aws(seconds(3)).await;
    let hook = world.subscribe(200).await;
    throttle(&world, 1, seconds(4), |call| call.function == "sender");
    let ids = world.publish_many(ACCOUNT, "e", 3).await;
    world.advance(hours(1)).await;
    assert_eq!(hook.take_ids(), ids);

    throttle(&world, 1, minutes(1), |call| call.function == "api");
    world.post("/v1/events", json!({"account": ACCOUNT, "type": "a", "data": 1})).await.expect(503);
}

#[tokio::test]
async fn a_webhook_is_received_although_that_is_throttled_for_longer_than_any_other_call_is_tried() {
    let world = as_on_aws(seconds(3)).await;
    let throttled = throttle(&world, 1, seconds(4), |call| call.function == "receiver");
    world.deliver("github", SECRET, "a", "{}").await.expect(200);
    assert_eq!(world.work_ids().await, ["a"]);
    assert!(throttled.load(Ordering::Relaxed) > 0);
}
