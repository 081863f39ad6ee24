//! Recalling events.

use surehook_local::tap::Fault;
use surehook_tests::*;

fn event(account: &str, kind: &str) -> Value {
    json!({"account": account, "type": kind})
}

fn wrong(dry_run: bool) -> Value {
    json!({"since": "2020-01-01", "type": "wrong.*", "dryRun": dry_run})
}

#[tokio::test]
#[ignore = "slow at this size"]
async fn of_5000_wrong_events_none_starts_after_the_hold_by_any_route_and_every_good_one_arrives() {
    let world = World::with_policy(json!({"retryDelays": [60, 7200]})).await;
    let (hook, other) = (world.subscribe(500).await, world.other_account("other").await.subscribe(200).await);
    // Some wait for a long retry, some for a short one, and most for their first attempt.
    let mut good = Vec::new();
    for (prefix, count, wait) in [("a", 100, 90), ("b", 100, 0), ("c", 2300, 0), ("d", 2000, 0)] {
        world.pause_sender(count > 100);
        good.extend(world.publish_like(event(ACCOUNT, "good"), &format!("good-{prefix}"), 50).await);
        world.publish_like(event(ACCOUNT, "wrong.price"), prefix, count).await;
        world.advance(seconds(wait)).await;
    }
    world.publish_like(event("other", "wrong.tax"), "a", 500).await;
    let others_good = world.publish_like(event("other", "good"), "good", 50).await;

    let hold = world.hold(json!({})).await;
    hook.take();
    hook.answer(200);
    world.pause_sender(false);
    let row = world.list("/v1/events/a-00000/deliveries").await.remove(0);
    hook.steer(&row, "retry").await.expect(202);
    hook.steer(&row, "redeliver").await.expect(202);
    world.post("/v1/webhooks/events/b-00000/replay", json!({})).await.expect(202);
    hook.start_replay(json!({"eventIds": ["a-00001", "c-00000"]})).await;
    assert_eq!(world.run_job("recalls", wrong(true)).await["matched"], 5000);
    assert_eq!(world.run_job("recalls", wrong(false)).await["matched"], 5000);
    assert_eq!(hook.count() + other.count(), 0);

    world.lift(&hold).await;
    world.advance(days(1)).await;
    assert_eq!((hook.take_ids(), other.take_ids()), (good, others_good));
    assert_eq!(hook.log_of("pending").await.len(), 0);
}

#[tokio::test]
async fn a_recalled_event_is_canceled_leaves_the_feed_and_is_never_sent_again() {
    let world = World::new().await;
    let hook = world.subscribe(500).await;
    let (since, kept) = (world.now(), world.publish("good").await);
    let publish = json!({"account": ACCOUNT, "type": "wrong.price", "id": "oops", "data": 1, "tags": ["t"]});
    world.post("/v1/events", publish.clone()).await.expect(202);
    world.settle().await;
    assert_eq!(world.run_job("recalls", wrong(false)).await["matched"], 1);
    let row = hook.newest().await;
    assert!(row["status"] == "failed" && row["canceled"] == true && text(&row["error"]).contains("recalled"));
    assert_eq!(world.list("/v1/events/oops/deliveries").await, std::slice::from_ref(&row));
    world
        .sign_in(ACCOUNT, json!({}))
        .await
        .get(&format!("/portal/deliveries/{}", text(&row["id"])))
        .await
        .shows(200, "was recalled");

    hook.answer(200);
    world.advance(minutes(2)).await;
    let feed = world.get(&format!("/v1/events?updated_since={since}")).await.expect(200);
    assert_eq!((each(feed["data"].as_array().unwrap(), "id"), &feed["truncated"]), (vec![&*kept], &json!(false)));
    assert_eq!(world.list("/v1/tags/t/events").await.len(), 0);
    world.get("/v1/events/oops").await.refused(404, "recalled");
    hook.steer(&row, "redeliver").await.refused(409, "recalled");
    world.post("/v1/webhooks/events/oops/replay", json!({})).await.refused(409, "recalled");
    assert_eq!(hook.replay(json!({"include": ["failed", "delivered"]})).await, std::slice::from_ref(&kept));
    assert_eq!(hook.replay(json!({"eventIds": ["oops", kept]})).await, [kept]);
    assert_eq!(world.post("/v1/events", publish).await.expect(202)["duplicate"], true);
    world.advance(days(1)).await;
    assert_eq!((hook.count(), &world.run_job("recalls", wrong(false)).await["matched"]), (0, &json!(0)));
}

