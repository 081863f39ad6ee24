//! Counting, recovering and dismissing a subscription's missing events.

mod histories;

use surehook_local::tap::Fault;
use surehook_tests::*;

fn counts(missing: u64, waiting: u64) -> Value {
    json!({"missing": missing, "waiting": waiting, "complete": true})
}

async fn recover(world: &World, hook: &Hook) -> Vec<String> {
    hook.answer(200);
    hook.take();
    hook.call("recover", json!({})).await.expect(202);
    world.advance(minutes(2)).await;
    assert_eq!(hook.missing().await, counts(0, 0));
    hook.take_ids()
}

async fn reads_of_a_count(world: &World, hook: &Hook) -> f64 {
    let before = world.usage("readUnits").await;
    assert_eq!(hook.missing().await, counts(0, 0));
    world.usage("readUnits").await - before
}

#[tokio::test]
async fn a_healthy_subscription_is_counted_without_its_log_and_is_never_written() {
    let mut reads = Vec::new();
    for deliveries in [50, 3000] {
        let world = World::new().await;
        let hook = world.subscribe(200).await;
        let stamp = || world.items_with("gap")[0]["stamp"].clone();
        let before = stamp();
        world.publish_many(ACCOUNT, "e", deliveries / 2).await;
        world.advance(hours(1)).await;
        world.publish_many(ACCOUNT, "f", deliveries / 2).await;
        world.settle().await;
        reads.push(reads_of_a_count(&world, &hook).await);
        assert_eq!((hook.count(), stamp()), (deliveries, before));
    }
    assert_eq!(reads[0], reads[1]);
}

#[tokio::test]
async fn failures_that_were_made_good_cost_no_later_count_even_if_nobody_has_looked() {
    let world = World::new().await;
    let hook = world.subscribe(200).await;
    let at_first = reads_of_a_count(&world, &hook).await;
    for round in 0..3 {
        hook.answer(500);
        world.publish_many(ACCOUNT, &format!("late{round}"), 1).await;
        world.settle().await;
        hook.answer(200);
        world.publish_many(ACCOUNT, &format!("e{round}"), 1000).await;
        world.advance(minutes(3)).await;
    }
    world.advance(minutes(20)).await;
    assert_eq!(reads_of_a_count(&world, &hook).await, at_first);
}

#[tokio::test]
async fn a_count_stops_at_its_bound_and_a_recovery_or_a_dismissal_does_not() {
    let world = World::new().await;
    let (kept, dismissed) = (world.subscribe(200).await, world.subscribe(200).await);
    futures::join!(kept.set_active(false), dismissed.set_active(false));
    let large = json!({"account": ACCOUNT, "type": "a", "data": noise(40_000)});
    let mut ids = Vec::new();
    for round in 0..35 {
        ids.extend(world.publish_like(large.clone(), &format!("e{round:02}"), 20).await);
    }
    world.advance(minutes(1)).await;
    let counted = kept.missing().await;
    assert!(counted["complete"] == false && (300..700).contains(&counted["missing"].as_u64().unwrap()), "{counted}");

    world.delete(&format!("{}/missing", dismissed.path)).await.expect(204);
    assert_eq!(dismissed.missing().await, counts(0, 0));
    kept.set_active(true).await;
    assert_eq!(recover(&world, &kept).await, ids);
}

