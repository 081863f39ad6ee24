//! A publisher remembers an account's subscriptions, and still sees each change at its next publish.

use surehook_local::tap::Fault;
use surehook_service::publish;
use surehook_tests::*;

async fn deliveries_of_next(world: &World, kind: &str) -> usize {
    let id = world.publish(kind).await;
    world.list(&format!("/v1/events/{id}/deliveries")).await.len()
}

async fn warm(is_sharded: bool) -> (World, Hook) {
    let world = World::new().await;
    let hook = world.hook_with(json!({"events": ["a"]})).await;
    if is_sharded {
        world.shard(ACCOUNT).await;
    }
    for _ in 0..3 {
        assert_eq!(deliveries_of_next(&world, "a").await, 1);
    }
    assert_eq!(world.table_holds("accounts#acme"), is_sharded);
    (world, hook)
}

#[tokio::test]
async fn each_change_to_a_subscription_applies_to_the_next_publish() {
    for is_sharded in [false, true] {
        let (world, hook) = warm(is_sharded).await;
        for (change, deliveries) in [
            (json!({"events": ["b"]}), 1),
            (json!({"filter": {"/n": 2}}), 0),
            (json!({"filter": null}), 1),
            (json!({"active": false}), 0),
            (json!({"active": true}), 1),
        ] {
            world.patch(&hook.path, change.clone()).await.expect(200);
            assert_eq!(deliveries_of_next(&world, "b").await, deliveries, "{change}");
        }
        let other = world.subscribe(200).await;
        assert_eq!(deliveries_of_next(&world, "b").await, 2);
        world.delete(&other.path).await.expect(204);
        let messages = world.messages_sent();
        world.publish("b").await;
        assert_eq!(world.messages_sent(), messages + 1);
    }
}

#[tokio::test]
async fn a_subscription_that_a_sender_turns_off_is_skipped_by_the_next_publish() {
    for is_sharded in [false, true] {
        let (world, hook) = warm(is_sharded).await;
        world.set_policy(json!({"disableOnGone": true})).await;
        hook.answer(410);
        world.publish("a").await;
        let log = world.get(&format!("/v1/events/{}/deliveries", world.publish("a").await)).await.expect(200);
        assert_eq!((&log["data"], &log["skipped"]), (&json!([]), &json!([hook.id])));
    }
}

#[tokio::test]
async fn a_change_whose_call_died_applies_with_its_repeat_or_else_within_thirty_seconds() {
    for (is_sharded, is_repeated) in [(false, false), (false, true), (true, false), (true, true)] {
        let (world, hook) = warm(is_sharded).await;
        world.faults.set(|call| call.body.contains("subscriptionsStamp = ").then_some(Fault::Before));
        assert_eq!(world.patch(&hook.path, json!({"events": ["b"]})).await.status, 503);
        world.faults.clear();
        match is_repeated {
            true => _ = world.patch(&hook.path, json!({"events": ["b"]})).await.expect(200),
            false => _ = world.advance(seconds(30)).await,
        }
        assert_eq!(deliveries_of_next(&world, "b").await, 1);
    }
}

#[tokio::test]
async fn a_change_to_a_sharded_account_reaches_publishers_and_senders_at_once() {
    let (world, hook) = warm(true).await;
    world.pause_sender(true);
    world.publish("a").await;
    world.put("/v1/accounts/acme", json!({"format": "bare"})).await.expect(200);
    hook.take();
    world.pause_sender(false);
    world.settle().await;
    assert_eq!(hook.take()[0].body, r#"{"n":1}"#);

    world.pause_sender(true);
    world.publish("a").await;
    world.delete("/v1/accounts/acme").await.expect(204);
    world.post("/v1/events", json!({"account": ACCOUNT, "type": "a", "data": 1})).await.refused(404, "acme");
    world.local.sender.handle(sqs_event(&world.purge_queues())).await;
    assert_eq!(hook.count(), 0);
}

#[tokio::test]
async fn a_repeat_that_knows_fewer_subscriptions_than_the_call_before_it_leaves_none_out() {
    let (world, _) = warm(true).await;
    let endpoint = Endpoint::answering(200).await;
    world.faults.set(|call| {
        (call.operation == "UpdateItem" && call.body.contains("subscriptionsStamp")).then_some(Fault::Before)
    });
    assert_eq!(world.post("/v1/webhooks", json!({"url": endpoint.url()})).await.status, 503);

    // Another instance reads the subscriptions anew, and dies after the event.
    let other = skewed(&world.local.sweeper.cx, 0);
    let event = json!({"account": ACCOUNT, "type": "a", "id": "e", "data": 1});
    world.faults.set(|call| call.body.contains("\"L#").then_some(Fault::Before));
    let new = serde_json::from_str(&event.to_string()).unwrap();
    assert!(publish::intake::accept_all::<surehook_service::failure::Failure>(&other, vec![Ok(new)]).await[0].is_err());
    world.faults.clear();

    assert_eq!(world.post("/v1/events", event.clone()).await.status, 503);
    world.post("/v1/events", event).await.expect(202);
    world.settle().await;
    assert_eq!(endpoint.take_ids(), ["e"]);
}