#[tokio::test]
async fn it_takes_only_its_accounts_times_types_tags_or_ids() {
    let world = World::new().await;
    world.other_account("other").await;
    let mut times = Vec::new();
    for round in 0..3 {
        times.push(world.advance(hours(2)).await.to_string());
        for account in [ACCOUNT, "other"] {
            world.publish_like(event(account, "a"), &format!("a{round}"), 110).await;
            world
                .publish_like(json!({"account": account, "type": "b.c", "tags": ["t"]}), &format!("b{round}"), 40)
                .await;
        }
    }
    for (mut fields, count) in [
        (json!({"since": times[0]}), 900),
        (json!({"since": times[1], "until": times[1], "account": "other"}), 150),
        (json!({"since": times[1], "type": "b.*"}), 160),
        (json!({"since": times[0], "tag": "t"}), 240),
        (json!({"since": times[0], "until": times[1], "tag": "t", "account": ACCOUNT}), 80),
        (json!({"since": times[0], "tag": "t", "type": "a"}), 0),
    ] {
        fields["dryRun"] = true.into();
        assert_eq!(world.run_job("recalls", fields.clone()).await["matched"], count, "{fields}");
    }
    let job = world.run_job("recalls", json!({"account": "other", "eventIds": ["a0-00001", "none"]})).await;
    assert_eq!(json!([job["kind"], job["matched"], job["notFound"]]), json!(["recall", 1, ["none"]]));
    world.get("/v1/events/a0-00001").await.expect(200);
    world.for_account("other").get("/v1/events/a0-00001").await.expect(404);

    for (fields, status, words) in [
        (json!({}), 422, "since"),
        (json!({"tag": "t"}), 422, "since"),
        (json!({"eventIds": ["a"]}), 422, "account"),
        (json!({"account": ACCOUNT, "eventIds": ["a"], "type": "a"}), 422, "eventIds"),
        (json!({"since": times[1], "until": times[0]}), 422, "until"),
        (json!({"since": times[0], "account": "typo"}), 404, "typo"),
    ] {
        world.post("/v1/admin/recalls", fields).await.refused(status, words);
    }
}

#[tokio::test]
async fn lifting_the_hold_before_the_recall_is_over_sends_only_the_good_events() {
    for fields in [wrong(false), json!({"since": "2020-01-01", "tag": "bad"})] {
        let world = World::new().await;
        let (hook, hold) = (world.subscribe(200).await, world.hold(json!({})).await);
        world.publish_like(json!({"account": ACCOUNT, "type": "wrong.price", "tags": ["bad"]}), "wrong", 250).await;
        let good = world.publish_like(event(ACCOUNT, "good"), "good", 5).await;
        world.settle().await;
        world.start_job("recalls", fields).await;
        // The recall gets nowhere for a while.
        let lists_events = |body: &str| body.contains("\"F#") || body.contains("\"K#");
        world.faults.set(move |call| (call.operation == "Query" && lists_events(call.body)).then_some(Fault::Before));
        world.lift(&hold).await;
        assert_eq!(hook.take_ids(), good);
        world.faults.clear();
        world.advance(hours(2)).await;
        assert_eq!((hook.count(), world.items_with("due").len()), (0, 0));
    }
}