#[tokio::test]
async fn a_recovery_takes_no_dates_needs_it_on_and_sends_once_if_asked_twice() {
    let world = World::with_policy(json!({"retryDelays": [86_400]})).await;
    let (hook, mut ids) = world.subscribe_after_missing(3).await;
    hook.answer(500);
    ids.extend(world.publish_many(ACCOUNT, "waiting", 2).await);
    hook.call("ping", json!({})).await.expect(202);
    world.advance(minutes(1)).await;
    assert_eq!(hook.missing().await, counts(3, 2));

    hook.call("recover", json!({"since": "2020-01-01"})).await.refused(422, "must be empty");
    let reader = world.key(ACCOUNT, json!({"scope": "read"})).await;
    assert_eq!(reader.get(&format!("{}/missing", hook.path)).await.expect(200), counts(3, 2));
    reader.delete(&format!("{}/missing", hook.path)).await.expect(403);
    hook.answer(200);
    let job = world.send("POST", &format!("{}/recover", hook.path), "").await.expect(202);
    assert_eq!(recover(&world, &hook).await, ids);
    let job = world.get(&format!("/v1/jobs/{}", text(&job["id"]))).await.expect(200);
    assert_eq!([&job["status"], &job["queued"], &job["retried"]], [&json!("done"), &json!(3), &json!(2)]);

    hook.set_active(false).await;
    hook.call("recover", json!({})).await.refused(409, "is off");
    world.get("/v1/webhooks/none/missing").await.expect(404);
}

#[tokio::test]
async fn a_dismissal_leaves_what_is_waiting_and_what_comes_later() {
    let world = World::with_policy(json!({"retryDelays": [3600], "keepFinished": 0})).await;
    let (hook, _) = world.subscribe_after_missing(3).await;
    hook.answer(500);
    let mut wanted = world.publish_many(ACCOUNT, "early", 2).await;
    world.advance(minutes(1)).await;
    world.delete(&format!("{}/missing", hook.path)).await.expect(204);
    assert_eq!(hook.missing().await, counts(0, 2));
    wanted.extend(world.publish_many(ACCOUNT, "later", 1).await);
    world.advance(hours(2)).await;
    assert_eq!(hook.missing().await, counts(3, 0));
    assert_eq!(recover(&world, &hook).await, wanted);
}

#[tokio::test]
async fn a_publish_that_was_cut_off_during_a_pause_and_is_repeated_after_it_is_missing() {
    let world = World::new().await;
    let hook = world.subscribe(200).await;
    hook.set_active(false).await;
    let event = json!({"account": ACCOUNT, "type": "a", "id": "cut", "data": {}});
    world.faults.set(|call| (call.body.contains("F#") && !call.operation.contains("Get")).then_some(Fault::Before));
    world.post("/v1/events", event.clone()).await.expect(503);
    world.faults.clear();
    hook.set_active(true).await;
    world.advance(hours(1)).await;
    assert_eq!(hook.missing().await, counts(0, 0));

    world.post("/v1/events", event).await.expect(202);
    assert_eq!(hook.missing().await, counts(1, 0));
    assert_eq!(recover(&world, &hook).await, ["cut"]);
}

#[tokio::test]
async fn a_last_attempt_whose_subscription_cannot_be_written_is_made_once_and_is_missing() {
    let world = World::with_policy(json!({"retryDelays": []})).await;
    let hook = world.subscribe(500).await;
    world.faults.set(|call| (call.operation == "PutItem" && call.body.contains("sub#")).then_some(Fault::Before));
    let id = world.publish("a").await;
    world.faults.clear();
    world.advance(minutes(2)).await;
    assert_eq!((hook.count(), hook.missing().await), (1, counts(1, 0)));
    assert_eq!([&hook.newest().await["status"], &hook.newest().await["attempts"]], [&json!("failed"), &json!(1)]);
    assert_eq!(recover(&world, &hook).await, [id]);
}

