//! What an account can do about waiting deliveries, and what it can find out about them.

use surehook_tests::*;

async fn slow_retries() -> (World, Hook) {
    let world = World::with_policy(json!({"retryDelays": [3600, 3600], "jitter": 0})).await;
    let hook = world.subscribe(500).await;
    (world, hook)
}

#[tokio::test]
async fn retry_makes_the_next_attempt_now_and_once_however_often_it_is_clicked() {
    let (world, hook) = slow_retries().await;
    world.publish("order.paid").await;
    let (row, gate) = (hook.newest().await, Gate::default());
    hook.answer(gate.holding(200));
    let (first, second) = tokio::join!(hook.steer(&row, "retry"), hook.steer(&row, "retry"));
    assert_eq!((&first.expect(202)["id"], &second.expect(202)["id"]), (&row["id"], &row["id"]));
    eventually("the attempt is under way", async || hook.count() == 2).await;
    assert_eq!(time(&hook.steer(&row, "retry").await.expect(202)["nextAttemptAt"]), world.now());
    gate.open();

    world.advance(days(1)).await;
    let log = hook.log().await;
    assert_eq!((hook.count(), each(&log, "status"), &log[0]["attempts"]), (2, vec!["delivered"], &json!(2)));
    hook.steer(&row, "retry").await.refused(409, "finished");
    hook.steer(&row, "cancel").await.refused(409, "finished");
}

#[tokio::test]
async fn retry_leaves_an_attempt_that_could_begin_before_a_slow_write_has_landed() {
    let world = World::with_policy(json!({"retryDelays": [15, 3600], "jitter": 0})).await;
    let hook = world.subscribe(500).await;
    world.publish("order.paid").await;
    let row = hook.newest().await;
    assert_eq!(hook.steer(&row, "retry").await.expect(202)["nextAttemptAt"], row["nextAttemptAt"]);
    world.settle().await;
    assert_eq!(hook.count(), 1);
    world.advance(seconds(16)).await;
    assert_eq!(hook.count(), 2);
}

#[tokio::test]
async fn a_canceled_delivery_is_left_out_of_bulk_replays_even_once_it_is_trimmed() {
    for keep in [10, 0] {
        let (world, hook) = slow_retries().await;
        world.set_policy(json!({"retryDelays": [3600], "keepFinished": keep})).await;
        let [canceled, failed] = [world.publish("a").await, world.publish("a").await];
        let row = hook.log().await.remove(1);
        let answer = hook.steer(&row, "cancel").await.expect(200);
        assert_eq!((text(&answer["status"]), &answer["canceled"]), ("failed", &json!(true)));
        assert!(text(&answer["error"]).starts_with("canceled") && text(&answer["lastError"]).contains("500"));
        assert_eq!(hook.steer(&row, "cancel").await.expect(200), answer);
        hook.steer(&row, "retry").await.refused(409, "finished");

        world.advance(hours(2)).await;
        assert_eq!((hook.count(), hook.log().await.len()), (3, keep.min(2)));
        hook.answer(200);
        assert_eq!(hook.replay(json!({"include": ["failed", "missed", "pending", "delivered"]})).await, [failed]);
        assert_eq!(hook.replay(json!({"eventIds": [canceled]})).await, [canceled]);
    }
}

#[tokio::test]
async fn an_attempt_that_a_cancel_overtakes_is_still_recorded() {
    for (status, outcome, canceled) in [(200, "delivered", false), (500, "failed", true)] {
        let ((world, hook), gate) = (slow_retries().await, Gate::default());
        hook.answer(gate.holding(status));
        world.publish_many(ACCOUNT, "e", 1).await;
        eventually("the attempt is under way", async || hook.count() == 1).await;
        hook.steer(&hook.newest().await, "cancel").await.expect(200);
        gate.open();
        world.advance(days(1)).await;
        let row = hook.newest().await;
        assert_eq!(
            json!([row["status"], row["canceled"], row["attempts"], hook.count()]),
            json!([outcome, canceled, 1, 1])
        );
    }
}

#[tokio::test]
async fn canceled_deliveries_free_their_room_under_max_waiting() {
    let world = World::with_policy(json!({"retryDelays": [86_400], "maxWaiting": 150})).await;
    let hook = world.subscribe(500).await;
    world.publish_many(ACCOUNT, "a", 150).await;
    world.advance(minutes(10)).await;
    for row in &hook.log().await[..20] {
        hook.steer(row, "cancel").await.expect(200);
    }
    world.publish_many(ACCOUNT, "b", 20).await;
    world.advance(minutes(10)).await;
    assert_eq!(hook.log_of("pending").await.len(), 150);
}

