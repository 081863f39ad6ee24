//! Messages that are lost, doubled, early or garbage, and faults of our own.

use surehook_local::tap::{Call, Fault};
use surehook_tests::*;

/// Hands the sender one batch, and returns the positions of the messages that it reports as failed.
async fn invoke(world: &World, bodies: &[String]) -> Vec<String> {
    failed_ids(world.local.sender.handle(sqs_event(bodies)).await)
}

#[tokio::test]
async fn with_the_queue_emptied_every_event_still_arrives() {
    let world = World::new().await;
    let hook = world.subscribe(500).await;
    let retrying = world.publish_many(ACCOUNT, "a", 30).await;
    world.settle().await;
    world.pause_sender(true);
    let unsent = world.publish_many(ACCOUNT, "b", 30).await;
    assert_eq!(world.purge_queues().len(), 60);
    world.pause_sender(false);
    hook.answer(200);
    hook.take();

    world.advance(seconds(119)).await;
    assert_eq!(hook.count(), 0);
    world.advance(minutes(3)).await;
    assert_eq!(hook.take_ids(), retrying);
    world.advance(minutes(75)).await;
    assert_eq!(hook.take_ids(), unsent);
}

#[tokio::test]
async fn a_publish_is_accepted_while_the_queue_is_down() {
    let world = World::new().await;
    let hook = world.subscribe(200).await;
    world.faults.set(|call| (call.operation == "SendMessageBatch").then_some(Fault::Before));
    let id = world.publish("order.paid").await;
    world.advance(minutes(10)).await;
    world.faults.clear();
    world.advance(minutes(10)).await;
    assert_eq!(hook.take_ids(), [id]);
}

#[tokio::test]
async fn a_restart_loses_no_waiting_delivery() {
    let world = World::new().await;
    let hook = world.subscribe(200).await;
    world.pause_sender(true);
    let ids = world.publish_many(ACCOUNT, "e", 25).await;
    let world = world.restart().await;
    world.settle().await;
    assert_eq!(hook.take_ids(), ids);
}

#[tokio::test]
async fn garbage_and_messages_for_rows_that_are_gone_are_dropped() {
    let world = World::new().await;
    let (gone, kept) = (world.subscribe(200).await, world.subscribe(200).await);
    world.pause_sender(true);
    world.publish("order.paid").await;
    world.delete(&gone.path).await.expect(204);
    world.settle().await;

    let garbage = ["", "not json", "{}", r#"{"v":1,"delivery":7}"#].map(String::from);
    assert!(invoke(&world, &[&garbage[..], &world.purge_queues()].concat()).await.is_empty());
    assert_eq!((gone.count(), kept.count()), (0, 1));
}

#[tokio::test]
async fn a_doubled_stale_or_early_message_neither_sends_early_nor_forks() {
    let world = World::with_policy("compact").await;
    let hook = world.subscribe(500).await;
    world.pause_sender(true);
    world.publish("order.paid").await;
    let first = world.purge_queues();
    invoke(&world, &[first.clone(), first.clone()].concat()).await;
    invoke(&world, &first).await;
    assert_eq!(hook.count(), 1);

    let retry = world.purge_queues();
    assert_eq!(retry.len(), 1);
    tokio::join!(invoke(&world, &retry), invoke(&world, &retry));
    assert_eq!(hook.count(), 1);

    world.pause_sender(false);
    world.advance(seconds(59)).await;
    assert_eq!(hook.count(), 1);
    world.advance(days(1)).await;
    assert_eq!(hook.count(), 6);
}

#[tokio::test]
async fn of_two_racing_attempts_one_is_recorded_and_one_retry_follows() {
    let world = World::with_policy("compact").await;
    let hook = world.subscribe(500).await;
    world.pause_sender(true);
    world.publish("order.paid").await;
    let message = world.purge_queues();
    tokio::join!(invoke(&world, &message), invoke(&world, &message));
    assert_eq!((world.purge_queues().len(), &hook.newest().await["attempts"]), (1, &json!(1)));
}

#[tokio::test]
async fn a_fault_of_ours_fails_that_message_alone() {
    let world = World::new().await;
    let hook = world.subscribe(200).await;
    world.pause_sender(true);
    world.publish_many(ACCOUNT, "e", 3).await;
    let mut messages = world.purge_queues();
    messages.sort();
    let is_write = |call: Call<'_>| ["BatchExecuteStatement", "PutItem"].contains(&call.operation);
    let row = text(&hook.log().await[1]["id"])[4..32].to_owned();
    world.faults.set(move |call| (is_write(call) && call.body.contains(&row)).then_some(Fault::Before));
    assert_eq!(invoke(&world, &messages).await, ["1"]);
    assert_eq!(each(&hook.log().await, "status"), ["delivered", "pending", "delivered"]);
}

#[tokio::test]
async fn a_healthy_endpoint_is_recorded_while_nine_in_its_batch_hang() {
    let world = World::new().await;
    let mut hanging = Vec::new();
    for _ in 0..9 {
        hanging.push(world.subscribe(Answer::Hang).await);
    }
    let healthy = world.subscribe(200).await;
    world.pause_sender(true);
    world.publish("order.paid").await;
    let batch = world.purge_queues();
    assert_eq!(batch.len(), 4, "up to three rows share a message");

    let recorded = eventually("the healthy one is recorded", async || {
        hanging.iter().all(|hook| hook.count() == 1) && healthy.newest().await["status"] == "delivered"
    });
    tokio::select! {
        _ = invoke(&world, &batch) => panic!("the batch ended first"),
        () = recorded => assert_eq!(hanging[0].newest().await["attempts"], 0),
    }
}

#[tokio::test]
async fn writes_that_the_sdk_repeats_change_nothing() {
    let world = World::with_policy("compact").await;
    let hook = world.subscribe(500).await;
    world.faults.set(|call| (call.operation != "SendMessageBatch").then_some(Fault::Twice));
    let accepted = world.post("/v1/events", json!({"account": ACCOUNT, "type": "a", "data": 1})).await.expect(202);
    assert_eq!(accepted["duplicate"], false);
    world.advance(minutes(36)).await;
    assert_eq!((hook.count(), world.messages_sent()), (4, 4));
}

#[tokio::test]
async fn a_sender_that_is_down_for_three_hours_comes_back_to_six_messages_a_delivery() {
    let world = World::new().await;
    let hook = world.subscribe(200).await;
    world.pause_sender(true);
    world.publish_many(ACCOUNT, "e", 20).await;
    world.advance(hours(3)).await;
    // The first message, a rescue by the hour's count, and four more after 4, 8, 16 and 32 minutes.
    assert_eq!(world.messages_sent(), 6 * 20);
    world.pause_sender(false);
    world.settle().await;
    assert_eq!(hook.log_of("delivered").await.len(), 20);
}