#[tokio::test]
async fn a_pause_leaves_missing_what_a_hold_a_rate_limit_or_the_queue_had_kept_waiting() {
    for cause in ["hold", "rate limit", "queue"] {
        let world = World::new().await;
        let hook = world.hook_with(json!({"rateLimit": (cause == "rate limit").then_some(1)})).await;
        let hold = if cause == "hold" { Some(world.hold(json!({})).await) } else { None };
        world.pause_sender(cause == "queue");
        let ids = world.publish_many(ACCOUNT, "e", if cause == "rate limit" { 700 } else { 3 }).await;
        match cause {
            "hold" => _ = world.advance(days(20)).await,
            "rate limit" => _ = world.advance(minutes(10)).await,
            _ => _ = world.advance(minutes(30)).await,
        }
        hook.set_active(false).await;
        let rest = &ids.iter().filter(|id| !each_id(&hook).contains(id)).cloned().collect::<Vec<_>>();
        assert_eq!(hook.missing().await, counts(rest.len() as u64, 0), "{cause}");

        world.pause_sender(false);
        if let Some(hold) = hold {
            world.lift(&hold).await;
        }
        world.patch(&hook.path, json!({"active": true, "rateLimit": null})).await.expect(200);
        assert_eq!(&recover(&world, &hook).await, rest, "{cause}");
    }
}

fn each_id(hook: &Hook) -> Vec<String> {
    hook.received().iter().map(|request| request.header("webhook-id").to_owned()).collect()
}

#[tokio::test]
async fn it_is_counted_and_recovered_in_a_sharded_account() {
    let world = World::with_policy(json!({"retryDelays": []})).await;
    world.shard(ACCOUNT).await;
    let hook = world.subscribe(500).await;
    let mut ids = world.publish_many(ACCOUNT, "failed", 300).await;
    world.settle().await;
    hook.answer(200);
    world.publish_many(ACCOUNT, "well", 300).await;
    world.settle().await;
    hook.set_active(false).await;
    ids.extend(world.publish_many(ACCOUNT, "missed", 300).await);
    hook.set_active(true).await;
    assert_eq!(hook.missing().await, counts(600, 0));
    assert_eq!(recover(&world, &hook).await, ids);
}

#[tokio::test]
async fn an_event_that_is_resent_again_and_again_stays_missing_until_it_arrives() {
    let world = World::with_policy(json!({"retryDelays": [], "keepFinished": 1})).await;
    let hook = world.subscribe(500).await;
    let id = world.publish("a").await;
    for _ in 0..30 {
        world.post(&format!("/v1/webhooks/events/{id}/replay"), json!({})).await.expect(202);
        world.advance(minutes(1)).await;
    }
    assert_eq!(hook.missing().await, counts(1, 0));
    assert_eq!(recover(&world, &hook).await, [id]);
}

#[tokio::test]
async fn during_an_upgrade_it_is_counted_from_the_start_and_recovered_afterwards() {
    let world = World::with_policy(json!({"retryDelays": []})).await.beside_the_release().await;
    let hook = world.subscribe(500).await;
    let id = world.publish("a").await;
    assert_eq!(hook.missing().await, counts(1, 0));
    assert!(world.items_with("gap").is_empty(), "functions of the release would not widen it");
    assert_eq!(hook.call("recover", json!({})).await.expect(409)["code"], "upgrade_under_way");

    world.finish_upgrade().await;
    assert_eq!((world.items_with("gap").len(), hook.missing().await), (1, counts(1, 0)));
    assert_eq!(recover(&world, &hook).await, [id]);
}

#[tokio::test]
async fn an_outage_that_an_earlier_format_stored_leads_to_its_events() {
    let mut setup = Setup::on_fixture("format-2-dashboard");
    setup.options.allows_earlier_format = true;
    let (world, endpoint, path) = (setup.start().await, Endpoint::answering(200).await, "/v1/webhooks/shop");
    assert_eq!(world.items_with("outage").len(), 1);
    assert_eq!(world.get(&format!("{path}/missing")).await.expect(200), counts(1, 0));
    world.finish_upgrade().await;
    assert_eq!(world.get(&format!("{path}/missing")).await.expect(200), counts(1, 0));
    world.patch(path, json!({"url": endpoint.url(), "active": true})).await.expect(200);
    world.post(&format!("{path}/recover"), json!({})).await.expect(202);
    world.advance(minutes(2)).await;
    assert_eq!((endpoint.count(), world.get(&format!("{path}/missing")).await.expect(200)), (1, counts(0, 0)));
    assert!(world.items_with("outage").is_empty());
}