#[tokio::test]
async fn a_recall_that_dies_at_any_write_is_completed_and_counts_each_event_once() {
    let world = World::with_policy(json!({"retryDelays": [86_400]})).await;
    let hook = world.subscribe(500).await;
    for survives in 0.. {
        world.publish_like(event(ACCOUNT, "wrong.price"), &format!("e{survives}"), 2).await;
        world.advance(minutes(1)).await;
        let path = world.start_job("recalls", wrong(false)).await;
        let died = world.faults.kill("sweeper", survives, Fault::After);
        world.local.sweeper.sweep(surehook_store::clock::Deadline::after(minutes(1))).await;
        world.faults.clear();
        world.advance(minutes(2)).await;
        let job = world.operator().get(&path).await.expect(200);
        assert_eq!(json!([job["status"], job["matched"], hook.log_of("pending").await.len()]), json!(["done", 2, 0]));
        if !*died.lock().unwrap() {
            return assert!(survives > 4);
        }
    }
}

#[tokio::test]
async fn other_data_under_a_recalled_or_erased_id_is_refused_and_a_repeat_is_not() {
    for erase in [false, true] {
        let world = World::new().await;
        let publish = |kind: &str, amount: u32| json!({"account": ACCOUNT, "type": kind, "id": "inv", "data": amount});
        world.post("/v1/events", publish("a", 420_000)).await.expect(202);
        world.run_job("recalls", json!({"account": ACCOUNT, "eventIds": ["inv"], "erase": erase})).await;
        for corrected in [publish("a", 42), publish("b", 420_000)] {
            world.post("/v1/events", corrected).await.refused(409, "use a new id");
        }
        assert_eq!(world.post("/v1/events", publish("a", 420_000)).await.expect(202)["duplicate"], true);
    }
}

/// When the publish that was cut off is repeated, if at all.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Repeat {
    Never,
    HoursBeforeTheRecall,
    HoursAfterTheRecall,
}

#[tokio::test]
async fn a_publish_that_was_cut_off_at_any_write_is_recalled_whenever_it_is_repeated() {
    for repeat in [Repeat::Never, Repeat::HoursBeforeTheRecall, Repeat::HoursAfterTheRecall] {
        for (erase, by_tag) in [(false, false), (true, false), (true, true)] {
            let world = World::new().await;
            let hooks = [world.subscribe(200).await, world.subscribe(200).await];
            let (hold, since) = (world.hold(json!({})).await, world.now());
            let publish = |survives| json!({"account": ACCOUNT, "type": "a", "id": format!("e{survives}"), "data": "Erika", "tags": ["t"], "channels": ["Erika"]});
            // Its tag's entry, the event, its rows and its feed entry are a call each.
            for survives in 0..4 {
                world.faults.kill("api", survives, Fault::Before);
                world.post("/v1/events", publish(survives)).await.expect(503);
            }
            world.faults.clear();
            let until = world.advance(minutes(1)).await;
            let repeat_if = async |when| {
                world.advance(hours(2)).await;
                for survives in (2..4).filter(|_| repeat == when) {
                    world.post("/v1/events", publish(survives)).await.expect(202);
                }
                world.advance(hours(2)).await;
            };

            repeat_if(Repeat::HoursBeforeTheRecall).await;
            let mut fields = json!({"since": since.to_string(), "until": until.to_string(), "erase": erase});
            fields["tag"] = json!(by_tag.then_some("t"));
            let are_both_found = by_tag || repeat == Repeat::HoursBeforeTheRecall;
            for dry_run in [true, false] {
                fields["dryRun"] = dry_run.into();
                assert_eq!(world.run_job("recalls", fields.clone()).await["matched"], 1 + u8::from(are_both_found));
            }
            repeat_if(Repeat::HoursAfterTheRecall).await;
            world.lift(&hold).await;
            world.advance(hours(1)).await;

            let case = format!("{repeat:?} {fields}");
            assert_eq!((hooks[0].count(), hooks[1].count(), world.list("/v1/events").await.len()), (0, 0, 0), "{case}");
            if erase && (by_tag || repeat != Repeat::Never) {
                assert!(!world.table_holds("Erika"), "{case}");
            }
        }
    }
}