#[tokio::test]
async fn a_replay_counts_what_is_pending_and_brings_it_forward_only_if_asked() {
    let (world, hook) = slow_retries().await;
    world.publish_many(ACCOUNT, "failed", 2).await;
    world.advance(hours(3)).await;
    let pending = world.publish_many(ACCOUNT, "pending", 3).await;
    world.advance(minutes(1)).await;
    hook.answer(200);
    let run = async |fields: Value| {
        hook.take();
        let path = hook.start_replay(fields).await;
        world.advance(minutes(1)).await;
        let job = world.get(&path).await.expect(200);
        (["matched", "queued", "retried", "leftPending"].map(|name| job[name].as_u64().unwrap()), hook.take_ids())
    };
    assert_eq!(run(json!({"dryRun": true})).await, ([2, 0, 0, 3], vec![]));
    assert_eq!(run(json!({"dryRun": true, "include": ["failed", "pending"]})).await, ([5, 0, 0, 0], vec![]));
    assert_eq!(run(json!({})).await.0, [2, 2, 0, 3]);
    assert_eq!(run(json!({"include": ["failed", "pending"]})).await, ([3, 0, 3, 0], pending));
    world.advance(days(1)).await;
    assert_eq!((hook.count(), hook.log().await.len()), (0, 7));
}

#[tokio::test]
async fn a_full_backlog_is_brought_forward_before_what_it_pushed_out() {
    let world = World::with_policy(json!({"retryDelays": [86_400], "maxWaiting": 120})).await;
    let hook = world.subscribe(500).await;
    let ids = world.publish_many(ACCOUNT, "e", 300).await;
    world.advance(minutes(10)).await;
    hook.answer(200);
    hook.take();
    let path = hook.start_replay(json!({"include": ["failed", "pending"]})).await;
    world.advance(minutes(10)).await;
    let job = world.get(&path).await.expect(200);
    assert_eq!(
        (json!([job["status"], job["queued"], job["retried"]]), hook.take_ids()),
        (json!(["done", 180, 120]), ids)
    );
}

#[tokio::test]
async fn bringing_forward_does_not_slow_a_backlog_under_a_rate_limit() {
    let world = World::new().await;
    let hook = world.subscribe_with(Endpoint::answering(200).await, json!({"rateLimit": 1})).await;
    world.publish_many(ACCOUNT, "e", 60).await;
    world.settle().await;
    hook.start_replay(json!({"include": ["pending"]})).await;
    world.advance(seconds(62)).await;
    assert_eq!(hook.count(), 60);
}

#[tokio::test]
async fn a_failed_row_names_the_delivery_that_resolved_it() {
    let world = World::with_policy(json!({"retryDelays": []})).await;
    let hook = world.subscribe(500).await;
    let event = world.publish("a").await;
    let first = hook.newest().await;
    hook.steer(&first, "redeliver").await.expect(202);
    world.settle().await;
    assert!(hook.log().await.iter().all(|row| row["resolvedBy"].is_null()));

    hook.answer(200);
    let good = hook.steer(&first, "redeliver").await.expect(202)["id"].take();
    world.settle().await;
    hook.answer(500);
    hook.steer(&first, "redeliver").await.expect(202);
    world.settle().await;
    for path in ["/v1/deliveries".to_owned(), format!("/v1/events/{event}/deliveries")] {
        let resolvers: Vec<_> = world.list(&path).await.iter().map(|row| row["resolvedBy"].clone()).collect();
        assert_eq!(json!(resolvers), json!([null, null, good, good]), "{path}");
    }
    assert_eq!(world.get(&format!("/v1/deliveries/{}", text(&first["id"]))).await.expect(200)["resolvedBy"], good);
}

