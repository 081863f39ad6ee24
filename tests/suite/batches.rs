//! Writes that share a call end as they would have alone, whatever becomes of the call.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use async_trait::async_trait;
use futures::future::join_all;
use surehook_local::tap::{Call, Fault, Interference};
use surehook_tests::*;

const BATCH: &str = "BatchExecuteStatement";

/// Lets `goes` statements of each batch through, or else has the whole batch meet `fault`.
#[derive(Debug)]
struct Spoiler {
    goes: Option<usize>,
    fault: Option<Fault>,
    batches: AtomicUsize,
    puts: AtomicUsize,
}

#[async_trait]
impl Interference for Spoiler {
    async fn before(&self, call: Call<'_>) -> Option<Fault> {
        self.batches.fetch_add((call.operation == BATCH).into(), Ordering::Relaxed);
        self.puts.fetch_add((call.operation == "PutItem").into(), Ordering::Relaxed);
        self.fault.filter(|_| call.operation == BATCH)
    }

    fn partial_batch_size(&self, call: Call<'_>) -> Option<usize> {
        self.goes.filter(|_| call.operation == BATCH)
    }
}

async fn spoiled(goes: Option<usize>, fault: Option<Fault>) -> (World, Arc<Spoiler>) {
    let spoiler = Arc::new(Spoiler { goes, fault, batches: 0.into(), puts: 0.into() });
    let mut setup = Setup::new(&[]);
    setup.options.interference = Some(spoiler.clone());
    (setup.start().await, spoiler)
}

#[tokio::test]
async fn fifty_events_for_five_subscriptions_are_stored_in_fifteen_calls() {
    let (world, spoiler) = spoiled(None, None).await;
    let _hooks = join_all((0..5).map(|_| world.subscribe(200))).await;
    world.pause_sender(true);
    spoiler.puts.store(0, Ordering::Relaxed);
    world.publish_many(ACCOUNT, "e", 50).await;
    assert_eq!([&spoiler.batches, &spoiler.puts].map(|calls| calls.load(Ordering::Relaxed)), [2 + 10, 2 + 1]);
}

#[tokio::test]
async fn a_repeat_reads_each_event_once_and_none_of_the_rows_that_a_dead_call_left() {
    let world = World::new().await;
    let hooks = join_all((0..5).map(|_| world.subscribe(200))).await;
    world.pause_sender(true);
    world.faults.set(|call| call.body.contains("F#").then_some(Fault::Before));
    let events: Vec<_> =
        (0..4).map(|n| json!({"account": ACCOUNT, "type": "a", "id": format!("e{n}"), "data": n})).collect();
    world.post("/v1/events/batch", json!({"events": events})).await;
    assert_eq!((hooks[0].log().await.len(), world.messages_sent()), (4, 0));

    let reads = Arc::new(std::sync::Mutex::new(Vec::new()));
    let noted = reads.clone();
    world.faults.set(move |call| {
        noted.lock().unwrap().extend((call.operation == "GetItem").then(|| call.body.to_owned()));
        None
    });
    world.post("/v1/events/batch", json!({"events": events})).await.expect(202);
    let reads_of = |kind: &str| reads.lock().unwrap().iter().filter(|body| body.contains(kind)).count();
    assert_eq!((reads_of("E#"), reads_of("L#"), world.messages_sent()), (4, 0, 4 * 2));
}

#[tokio::test]
async fn a_batch_that_fails_in_any_way_loses_and_doubles_nothing() {
    let faults = [Fault::Before, Fault::After, Fault::Twice].map(|fault| (None, Some(fault)));
    for (goes, fault) in faults.into_iter().chain([(Some(0), None), (Some(3), None)]) {
        let (world, spoiler) = spoiled(goes, fault).await;
        let (healthy, failing) = (world.subscribe(200).await, world.subscribe(500).await);
        let events: Vec<_> = (0..12).map(|n| json!({"account": ACCOUNT, "type": "a", "data": n})).collect();
        let accepted = world.post("/v1/events/batch", json!({"events": events})).await.expect(202);
        assert!(accepted["data"].as_array().unwrap().iter().all(|one| one["duplicate"] == false), "{spoiler:?}");
        // Short of the first rescue, so each attempt came of the message that its write sent. First attempts share one.
        world.advance(seconds(70)).await;
        assert_eq!((healthy.count(), failing.count(), world.messages_sent()), (12, 24, 36), "{spoiler:?}");
        assert_eq!(healthy.log_of("delivered").await.len(), 12, "{spoiler:?}");
        assert!(failing.log().await.iter().all(|row| row["attempts"] == 2), "{spoiler:?}");
    }
}

#[tokio::test]
async fn an_id_that_stands_three_times_in_a_batch_is_sent_once() {
    let world = World::new().await;
    let hooks = [world.subscribe(200).await, world.subscribe(200).await];
    let event = json!({"account": ACCOUNT, "type": "a", "id": "same", "data": 1});
    let answer = world.post("/v1/events/batch", json!({"events": [event, event, event]})).await.expect(202);
    assert!(answer["data"].as_array().unwrap().iter().map(|one| &one["duplicate"]).eq(&[false, true, true]));
    world.advance(minutes(5)).await;
    assert_eq!(hooks.map(|hook| hook.count()), [1, 1]);
}
