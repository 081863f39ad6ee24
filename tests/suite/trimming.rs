//! What the log keeps, and what is erased.

use surehook_local::tap::Fault;
use surehook_store::clock::Deadline;
use surehook_tests::*;

#[tokio::test]
async fn a_row_is_trimmed_although_its_sender_could_not_write_the_subscription() {
    let world = World::with_policy(json!({"keepFinished": 0, "retryDelays": [600]})).await;
    let hook = world.subscribe(500).await;
    world.publish("a").await;
    world.advance(minutes(5)).await;

    hook.answer(200);
    world.faults.set(|call| {
        let writes_the_subscription = call.operation == "PutItem" && call.body.contains("\"sub#");
        (call.function == "sender" && writes_the_subscription).then_some(Fault::Before)
    });
    world.advance(minutes(20)).await;
    assert_eq!((hook.count(), hook.log().await.len()), (2, 0));
}

#[tokio::test]
async fn compact_keeps_the_hundred_that_finished_last_and_full_keeps_all() {
    for (preset, kept) in [("compact", 100), ("full", 131)] {
        let world = World::with_policy(preset).await;
        let hook = world.subscribe(500).await;
        // The oldest row, but the last to finish.
        let late = world.publish("order.paid").await;
        hook.answer(200);
        let ids = world.publish_many(ACCOUNT, "e", 130).await;
        world.settle().await;
        assert_eq!(hook.log_of("pending").await.len(), 1, "a waiting row is never trimmed");
        world.advance(seconds(65)).await;

        let log = hook.log().await;
        let mut expected: Vec<&str> = ids.iter().rev().take(kept - 1).map(String::as_str).collect();
        expected.push(&late);
        assert_eq!(each(&log, "eventId"), expected);
    }
}

#[tokio::test]
async fn a_limit_that_is_set_later_applies_to_the_log_as_it_stands() {
    let world = World::new().await;
    let hook = world.subscribe(200).await;
    world.publish_many(ACCOUNT, "e", 20).await;
    world.advance(days(1)).await;
    world.set_policy(json!({"keepFinished": 5})).await;
    world.settle().await;
    assert_eq!(hook.log().await.len(), 5);
}

#[tokio::test]
#[ignore = "slow at this size"]
async fn past_max_waiting_the_oldest_are_closed_and_can_be_replayed() {
    let world = World::with_policy("compact").await;
    let hook = world.subscribe(500).await;
    world.pause_sender(true);
    let ids = world.publish_many(ACCOUNT, "e", 5200).await;
    world.settle().await;
    let newest: Vec<&str> = ids[200..].iter().rev().map(String::as_str).collect();
    assert_eq!(each(&hook.log_of("pending").await, "eventId"), newest);
    let closed = hook.log_of("failed").await;
    assert_eq!(closed.len(), 100);
    assert!(each(&closed, "error").iter().all(|error| error.contains("more than 5000 deliveries were waiting")));

    // One attempt each instead of six, which would only take longer.
    world.set_policy(json!({"preset": "compact", "retryDelays": []})).await;
    world.pause_sender(false);
    world.settle().await;
    assert_eq!((hook.take_ids(), hook.log().await.len()), (ids[200..].to_vec(), 100));

    hook.answer(200);
    world.pause_sender(true);
    let replay = hook.start_replay(json!({})).await;
    world.settle().await;
    let queued = world.get(&replay).await.expect(200)["queued"].take();
    assert_eq!(queued, 0, "the oldest were due when they were closed, so an attempt may be under way");
    world.advance(minutes(1)).await;
    let waiting = world.get(&replay).await.expect(200);
    assert_eq!((text(&waiting["status"]), &waiting["queued"]), ("running", &json!(5000)), "it waits for room");
    world.pause_sender(false);
    world.advance(seconds(6)).await;
    assert_eq!(world.get(&replay).await.expect(200)["queued"], 5200);
    assert_eq!(hook.take_ids(), ids);

    let again = json!({"account": ACCOUNT, "type": "order.paid", "id": ids[7], "data": {"order": ids[7]}});
    assert_eq!(world.post("/v1/events", again).await.expect(202)["duplicate"], true);
    world.advance(seconds(1)).await;
    assert_eq!((hook.count(), hook.log().await.len()), (0, 100));
}

#[tokio::test]
async fn a_trim_that_runs_out_of_time_goes_on_where_it_stopped() {
    let world = World::with_policy(json!({"maxWaiting": 600})).await;
    let hook = world.subscribe(500).await;
    world.pause_sender(true);
    world.publish_many(ACCOUNT, "e", 700).await;
    let hurried = async || world.local.sweeper.sweep(Deadline::after(seconds(0))).await.closed;
    assert_eq!([hurried().await, hurried().await, hurried().await], [0, 100, 0]);
    assert_eq!(hook.log_of("pending").await.len(), 600);
}

