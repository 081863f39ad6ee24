//! Holds: nothing starts, nothing is lost, and nobody is turned off for it.

use surehook_local::tap::Fault;
use surehook_tests::*;

#[tokio::test]
async fn a_hold_of_four_days_costs_no_attempt_and_no_subscription() {
    let world = World::new().await;
    let (hook, failing) = (world.subscribe(200).await, world.other_account("other").await.subscribe(500).await);
    world.publish_many("other", "early", 1).await;
    world.settle().await;
    failing.answer(200);
    let hold = world.hold(json!({})).await;
    let mut ids = Vec::new();
    for day in 0..4 {
        ids.extend(world.publish_many(ACCOUNT, &format!("day{day}"), 30).await);
        world.advance(days(1)).await;
    }
    let row = hook.newest().await;
    assert_eq!(json!([row["status"], row["held"], hook.count(), failing.count()]), json!(["pending", true, 0, 1]));
    // No message waits, so neither queue has an age.
    assert_eq!(world.purge_queues().len(), 0);

    world.lift(&hold).await;
    assert_eq!(hook.take_ids(), ids);
    assert!(hook.log().await.iter().all(|row| row["status"] == "delivered" && row["attempts"] == 1));
    world.advance(days(4)).await;
    assert_eq!((failing.count(), &failing.fetch().await["active"]), (2, &json!(true)));
    assert!(world.emails().iter().all(|email| email.contains("still on hold")));
    assert_eq!(world.dead_letters().len(), 0);
    let [sent, swept] = [&world.local.sender.cx, &world.local.sweeper.cx]
        .map(|cx| cx.metrics.take("prod", world.now()).unwrap_or_default());
    assert!(sent["Faults"].is_null() && sent["Silence"].as_i64() < Some(0), "{sent}");
    assert_eq!(swept["_aws"]["CloudWatchMetrics"][0]["Metrics"], json!([{"Name": "HoldsOverADay", "Unit": "Count"}]));
    assert!(sent["AttemptLateness"].as_array().unwrap().iter().all(|ms| ms == 0));
    assert_eq!(world.items_with("due").len(), 0);
}

#[tokio::test]
async fn a_held_delivery_costs_one_more_message_and_six_more_write_units_however_long_the_hold() {
    let cost = async |events: usize, length| {
        let world = World::new().await;
        let (hook, hold) = (world.subscribe(200).await, world.hold(json!({})).await);
        // The first that is held also writes its subscription, which batches would race for.
        world.publish("first").await;
        let before = world.usage("writeUnits").await;
        world.publish_many(ACCOUNT, "e", events).await;
        world.advance(length).await;
        world.lift(&hold).await;
        assert_eq!(hook.count(), events + 1);
        (world.messages_sent(), world.usage("writeUnits").await - before)
    };
    for length in [hours(1), days(4)] {
        let (one, few, some, many) = tokio::join!(cost(1, length), cost(6, length), cost(25, length), cost(75, length));
        // Without the hold, each takes 3 units. A block of the feed takes 1, for up to 25 events.
        assert_eq!((few.0 - one.0, few.1 - one.1), (5 * 2, 5.0 * (3.0 + 6.0)));
        assert_eq!((many.0 - some.0, many.1 - some.1), (50 * 2, 50.0 * (3.0 + 6.0) + 2.0));
    }
}

#[tokio::test]
async fn it_holds_only_its_account_and_types_and_two_must_both_be_lifted() {
    let world = World::new().await;
    let (hook, other) = (world.subscribe(200).await, world.other_account("other").await.subscribe(200).await);
    let narrow = world.hold(json!({"account": ACCOUNT, "type": "order.*"})).await;
    world.publish_many("other", "e", 1).await;
    let (held, free) = (world.publish("order.paid").await, world.publish("orders").await);
    assert_eq!((hook.take_ids(), other.count()), (vec![free], 1));

    let wide = world.hold(json!({"type": "order.paid"})).await;
    assert_eq!(world.list("/v1/admin/holds?limit=1").await.len(), 2);
    world.lift(&narrow).await;
    world.delete(&narrow).await.refused(404, "lifted");
    assert_eq!((hook.count(), world.list("/v1/admin/holds").await.len()), (0, 1));
    world.lift(&wide).await;
    assert_eq!(hook.take_ids(), [held]);
}

#[tokio::test]
async fn an_attempt_that_was_planned_before_the_hold_does_not_start_after_it() {
    let world = World::new().await;
    let hook = world.subscribe_with(Endpoint::answering(200).await, json!({"rateLimit": 10})).await;
    let (asking, go_on) = (std::sync::Arc::new(tokio::sync::Notify::new()), tokio::sync::watch::Sender::new(false));
    let (asked, gate) = (asking.clone(), go_on.subscribe());
    world.faults.set_async(move |call| {
        let (is_pacing, asked, mut gate) = (call.operation == "UpdateItem", asked.clone(), gate.clone());
        Box::pin(async move {
            if is_pacing {
                asked.notify_one();
                _ = gate.wait_for(|is_open| *is_open).await;
            }
            None
        })
    });
    world.pause_sender(true);
    world.publish_many(ACCOUNT, "e", 1).await;
    let (sender, batch) = (world.another_sender(0), sqs_event(&world.purge_queues()));
    let hold_meanwhile = async {
        asking.notified().await;
        world.hold(json!({})).await;
        go_on.send_replace(true);
    };
    tokio::join!(sender.handle(batch), hold_meanwhile);
    assert_eq!((hook.count(), &hook.newest().await["held"]), (0, &json!(true)));
}

