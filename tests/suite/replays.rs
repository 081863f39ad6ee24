//! Redelivery, replay by event, and bulk replay.

use std::collections::HashSet;

use surehook_local::tap::Fault;
use surehook_store::clock::Deadline;
use surehook_tests::*;

#[tokio::test]
async fn a_failed_delivery_is_sent_again_on_request_as_a_new_row() {
    let world = World::with_policy("compact").await;
    let hook = world.subscribe(500).await;
    let event = world.publish("order.paid").await;
    world.advance(days(1)).await;
    let failed = hook.newest().await;
    hook.answer(200);
    hook.take();

    let new = world.post(&format!("/v1/deliveries/{}/redeliver", text(&failed["id"])), json!({})).await.expect(202);
    assert_eq!([&new["eventId"], &new["trigger"], &new["status"]], [&event, "replay", "pending"]);
    world.settle().await;
    let mut log = hook.log().await;
    assert_eq!(log[1]["resolvedBy"].take(), new["id"]);
    assert_eq!((&log[0]["id"], text(&log[0]["status"]), &log[1]), (&new["id"], "delivered", &failed));
    assert_eq!(hook.take_ids(), [event]);
}

#[tokio::test]
async fn a_single_replay_is_logged_after_a_resend_that_a_faster_clock_made() {
    let world = World::new().await;
    let hook = world.subscribe(200).await;
    let event = world.publish("order.paid").await;
    world.advance(minutes(1)).await;
    hook.start_replay(json!({"eventIds": [event]})).await;
    world.another_sweeper(8).sweep(Deadline::after(minutes(1))).await;

    let single = world.post(&format!("/v1/webhooks/events/{event}/replay"), json!({})).await.expect(202);
    world.advance(minutes(1)).await;
    let log = hook.log().await;
    assert_eq!((log.len(), &log[0]["id"]), (3, &single["data"][0]["id"]));
}

#[tokio::test]
async fn an_event_is_replayed_to_each_active_match_or_to_the_one_named() {
    let world = World::new().await;
    let event = world.publish("order.paid").await;
    let (matching, off) = (world.subscribe(200).await, world.subscribe(200).await);
    let other = world.subscribe_with(Endpoint::answering(200).await, json!({"events": ["other"]})).await;
    off.set_active(false).await;

    let path = format!("/v1/webhooks/events/{event}/replay");
    let rows = world.send("POST", &path, "").await.expect(202)["data"].take();
    assert_eq!(each(rows.as_array().unwrap(), "webhookId"), [&matching.id]);
    world.post(&path, json!({"webhook": other.id})).await.expect(202);
    world.post(&path, json!({"webhook": "nope"})).await.refused(404, "nope");
    world.other_account("globex").await.post(&path, json!({})).await.refused(404, &event);
    world.settle().await;
    assert_eq!([matching.count(), off.count(), other.count()], [1, 0, 1]);
}

#[tokio::test]
async fn include_picks_events_by_what_became_of_them_even_once_trimmed() {
    for keep in [json!(null), json!(0)] {
        let world = World::with_policy(json!({"retryDelays": [], "keepFinished": keep})).await;
        let publish = async |id: &str, kind: &str| {
            world.post("/v1/events", json!({"account": ACCOUNT, "type": kind, "id": id, "data": 1})).await.expect(202);
            world.advance(minutes(1)).await
        };
        let resend = async |id: &str| {
            world.post(&format!("/v1/webhooks/events/{id}/replay"), json!({})).await.expect(202);
            world.settle().await;
        };
        publish("before", "order.paid").await;
        let hook = world.subscribe_with(Endpoint::answering(200).await, json!({"events": ["order.*"]})).await;
        publish("delivered", "order.paid").await;
        publish("relapsed", "order.paid").await;
        publish("unwanted", "user.left").await;
        hook.answer(500);
        resend("relapsed").await;
        hook.call("ping", json!({})).await.expect(202);
        let middle = publish("mended", "order.paid").await;
        publish("failed", "order.void").await;
        hook.set_active(false).await;
        publish("missed", "order.paid").await;
        publish("missed-too", "order.paid").await;
        hook.set_active(true).await;
        hook.answer(200);
        resend("mended").await;

        assert_eq!(hook.replay(json!({"include": ["delivered"]})).await, ["before", "delivered", "mended"]);
        assert_eq!(hook.replay(json!({"type": "order.void"})).await, ["failed"]);
        let until = (middle + minutes(1)).to_string();
        assert_eq!(hook.replay(json!({"since": middle.to_string(), "until": until})).await, ["missed"]);
        assert_eq!(hook.replay(json!({})).await, ["missed-too", "relapsed"]);
        assert!(hook.replay(json!({})).await.is_empty());
    }
}

