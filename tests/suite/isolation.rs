//! `rateLimit`, the bound on connections, and what a hanging endpoint's backlog costs.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::future::join_all;
use surehook_tests::*;

async fn limited(world: &World, limit: u32) -> Hook {
    world.subscribe_with(Endpoint::answering(200).await, json!({"rateLimit": limit})).await
}

/// How many deliveries were made in each second that had any.
async fn by_second(hook: &Hook) -> Vec<usize> {
    let mut counts = BTreeMap::new();
    for row in hook.log_of("delivered").await {
        assert_eq!(row["attempts"], 1);
        *counts.entry(time(&row["deliveredAt"]).unix_seconds()).or_default() += 1;
    }
    counts.into_values().collect()
}

#[tokio::test]
async fn four_senders_keep_to_one_rate_limit_and_drain_the_backlog_at_it() {
    let world = World::new().await;
    let hook = limited(&world, 10).await;
    world.pause_sender(true);
    world.publish_many(ACCOUNT, "e", 195).await;
    let (messages, senders) = (world.purge_queues(), [0; 4].map(|skew| world.another_sender(skew)));
    join_all(messages.chunks(7).zip(senders.iter().cycle()).map(|(batch, sender)| sender.handle(sqs_event(batch))))
        .await;
    world.pause_sender(false);
    world.advance(seconds(19)).await;

    assert_eq!(by_second(&hook).await, [vec![10; 19], vec![5]].concat());
    assert_eq!(world.messages_sent(), 195 + 185, "each is put off once");
}

#[tokio::test]
async fn a_sender_whose_clock_is_behind_opens_no_second_again() {
    let world = World::new().await;
    let hook = limited(&world, 2).await;
    world.pause_sender(true);
    world.publish_many(ACCOUNT, "e", 4).await;
    let messages = world.purge_queues();
    world.advance(seconds(5)).await;
    for (batch, skew) in messages.chunks(2).zip([0, -1]) {
        world.another_sender(skew).handle(sqs_event(batch)).await;
    }
    assert_eq!(hook.count(), 2);
}

#[tokio::test]
async fn slots_of_closed_deliveries_do_not_hold_up_later_ones() {
    let world = World::with_policy(json!({"maxWaiting": 10})).await;
    let hook = limited(&world, 1).await;
    world.publish_many(ACCOUNT, "flood", 100).await;
    world.advance(seconds(25)).await;
    world.publish_many(ACCOUNT, "after", 5).await;
    world.advance(seconds(5)).await;
    assert!(hook.log_of("pending").await.is_empty());
    assert_eq!(hook.take_ids().iter().filter(|id| id.starts_with("after")).count(), 5);
}

#[tokio::test]
async fn one_invocation_opens_ten_connections_to_an_endpoint_however_large_its_batch() {
    let world = World::new().await;
    let hook = world.subscribe(200).await;
    world.pause_sender(true);
    let ids = world.publish_many(ACCOUNT, "e", 25).await;
    world.local.sender.handle(sqs_event(&world.purge_queues())).await;
    assert_eq!(hook.count(), 10);
    world.pause_sender(false);
    world.settle().await;
    assert_eq!(hook.take_ids(), ids);
}

#[tokio::test]
async fn first_attempts_go_out_while_retries_and_replays_are_stuck() {
    let world = World::new().await;
    let hook = world.subscribe(500).await;
    let old = world.publish_many(ACCOUNT, "old", 3).await;
    world.settle().await;
    world.local.queues[1].pause(true);
    hook.start_replay(json!({"eventIds": old})).await;
    world.advance(minutes(10)).await;
    hook.take();

    let new = world.publish("order.paid").await;
    assert_eq!(hook.take_ids(), [new]);
}

#[tokio::test]
async fn a_hanging_endpoints_backlog_stays_quiet() {
    let mut setup = Setup::new(&[]);
    setup.options.egress.usual_timeout = Duration::from_millis(40);
    let world = setup.start().await;
    let hook = world.subscribe(Answer::Hang).await;
    world.publish_many(ACCOUNT, "e", 100).await;
    world.advance(hours(1)).await;

    assert!(world.messages_sent() <= 15 * 100, "{}", world.messages_sent());
    let log = hook.log_of("pending").await;
    assert!(log.len() == 100 && log.iter().all(|row| row["attempts"].as_u64() <= Some(4)));
}
