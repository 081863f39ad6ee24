//! Without a fault, nothing is sent twice: an attempt that was made is recorded, and no other runs beside it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use surehook_local::tap::{Call, Fault};
use surehook_store::clock::Deadline;
use surehook_tests::*;

#[tokio::test]
async fn a_rescue_and_the_message_that_was_only_slow_make_one_attempt() {
    let world = World::new().await;
    let hook = world.subscribe(Answer::from(200).after(std::time::Duration::from_millis(200))).await;
    world.pause_sender(true);
    let ids = world.publish_many(ACCOUNT, "e", 30).await;
    world.advance(minutes(80)).await;
    assert!(world.messages_sent() >= 2 * 30);
    world.pause_sender(false);
    world.advance(hours(1)).await;
    assert_eq!(hook.take_ids(), ids);
}

#[tokio::test]
async fn a_rescue_waits_for_an_attempt_that_is_under_way() {
    let (world, gate) = (World::new().await, Gate::default());
    let hook = world.subscribe(gate.holding(200)).await;
    world.publish_many(ACCOUNT, "e", 1).await;
    eventually("it is under way", async || hook.count() == 1).await;
    assert_eq!(world.another_sweeper(75 * 60).sweep(Deadline::after(minutes(1))).await.rescued, 1);
    // Time for a message that came at once to show.
    tokio::time::sleep(std::time::Duration::from_millis(300)).await;
    gate.open();
    world.advance(hours(1)).await;
    assert_eq!((hook.count(), text(&hook.newest().await["status"])), (1, "delivered"));
}

#[tokio::test]
async fn a_sender_that_dies_after_claiming_a_rescued_row_loses_nothing() {
    let world = World::new().await;
    let hook = world.subscribe(200).await;
    world.pause_sender(true);
    let ids = world.publish_many(ACCOUNT, "e", 1).await;
    while world.messages_sent() == 1 {
        world.advance(minutes(1)).await;
    }
    world.faults.kill("sender", 0, Fault::After);
    world.pause_sender(false);
    world.settle().await;
    world.faults.clear();
    assert_eq!(hook.count(), 0);
    world.advance(minutes(4)).await;
    assert_eq!(hook.take_ids(), ids);
}

#[tokio::test]
async fn an_attempt_is_recorded_although_its_subscription_cannot_be_written() {
    let world = World::with_policy("compact").await;
    let hook = world.subscribe(500).await;
    world.publish("order.paid").await;
    hook.answer(200);
    world.faults.set(|call| {
        (call.function == "sender" && call.operation == "PutItem" && call.body.contains("sub#"))
            .then_some(Fault::Before)
    });
    world.advance(hours(1)).await;
    assert_eq!((hook.count(), text(&hook.newest().await["status"])), (2, "delivered"));
    assert_eq!(world.local.sender.cx.metrics.take("a", world.now()).unwrap()["Faults"], 1);
}

#[tokio::test]
async fn an_attempt_is_recorded_although_a_trim_closed_its_row_meanwhile() {
    for (keep, status, shown) in [(9, 200, Some("delivered")), (9, 500, Some("failed")), (0, 200, None)] {
        let (world, gate) = (World::with_policy(json!({"maxWaiting": 1, "keepFinished": keep})).await, Gate::default());
        let hook = world.subscribe(gate.holding(status)).await;
        world.publish_many(ACCOUNT, "e", 2).await;
        eventually("both are under way", async || hook.count() == 2).await;
        assert_eq!(world.local.sweeper.sweep(Deadline::after(minutes(1))).await.closed, 1);
        gate.open();
        world.settle().await;

        let row = world.list("/v1/events/e-00000/deliveries").await.pop();
        assert_eq!(
            row.as_ref().map(|row| (text(&row["status"]), &row["responseStatus"])),
            shown.zip(Some(&json!(status)))
        );
        if status == 200 {
            assert!(hook.replay(json!({})).await.is_empty());
        }
    }
}

#[tokio::test]
async fn a_delivery_that_arrives_while_a_trim_removes_its_closed_row_is_not_replayed() {
    let world = World::with_policy(json!({"maxWaiting": 1, "keepFinished": 0})).await;
    let (answer, pointer) = (Gate::default(), Gate::default());
    let hook = world.subscribe(answer.holding(200)).await;
    world.publish_many(ACCOUNT, "e", 2).await;
    eventually("both are under way", async || hook.count() == 2).await;

    let is_trimming = Arc::new(AtomicBool::new(false));
    let seen = is_trimming.clone();
    world.faults.hold(&pointer, move |call| {
        let is_pointer = call.function == "sweeper" && call.operation == "PutItem" && call.body.contains("row#");
        seen.fetch_or(is_pointer, Ordering::Relaxed);
        is_pointer
    });
    let arriving = async {
        eventually("the trim has read the closed row", async || is_trimming.load(Ordering::Relaxed)).await;
        answer.open();
        eventually("both are recorded", async || hook.log_of("delivered").await.len() == 2).await;
        pointer.open();
    };
    tokio::join!(world.local.sweeper.sweep(Deadline::after(minutes(1))), arriving);
    world.advance(minutes(5)).await;
    assert!(hook.log().await.is_empty() && hook.replay(json!({})).await.is_empty());
}