#[tokio::test]
async fn a_replay_by_ids_queues_each_once_and_reports_the_unknown() {
    let world = World::new().await;
    let hook = world.subscribe(200).await;
    let ids = world.publish_many(ACCOUNT, "e", 3).await;
    world.settle().await;
    hook.take();
    let path = hook.start_replay(json!({"eventIds": [ids[2], "nope", ids[0], ids[2]]})).await;
    world.settle().await;
    let replay = world.get(&path).await.expect(200);
    assert_eq!(
        [&replay["status"], &replay["queued"], &replay["notFound"]],
        [&json!("done"), &json!(2), &json!(["nope"])]
    );
    assert_eq!(hook.take_ids(), [ids[0].as_str(), &ids[2]]);

    for (fields, words) in [
        (json!({}), "since: "),
        (json!({"since": "soon"}), "since: "),
        (json!({"since": "2026-02-01", "until": "2026-01-01"}), "until: "),
        (json!({"since": "2026-02-01", "include": []}), "include: "),
        (json!({"since": "2026-02-01", "include": ["lost"]}), "include[0]: "),
        (json!({"since": "2026-02-01", "eventIds": ["a"]}), "eventIds: "),
        (json!({"eventIds": vec!["a"; 1001]}), "eventIds: "),
    ] {
        hook.call("replay", fields).await.refused(422, words);
    }
}

#[tokio::test]
async fn a_replay_for_one_account_does_nothing_for_another() {
    let world = World::new().await;
    let globex = world.other_account("globex").await;
    let stranger = globex.subscribe(200).await;
    stranger.set_active(false).await;
    world.publish_many("globex", "e", 8).await;
    stranger.set_active(true).await;
    let (hook, ids) = world.subscribe_after_missing(3).await;

    assert_eq!(hook.replay(json!({"include": ["failed", "missed", "delivered"]})).await, ids);
    assert_eq!((stranger.count(), stranger.log().await.len()), (0, 0));
    globex.get(&hook.start_replay(json!({})).await).await.refused(404, "replay");
}

#[tokio::test]
#[ignore = "slow at this size"]
async fn ten_thousand_missed_events_are_replayed_across_a_restart() {
    let world = World::with_policy("full").await;
    let (hook, ids) = world.subscribe_after_missing(10_000).await;
    let path = hook.start_replay(json!({})).await;
    let sweeper = world.local.sweeper.clone();
    let sweep = tokio::spawn(async move { sweeper.sweep(Deadline::after(hours(1))).await });
    eventually("the middle", async || world.get(&path).await.json["queued"].as_u64() > Some(3000)).await;
    sweep.abort();
    let world = world.restart().await;
    assert_eq!(world.get(&path).await.expect(200)["status"], "running");
    world.settle().await;

    let replay = world.get(&path).await.expect(200);
    assert_eq!((text(&replay["status"]), &replay["queued"]), ("done", &json!(10_000)));
    let log = hook.log_of("delivered").await;
    let mut logged = each(&log, "eventId");
    logged.sort();
    assert_eq!(logged, ids);
    assert!(hook.log_of("pending").await.is_empty());
    assert_eq!(hook.take_ids().into_iter().collect::<HashSet<_>>(), ids.into_iter().collect());
}