#[tokio::test]
async fn no_retry_goes_out_while_a_recall_runs_and_all_do_once_it_is_canceled() {
    for is_canceled in [false, true] {
        let world = World::with_policy(json!({"retryDelays": [600]})).await;
        let hook = world.subscribe(503).await;
        let wrong_ones = world.publish_like(event(ACCOUNT, "wrong.price"), "wrong", 20).await;
        let good = world.publish_like(event(ACCOUNT, "good"), "good", 5).await;
        world.advance(seconds(590)).await;
        hook.take();
        hook.answer(200);

        // The recall gets nowhere for a while.
        let is_stuck = |call: surehook_local::tap::Call| call.operation == "Query" && call.body.contains("\"F#");
        world.faults.set(move |call| is_stuck(call).then_some(Fault::Before));
        let job = world.start_job("recalls", wrong(false)).await;
        world.advance(minutes(5)).await;
        assert_eq!(hook.take_ids(), good);

        if is_canceled {
            world.operator().post(&format!("{job}/cancel"), json!({})).await.expect(200);
        }
        world.faults.clear();
        world.advance(minutes(20)).await;
        assert_eq!(hook.take_ids(), if is_canceled { wrong_ones } else { Vec::new() });
        assert_eq!(hook.log_of("pending").await.len(), 0);
    }
}

#[tokio::test]
async fn an_attempt_that_waits_for_its_token_until_the_recall_is_over_is_not_made() {
    let (world, tokens, gate) = (World::new().await, Endpoint::answering(200).await, Gate::default());
    let held = gate.clone();
    tokens.script(move |_| held.holding(Answer::body(200, r#"{"access_token": "t", "expires_in": 3600}"#)));
    let auth = json!({"type": "oauth2", "tokenUrl": tokens.url(), "clientId": "shop", "clientSecret": "secret"});
    let hook = world.hook_with(json!({"auth": auth})).await;
    world.pause_sender(true);
    let ids = world.publish_many(ACCOUNT, "e", 1).await;
    let (sender, batch) = (world.another_sender(0), sqs_event(&world.purge_queues()));
    world.start_job("recalls", json!({"account": ACCOUNT, "eventIds": ids})).await;

    let recall_meanwhile = async {
        eventually("the token is asked for", async || tokens.count() == 1).await;
        world.advance(seconds(5)).await;
        assert_eq!(hook.newest().await["canceled"], true);
        gate.open();
    };
    tokio::join!(sender.handle(batch), recall_meanwhile);
    assert_eq!(hook.count(), 0);
}

#[tokio::test]
async fn lifting_a_hold_while_the_recall_runs_lets_no_wrong_retry_out() {
    let world = World::with_policy(json!({"retryDelays": [600]})).await;
    let hook = world.subscribe(503).await;
    world.publish_like(event(ACCOUNT, "wrong.price"), "wrong", 20).await;
    let good = world.publish_like(event(ACCOUNT, "good"), "good", 5).await;
    world.settle().await;
    let hold = world.hold(json!({})).await;
    world.advance(minutes(15)).await;
    assert_eq!(hook.take().len(), 25);
    hook.answer(200);

    // The recall gets nowhere for a while.
    world.faults.set(|call| (call.operation == "Query" && call.body.contains("\"F#")).then_some(Fault::Before));
    world.start_job("recalls", wrong(false)).await;
    world.lift(&hold).await;
    assert_eq!(hook.take_ids(), good);
    world.faults.clear();
    world.advance(hours(2)).await;
    assert_eq!((hook.count(), hook.log_of("pending").await.len()), (0, 0));
}