#[tokio::test]
async fn a_slow_publish_and_the_repeat_that_moves_its_event_send_one_message() {
    for size in [1, 3] {
        let (world, gate) = (World::new().await, Gate::default());
        world.subscribe(200).await;
        world.pause_sender(true);
        let event = |n| json!({"account": ACCOUNT, "type": "a", "id": format!("e{n}"), "data": 1});
        let batch = json!({"events": Vec::from_iter((0..size).map(event))});
        let publish = async || world.post("/v1/events/batch", batch.clone()).await.expect(202);

        // A batch loses its block to a first repeat, which is then as slow with an entry for each event.
        let slow_writes = if size == 1 { 1 } else { 1 + size };
        let writes = Arc::new(AtomicU64::new(0));
        let counted = writes.clone();
        world.faults.hold(&gate, move |call| {
            let is_listing = call.body.contains("\"F#") && call.body.contains("\"bytes\"");
            is_listing && counted.fetch_add(1, Ordering::Relaxed) < slow_writes
        });
        let until_held = async |count| eventually("it is held", async || writes.load(Ordering::Relaxed) >= count).await;
        let first_repeat = async {
            until_held(1).await;
            if size > 1 {
                publish().await;
            }
        };
        let late_repeat = async {
            until_held(slow_writes).await;
            world.advance(seconds(10)).await;
            publish().await;
            gate.open();
        };
        tokio::join!(publish(), first_repeat, late_repeat);

        assert_eq!(world.messages_sent(), size);
        world.advance(minutes(1)).await;
        assert_eq!(world.list("/v1/events").await.len() as u64, size);
    }
}

#[tokio::test]
async fn a_repeat_that_dies_while_moving_an_event_leaves_the_first_calls_feed_entry_in_force() {
    let (world, gate) = (World::new().await, Gate::default());
    let publish =
        async || world.post("/v1/events", json!({"account": ACCOUNT, "type": "a", "id": "e", "data": 1})).await;
    let lists_it = |call: Call<'_>| call.body.contains("\"F#") && call.body.contains("\"bytes\"");
    let is_held = world.faults.hold_first(&gate, Some(Fault::Before), lists_it);
    let repeat = async {
        is_held.opened().await;
        world.advance(seconds(10)).await;
        assert!(publish().await.status >= 500);
        gate.open();
    };
    tokio::join!(publish(), repeat).0.expect(202);
    world.faults.clear();
    world.advance(minutes(1)).await;

    // The publish is complete, so another repeat adds no entry.
    publish().await.expect(202);
    world.advance(minutes(1)).await;
    assert_eq!(each(&world.list("/v1/events").await, "id"), ["e"]);
}

#[tokio::test]
async fn a_slow_repeat_does_not_bring_back_a_row_that_was_trimmed_meanwhile() {
    let (world, gate) = (World::with_policy(json!({"maxWaiting": 1, "keepFinished": 0})).await, Gate::default());
    let hook = world.subscribe(200).await;
    world.pause_sender(true);
    let publish =
        async |id| world.post("/v1/events", json!({"account": ACCOUNT, "type": "a", "id": id, "data": 1})).await;
    let writes_a_row = |call: Call<'_>| call.function == "api" && call.body.contains("\"wake\"");
    world.faults.set(move |call| writes_a_row(call).then_some(Fault::Before));
    assert!(publish("old").await.status >= 500);

    let is_held = world.faults.hold_first(&gate, None, writes_a_row);
    let overtake = async {
        is_held.opened().await;
        publish("old").await.expect(202);
        world.advance(seconds(1)).await;
        publish("new").await.expect(202);
        world.advance(minutes(2)).await;
        assert_eq!(each(&hook.log().await, "eventId"), ["new"]);
        gate.open();
    };
    tokio::join!(publish("old"), overtake).0.expect(202);
    assert_eq!(each(&hook.log().await, "eventId"), ["new"]);
}

#[tokio::test]
async fn a_slice_that_outlasts_its_replay_and_the_next_replay_send_an_event_once() {
    for held_write in ["row#", "\"wake\""] {
        let (world, gate) = (World::new().await, Gate::default());
        let (hook, ids) = world.subscribe_after_missing(1).await;
        let is_held = world.faults.hold_first(&gate, None, move |call| {
            call.function == "sweeper" && call.operation == "PutItem" && call.body.contains(held_write)
        });
        let first = hook.start_replay(json!({})).await;
        let sweep = || world.local.sweeper.sweep(Deadline::after(minutes(1)));
        let overtake = async {
            is_held.opened().await;
            let id = first.rsplit('/').next().unwrap();
            world.post(&format!("/v1/jobs/{id}/cancel"), json!({})).await.expect(200);
            let second = hook.start_replay(json!({})).await;
            sweep().await;
            gate.open();
            second
        };
        let (_, second) = tokio::join!(sweep(), overtake);
        world.advance(minutes(5)).await;
        assert_eq!(hook.take_ids(), ids, "{held_write}");
        assert_eq!(world.get(&second).await.expect(200)["status"], "done");
    }
}

#[tokio::test]
async fn expunging_an_answer_just_before_its_retry_does_not_double_that() {
    let world = World::new().await;
    let app = world.new_app("shop").await;
    let endpoint = app.endpoint(Answer::body(500, "Erika"), json!({})).await;
    let message = app.message(json!({})).await;
    world.advance(seconds(3)).await;
    let attempt = ids_of(&app.walk(&format!("/attempt/msg/{message}")).await).remove(0);
    let content = format!("/msg/{message}/attempt/{attempt}/content");

    // A sender whose clock is ahead has begun the retry.
    let (gate, sender) = (Gate::default(), world.another_sender(2));
    let held = gate.clone();
    endpoint.script(move |_| held.holding(200));
    let expunging = async {
        eventually("the retry is under way", async || endpoint.count() == 2).await;
        app.delete(&content).await.fails(409, "under way");
        gate.open();
    };
    tokio::join!(sender.handle(sqs_event(&world.purge_queues())), expunging);
    world.advance(hours(1)).await;
    app.delete(&content).await.expect(204);
    assert!(endpoint.count() == 2 && !world.table_holds("Erika"));
}