#[tokio::test]
async fn a_sender_that_cannot_read_the_holds_sends_nothing() {
    let world = World::new().await;
    let hook = world.subscribe(200).await;
    world.faults.set(|call| call.body.contains("holds#").then_some(Fault::Before));
    world.publish("a").await;
    assert_eq!(hook.count(), 0);
    world.faults.clear();
    world.advance(minutes(5)).await;
    assert_eq!(hook.count(), 1);
}

#[tokio::test]
async fn max_waiting_still_applies_and_a_replay_brings_what_it_closes() {
    let world = World::with_policy(json!({"maxWaiting": 3})).await;
    let (hook, hold) = (world.subscribe(200).await, world.hold(json!({})).await);
    let ids = world.publish_many(ACCOUNT, "e", 5).await;
    world.advance(minutes(5)).await;
    assert_eq!(hook.log_of("pending").await.len(), 3);
    world.lift(&hold).await;
    hook.start_replay(json!({})).await;
    world.advance(minutes(5)).await;
    assert_eq!(hook.take_ids(), ids);
}

#[tokio::test]
async fn a_forgotten_hold_is_reported_each_day_and_its_deliveries_wait_while_their_events_are_stored() {
    let (world, told) = World::with_notices().await;
    let hook = world.subscribe(500).await;
    world.settle().await;
    told.take();
    let hold = world.hold(json!({})).await;
    world.publish_many(ACCOUNT, "gone", 1).await;
    let old_holds =
        || world.local.sweeper.cx.metrics.take("prod", world.now()).and_then(|line| line["HoldsOverADay"].as_u64());
    world.advance(hours(23)).await;
    assert_eq!((told.count(), world.emails().len(), old_holds()), (0, 0, None));

    world.advance(days(25)).await;
    let ids = world.publish_many(ACCOUNT, "e", 20).await;
    world.advance(days(20)).await;
    assert_eq!((told.count(), world.emails().len(), old_holds()), (45, 45, Some(1)));
    let (id, notice) = (hold.rsplit('/').next().unwrap(), told.take()[0].json());
    assert_eq!(json!([notice["type"], notice["data"]["holdId"]]), json!(["hold.reminder", id]));
    assert!(world.emails()[0].contains(id) && world.emails()[0].contains("oncall@operator.test"));
    assert_eq!((hook.log_of("pending").await.len(), hook.log_of("failed").await.len()), (20, 1));

    // They have all of their retries, too.
    world.lift(&hold).await;
    world.advance(days(1)).await;
    hook.take();
    hook.answer(200);
    world.advance(days(1)).await;
    assert_eq!((hook.take_ids(), old_holds()), (ids, Some(0)));
}

#[tokio::test]
async fn a_held_delivery_whose_event_had_a_shorter_retention_is_closed_and_is_no_fault() {
    let world = World::new().await;
    let app = world.new_app("shop").await;
    let (endpoint, hold) = (app.endpoint(200, json!({})).await, world.hold(json!({})).await);
    app.message(json!({"payloadRetentionHours": 1})).await;
    world.advance(days(16)).await;
    world.lift(&hold).await;
    assert_eq!(each(&world.for_account(&app.id).list("/v1/deliveries").await, "status"), ["failed"]);
    assert_eq!((endpoint.count(), world.dead_letters().len()), (0, 0));
}

#[tokio::test]
async fn an_endpoint_that_stays_dead_is_turned_off_as_much_later_as_it_was_held() {
    let world = World::with_policy("full").await;
    let hook = world.subscribe(500).await;
    world.publish("a").await;
    world.advance(days(1)).await;
    let hold = world.hold(json!({"account": ACCOUNT})).await;
    world.advance(days(4)).await;
    world.lift(&hold).await;
    world.advance(hours(47)).await;
    assert_eq!(hook.fetch().await["active"], true);
    world.advance(hours(2)).await;
    assert_eq!(hook.fetch().await["disabledBy"], "server");
}

#[tokio::test]
async fn a_hold_that_could_hold_nothing_or_is_one_too_many_is_refused() {
    let world = World::new().await;
    world.post("/v1/admin/holds", json!({"account": "typo"})).await.refused(404, "typo");
    world.post("/v1/admin/holds", json!({"type": "order*"})).await.refused(422, "type");
    world.post("/v1/admin/holds", json!({"acount": ACCOUNT})).await.refused(422, "acount");
    for _ in 0..50 {
        world.post("/v1/admin/holds", json!({})).await.expect(201);
    }
    world.post("/v1/admin/holds", json!({})).await.refused(409, "50 holds");
}

#[tokio::test]
async fn a_sender_reads_the_holds_once_in_three_seconds() {
    let world = World::new().await;
    let (_hook, reads) = (world.subscribe(200).await, world.faults.count(|call| call.body.contains("holds#")));
    for second in 0..9 {
        world.publish_many(ACCOUNT, &format!("e{second}"), 20).await;
        world.advance(seconds(1)).await;
    }
    assert_eq!(reads(), 3);
}