#[tokio::test]
async fn a_recovery_brings_forward_every_retry_that_is_counted() {
    let world = World::with_policy(json!({"retryDelays": [86_400], "retention": 7200})).await;
    let hook = world.subscribe(500).await;
    let past_retention = world.publish("a").await;
    hook.answer(200);
    world.advance(hours(1)).await;
    let arrived = world.publish("a").await;
    world.advance(minutes(30)).await;
    world.publish("a").await;
    hook.answer(500);
    world.advance(minutes(31)).await;
    world.post(&format!("/v1/webhooks/events/{arrived}/replay"), json!({})).await.expect(202);
    world.advance(minutes(20)).await;
    assert_eq!(hook.missing().await, counts(0, 2));
    assert_eq!(recover(&world, &hook).await, [past_retention, arrived]);
}

#[tokio::test]
async fn a_retry_whose_subscription_could_not_be_written_is_counted_after_the_next_sweep() {
    let world = World::with_policy(json!({"retryDelays": [86_400]})).await;
    let hook = world.subscribe(500).await;
    world.faults.set(|call| (call.operation == "PutItem" && call.body.contains("sub#")).then_some(Fault::Before));
    world.publish("a").await;
    world.faults.clear();
    world.advance(seconds(80)).await;
    assert_eq!(hook.missing().await, counts(0, 1));
    world.advance(hours(23)).await;
    assert_eq!(hook.count(), 1);
}

#[tokio::test]
async fn what_a_lowered_retention_hid_is_missing_again_once_that_is_raised() {
    let world = World::new().await;
    let (hook, ids) = world.subscribe_after_missing(3).await;
    world.advance(days(5)).await;
    world.set_policy(json!({"retention": 86_400})).await;
    assert_eq!(hook.missing().await, counts(0, 0));
    world.set_policy("default").await;
    assert_eq!(hook.missing().await, counts(3, 0));
    assert_eq!(recover(&world, &hook).await, ids);
}

#[tokio::test]
async fn the_resend_of_an_outage_that_the_release_began_ends_and_leaves_the_rest_missing() {
    let world = World::new().await;
    let (hook, earlier) = world.subscribe_after_missing(2).await;
    hook.set_active(false).await;
    let since = world.now();
    let in_outage = world.publish_many(ACCOUNT, "outage", 3).await;
    hook.set_active(true).await;
    let replay = hook.start_replay(json!({"since": since.to_string()})).await;
    world.rewrite_items("selection", |item| {
        let at = json!({"N": since.millis().to_string()});
        let outage = json!({"M": {"since": at, "until": at}});
        item["owed"] = json!({"M": {"outage": outage, "starts": {"L": [at, {"N": "0"}]}, "until": at}});
    });
    world.advance(minutes(1)).await;
    assert_eq!((hook.take_ids(), &world.get(&replay).await.json["status"]), (in_outage, &json!("done")));
    assert_eq!(recover(&world, &hook).await, earlier);
}

#[tokio::test]
async fn a_recovery_that_has_nothing_left_to_send_ends_without_room() {
    let patient = json!({"maxWaiting": 2, "retryDelays": [3000, 3000, 3000]});
    let world = World::with_policy(patient.clone()).await;
    let hook = world.subscribe(500).await;
    world.publish("waiting").await;
    world.set_policy(json!({"maxWaiting": 2, "retryDelays": []})).await;
    world.publish("failed").await;
    world.set_policy(patient).await;
    world.advance(minutes(1)).await;

    let recovery = hook.call("recover", json!({})).await.expect(202);
    world.advance(minutes(5)).await;
    let recovery = world.get(&format!("/v1/replays/{}", text(&recovery["id"]))).await.expect(200);
    assert_eq!((text(&recovery["status"]), hook.log_of("pending").await.len()), ("done", 2));
}