#[tokio::test]
async fn nothing_past_retention_is_shown_and_in_the_end_nothing_is_stored() {
    for preset in ["compact", "full"] {
        let world = World::with_policy(preset).await;
        let hook = world.subscribe(200).await;
        let items = world.erasable_items().len();
        let event = world.publish("order.paid").await;
        let row = format!("/v1/deliveries/{}", text(&hook.newest().await["id"]));
        world.advance(days(30) - seconds(1)).await;
        world.get(&row).await.expect(200);

        world.advance(seconds(1)).await;
        assert!(hook.log().await.is_empty());
        world.get(&row).await.refused(404, "dlv_");
        world.get(&format!("/v1/events/{event}/deliveries")).await.refused(404, "retention");
        world.post(&format!("/v1/webhooks/events/{event}/replay"), json!({})).await.refused(404, "retention");
        assert!(hook.replay(json!({"include": ["delivered"]})).await.is_empty());
        world.advance(days(31)).await;
        assert_eq!(world.erasable_items().len(), items + 1, "the hour's count");
        world.advance(days(345)).await;
        assert_eq!((world.erasable_items().len(), world.items_with("counts").len()), (items, 0));
    }
}

#[tokio::test]
async fn a_delivery_keeps_its_payload_past_retention_but_is_closed_after_fourteen_days() {
    let policy = json!({"retention": 86_400, "retryDelays": [13 * 86_400, 13 * 86_400], "disableWhen": "stillFailing"});
    let world = World::with_policy(policy).await;
    let hook = world.subscribe(500).await;
    world.publish("order.paid").await;
    world.advance(days(12)).await;
    world.advance(days(2) - seconds(1)).await;
    assert_eq!((hook.count(), text(&hook.newest().await["status"])), (2, "pending"));
    assert_eq!(hook.received()[1].body, hook.received()[0].body);

    world.advance(seconds(1)).await;
    let row = hook.newest().await;
    assert!(row["status"] == "failed" && text(&row["error"]).contains("14 days"), "{row}");
    world.advance(days(20)).await;
    assert_eq!(hook.count(), 2);
}

#[tokio::test]
async fn a_deleted_subscription_sends_nothing_and_its_id_starts_afresh() {
    let world = World::new().await;
    let old = world.subscribe_with(Endpoint::answering(500).await, json!({"id": "shop"})).await;
    world.publish_many(ACCOUNT, "e", 30).await;
    world.settle().await;
    let (items, row) = (world.erasable_items().len(), old.newest().await);
    world.delete(&old.path).await.expect(204);
    world.get(&old.path).await.refused(404, "shop");

    let new = world.subscribe_with(Endpoint::answering(200).await, json!({"id": "shop"})).await;
    world.get(&format!("/v1/deliveries/{}", text(&row["id"]))).await.refused(404, "dlv_");
    assert!(world.list("/v1/deliveries").await.is_empty());
    world.advance(hours(1)).await;
    assert_eq!((old.count(), new.count(), world.erasable_items().len()), (30, 0, items - 30));
}

#[tokio::test]
async fn a_deleted_account_is_erased_even_by_hurried_sweeps_and_its_id_starts_afresh() {
    let world = World::new().await;
    let kept = world.subscribe(200).await;
    world.publish("order.paid").await;
    let items = world.erasable_items().len();

    let globex = world.other_account("globex").await;
    let (key, hook) = (world.key("globex", json!({})).await, globex.subscribe(500).await);
    world.publish_many("globex", "e", 250).await;
    key.post(&format!("{}/ping", hook.path), json!({})).await.expect(202);
    hook.start_replay(json!({"eventIds": ["e-00001"]})).await;
    world.settle().await;
    world.delete("/v1/accounts/globex").await.expect(204);
    hook.take();

    world.other_account("globex").await;
    key.get("/v1/me").await.refused(401, "unknown");
    assert!(globex.list("/v1/webhooks").await.is_empty() && world.list("/v1/accounts/globex/keys").await.is_empty());
    globex.get("/v1/events/e-00001/deliveries").await.refused(404, "e-00001");
    let after_the_stragglers = world.another_sweeper(120);
    for _ in 0..14 {
        after_the_stragglers.sweep(Deadline::after(seconds(0))).await;
    }
    assert_eq!(world.erasable_items().len(), items + 1, "the new account");
    world.advance(hours(1)).await;
    assert_eq!((world.erasable_items().len(), hook.count(), kept.log().await.len()), (items + 1, 0, 1));
}

#[tokio::test]
async fn a_sweep_with_nothing_due_reads_no_more_from_50_000_rows_than_from_500() {
    let world = World::new().await;
    let mut hooks = Vec::new();
    for _ in 0..25 {
        hooks.push(world.subscribe(200).await);
    }
    let idle_sweep = async || {
        let before = world.usage("readUnits").await;
        assert!(!world.local.sweeper.sweep(Deadline::after(minutes(1))).await.did_work());
        world.usage("readUnits").await - before
    };
    // Waiting rows are the harder case, since their marker is in the due index.
    world.pause_sender(true);
    world.publish_many(ACCOUNT, "a", 20).await;
    let small = idle_sweep().await;
    world.publish_many(ACCOUNT, "b", 1980).await;
    assert!(world.usage("items").await > 50_000.0);
    assert!(idle_sweep().await <= small && small <= 19.5, "{small}");
}