#[tokio::test]
async fn a_replay_that_dies_anywhere_queues_each_event_once() {
    for fault in [Fault::Before, Fault::After] {
        for survives in 0.. {
            let world = World::with_policy(json!({"keepFinished": 0})).await;
            let (hook, ids) = world.subscribe_after_missing(2).await;
            let path = hook.start_replay(json!({})).await;
            let died = world.faults.kill("sweeper", survives, fault);
            world.settle().await;
            // The trim beside the resumed slice comes between its look at a pointer and its writing of the row.
            world.faults.set_async(|call| {
                let delay = match (call.function, call.operation) {
                    ("sweeper", "PutItem") if call.body.contains("trigger") => 200,
                    ("sweeper", "PutItem") if call.body.contains(r#""trimmed":{"S""#) => 80,
                    _ => 0,
                };
                Box::pin(async move {
                    tokio::time::sleep(std::time::Duration::from_millis(delay)).await;
                    None
                })
            });
            world.advance(minutes(10)).await;
            assert_eq!(hook.take_ids(), ids, "{fault:?} after {survives}");
            assert_eq!(world.get(&path).await.expect(200)["queued"], 2, "{fault:?} after {survives}");
            if !*died.lock().unwrap() {
                break;
            }
        }
    }
}

#[tokio::test]
async fn overlapping_sweeps_queue_each_event_once() {
    let world = World::new().await;
    let (hook, ids) = world.subscribe_after_missing(230).await;
    let path = hook.start_replay(json!({})).await;
    futures::future::join_all((0..3).map(|_| world.local.sweeper.sweep(Deadline::after(minutes(1))))).await;
    world.advance(minutes(10)).await;
    assert_eq!((hook.take_ids(), &world.get(&path).await.expect(200)["queued"]), (ids, &json!(230)));
}

#[tokio::test]
async fn an_event_that_was_still_being_published_is_replayed_too() {
    let world = World::new().await;
    let hook = world.subscribe(200).await;
    hook.set_active(false).await;
    // Its feed entry is held up until the replay has passed its place.
    let (release, held) = tokio::sync::oneshot::channel::<()>();
    let (reached, is_held) = tokio::sync::oneshot::channel();
    let mut gate = Some((held, reached));
    world.faults.set_async(move |call| {
        let gate = gate.take_if(|_| call.operation == "PutItem" && call.body.contains("\"F#"));
        Box::pin(async move {
            let (held, reached) = gate?;
            reached.send(()).unwrap();
            held.await.ok().and(None)
        })
    });
    let (ids, ()) = tokio::join!(world.publish_many(ACCOUNT, "e", 1), async {
        is_held.await.unwrap();
        hook.set_active(true).await;
        assert!(hook.replay(json!({})).await.is_empty());
        release.send(()).unwrap();
    });
    world.advance(minutes(2)).await;
    assert_eq!(hook.take_ids(), ids);
}

#[tokio::test]
async fn a_replay_fails_when_its_subscription_is_turned_off() {
    let world = World::new().await;
    let (hook, _) = world.subscribe_after_missing(3).await;
    let path = hook.start_replay(json!({})).await;
    hook.set_active(false).await;
    world.settle().await;
    let replay = world.get(&path).await.expect(200);
    assert!(replay["status"] == "failed" && text(&replay["error"]).contains("turned off"), "{replay}");
    assert_eq!(hook.count(), 0);
}

#[tokio::test]
async fn the_latest_replay_counts_even_if_an_earlier_one_ran_on_a_fast_clock() {
    let world = World::with_policy(json!({"retryDelays": []})).await;
    let hook = world.subscribe(500).await;
    let id = world.publish("a").await;
    world.settle().await;

    world.pause_sender(true);
    hook.start_replay(json!({"include": ["failed"]})).await;
    world.another_sweeper(9).sweep(Deadline::after(minutes(1))).await;
    world.another_sender(9).handle(sqs_event(&world.purge_queues())).await;
    world.pause_sender(false);
    assert_eq!(hook.log_of("failed").await.len(), 2);

    hook.answer(200);
    assert_eq!(hook.replay(json!({"include": ["failed"]})).await, [id]);
    assert_eq!(hook.replay(json!({"include": ["failed"]})).await, [""; 0]);
}

#[tokio::test]
async fn a_row_that_failed_and_was_trimmed_before_its_publish_was_repeated_arrives_once() {
    let world = World::with_policy(json!({"retryDelays": [], "keepFinished": 1})).await;
    let hook = world.subscribe(500).await;
    let event = json!({"account": ACCOUNT, "type": "a", "id": "late", "data": 1});
    world.faults.set(|call| call.body.contains("F#").then_some(Fault::Before));
    world.post("/v1/events", event.clone()).await.expect(503);
    world.faults.clear();
    world.advance(minutes(80)).await;
    assert_eq!(hook.take_ids(), ["late"]);
    hook.answer(200);
    let newer = world.publish("a").await;
    world.advance(minutes(5)).await;
    assert_eq!((hook.take_ids(), hook.log().await.len()), (vec![newer], 1));

    world.post("/v1/events", event).await.expect(202);
    world.advance(minutes(5)).await;
    world.publish("a").await;
    world.advance(minutes(5)).await;
    hook.start_replay(json!({"include": ["failed"]})).await;
    world.advance(minutes(5)).await;
    assert_eq!(hook.take_ids().iter().filter(|id| *id == "late").count(), 1);
}

#[tokio::test]
async fn a_replay_after_a_pause_waits_for_the_attempts_that_were_under_way() {
    // Under `compact`, a trim closes the rows of the pause.
    for policy in ["default", "compact"] {
        let world = World::with_policy(policy).await;
        let (hook, gate) = (world.subscribe(200).await, Gate::default());
        let held = gate.clone();
        hook.script(move |request| held.holding(if request.header("webhook-id") == "e-00000" { 500 } else { 200 }));
        let ids = world.publish_many(ACCOUNT, "e", 10).await;
        eventually("the attempts are under way", async || hook.count() == 10).await;

        hook.set_active(false).await;
        hook.set_active(true).await;
        let replay = hook.start_replay(json!({})).await;
        world.local.sweeper.sweep(Deadline::after(minutes(1))).await;
        assert_eq!(hook.take_ids(), ids);
        hook.answer(200);
        gate.open();
        world.advance(minutes(3)).await;
        assert_eq!(hook.take_ids(), ["e-00000"], "{policy}");
        let replay = world.get(&replay).await.expect(200);
        assert_eq!(json!([replay["status"], replay["queued"]]), json!(["done", 1]));
    }
}

#[tokio::test]
async fn an_event_that_is_in_the_feed_twice_is_counted_once() {
    let (world, gate) = (World::new().await, Gate::default());
    let hook = world.subscribe(200).await;
    hook.set_active(false).await;
    world.faults.hold(&gate, |call| call.function == "api" && call.body.contains("\"F#"));
    let delay = async {
        eventually("the event is stored", async || !world.items_with("targets").is_empty()).await;
        world.advance(seconds(25)).await;
        gate.open();
    };
    tokio::join!(world.publish("a"), delay);
    assert_eq!(world.items_with("position").len(), 2);

    hook.set_active(true).await;
    world.advance(minutes(1)).await;
    let dry_run = hook.start_replay(json!({"dryRun": true})).await;
    world.settle().await;
    let dry_run = world.get(&dry_run).await.expect(200);
    assert_eq!(dry_run["matched"], 1, "{dry_run}");
}