#[tokio::test]
async fn stats_count_the_log_and_say_when_there_is_more() {
    let (world, hook) = slow_retries().await;
    let stats = async |query: &str| {
        let stats = world.get(&format!("{}/stats?{query}", hook.path)).await.expect(200);
        json!([stats["delivered"], stats["failed"], stats["pending"], stats["truncated"]])
    };
    world.publish_many(ACCOUNT, "failed", 2).await;
    let later = world.advance(hours(3)).await;
    world.publish("pending").await;
    hook.answer(200);
    world.publish_many(ACCOUNT, "delivered", 3).await;
    world.settle().await;
    assert_eq!(stats("").await, json!([3, 2, 1, false]));
    assert_eq!(stats(&format!("since={later}")).await, json!([3, 0, 1, false]));
    assert_eq!(stats(&format!("until={}", later - hours(1))).await, json!([0, 2, 0, false]));
    world.get(&format!("{}/stats?since=2026-01-02&until=2026-01-01", hook.path)).await.refused(422, "until");

    world.pause_sender(true);
    world.publish_many(ACCOUNT, "many", 1994).await;
    assert_eq!(stats("").await, json!([3, 2, 1995, false]));
    world.publish_many(ACCOUNT, "more", 1).await;
    // The two oldest share a millisecond, and are left for the next call together.
    assert_eq!(stats("").await, json!([3, 0, 1996, true]));
    let counted_since = world.get(&format!("{}/stats", hook.path)).await.expect(200)["countedSince"].take();
    assert_eq!(stats(&format!("until={}", text(&counted_since))).await, json!([0, 2, 0, false]));
}

#[tokio::test]
async fn stats_are_truncated_where_the_log_has_lost_rows_of_the_range() {
    for policy in [json!({"retention": 86_400}), json!({"keepFinished": 2})] {
        let world = World::with_policy(policy.clone()).await;
        let hook = world.subscribe(200).await;
        let stats = async |query: &str| {
            let stats = world.get(&format!("{}/stats?{query}", hook.path)).await.expect(200);
            json!([stats["delivered"], stats["truncated"], stats["countedSince"]])
        };
        world.publish("first").await;
        world.advance(minutes(5)).await;
        assert_eq!(stats("since=2020-01-01").await, json!([1, false, null]), "{policy}");

        world.advance(days(2)).await;
        world.publish("second").await;
        let later = world.advance(minutes(5)).await;
        world.publish("third").await;
        world.advance(minutes(5)).await;
        assert_eq!(stats("since=2020-01-01").await, json!([2, true, null]), "{policy}");
        assert_eq!(stats(&format!("since={later}")).await, json!([1, false, null]), "{policy}");
        assert_eq!(stats("").await, json!([2, false, null]), "{policy}");
    }
}

#[tokio::test]
async fn an_old_secret_shows_its_end_and_can_be_dropped() {
    let world = World::new().await;
    let hook = world.subscribe(200).await;
    assert!(hook.fetch().await["oldSecretUntil"].is_null());
    let new = hook.call("rotate-secret", json!({})).await.expect(200);
    assert_eq!(time(&world.list("/v1/webhooks").await[0]["oldSecretUntil"]), world.now() + hours(24));
    for _ in 0..2 {
        hook.call("drop-old-secret", json!({})).await.expect(204);
    }
    world.publish("a").await;
    let request = hook.take().remove(0);
    assert!(request.verifies_with(text(&new["secret"])) && !request.verifies_with(&hook.secret));
    assert!(hook.fetch().await["oldSecretUntil"].is_null());
}

#[tokio::test]
async fn an_account_lists_and_cancels_its_replays() {
    let world = World::new().await;
    let (hook, ids) = world.subscribe_after_missing(3).await;
    let [first, second] = [hook.start_replay(json!({})).await, hook.start_replay(json!({})).await];
    let [first, second] = [first, second].map(|path| path.replace("replays", "jobs"));
    for _ in 0..2 {
        assert_eq!(world.post(&format!("{first}/cancel"), json!({})).await.expect(200)["status"], "canceled");
    }
    world.advance(minutes(2)).await;
    assert_eq!(hook.take_ids(), ids);
    world.post(&format!("{second}/cancel"), json!({})).await.refused(409, "over");

    let jobs = world.list("/v1/jobs?limit=1").await;
    let jobs: Vec<_> =
        jobs.iter().map(|job| json!([job["kind"], job["status"], job["matched"], job["webhookId"]])).collect();
    assert_eq!(json!(jobs), json!([["replay", "done", 3, hook.id], ["replay", "canceled", 0, hook.id]]));
    assert_eq!(world.operator().list("/v1/jobs").await.len(), 0);
}
