//! Deliveries are counted exactly, in the hour in which they were made, whatever becomes of them and their rows.

mod pages;
mod reading;

use surehook_local::tap::Fault;
use surehook_store::clock::Deadline;
use surehook_tests::*;

const ALL_TIME: &str = "since=2020-01-01";

#[tokio::test]
async fn an_hour_is_there_within_twenty_minutes_and_later_outcomes_go_to_it_within_a_day() {
    let world = World::with_policy(json!({"retryDelays": [60, 7200, 100_000]})).await;
    let (good, mended, dead) = (world.subscribe(200).await, world.subscribe(500).await, world.subscribe(500).await);
    let began = world.now();
    world.publish_many(ACCOUNT, "e", 4).await;
    world.advance(minutes(59)).await;
    let early = world.get("/v1/metrics").await.expect(200);
    assert!(time(&early["through"]) <= began && sums_of(&early) == [0; 5], "{early}");

    world.advance(minutes(21)).await;
    let series = world.get("/v1/metrics").await.expect(200);
    assert_eq!((time(&series["through"]), sums_of(&series)), (began + hours(1), [12, 4, 0, 8, 20]));

    mended.answer(200);
    world.advance(days(1)).await;
    assert_eq!(world.counted(&format!("&webhook={}", mended.id)).await, [4, 4, 0, 0, 12]);
    world.advance(days(2)).await;
    assert_eq!(world.counted(&format!("&webhook={}", dead.id)).await, [4, 0, 4, 0, 16]);

    let series = world.get(&format!("/v1/metrics?{ALL_TIME}")).await.expect(200);
    let with_deliveries = series["data"].as_array().unwrap().iter().filter(|point| point["deliveries"] != 0);
    assert_eq!(Vec::from_iter(with_deliveries.map(|point| time(&point["at"]))), [began]);
    assert_eq!(sums_of(&series)[4], (good.count() + mended.count() + dead.count()) as u64);
    assert!(world.items_with("byLog").iter().all(|hour| hour["due"].is_null()), "a finished hour is owed no work");
}

#[tokio::test]
async fn replays_pings_cancels_pauses_and_recalls_are_counted_and_a_repeated_publish_is_not() {
    let world = World::with_policy(json!({"retryDelays": [200_000]})).await;
    let hook = world.subscribe(500).await;
    for _ in 0..2 {
        world.publish_many(ACCOUNT, "e", 3).await;
    }
    world.settle().await;
    hook.steer(&hook.newest().await, "cancel").await.expect(200);
    world.delete("/v1/events/e-00000").await.expect(204);
    world.advance(minutes(80)).await;
    assert_eq!(world.counted("").await, [3, 0, 2, 1, 3]);

    // The waiting row is written only when its retry falls due, but it has failed from the pause on.
    hook.set_active(false).await;
    world.publish("missed").await;
    hook.set_active(true).await;
    hook.answer(200);
    world.advance(minutes(1)).await;
    assert_eq!(hook.replay(json!({})).await.len(), 2);
    hook.call("ping", json!({})).await.expect(202);
    for _ in 0..2 {
        world.advance(days(2)).await;
        assert_eq!(world.counted("").await, [6, 3, 3, 0, 6]);
    }
    assert_eq!(world.usage_lines(ALL_TIME).await, ["acme 4 6 6"]);
}

#[tokio::test]
async fn counts_outlive_trims_and_retention_and_keep_the_latency_of_dropped_attempts() {
    for policy in [json!({"preset": "compact", "keepFinished": 2}), json!({"retention": 60})] {
        let world = World::with_policy(policy.clone()).await;
        let hook = world.subscribe(200).await;
        let mut seen = std::collections::BTreeSet::new();
        hook.script(move |request| match seen.insert(request.header("webhook-id").to_owned()) {
            true => Answer::body(500, &error_page("it")).after(std::time::Duration::from_millis(150)),
            false => 200.into(),
        });
        for minute in 0..3 {
            world.publish_many(ACCOUNT, &format!("e{minute}"), 7).await;
            world.advance(minutes(1)).await;
        }
        world.advance(days(20)).await;
        assert!(hook.log().await.len() <= 2, "{policy}");
        assert_eq!(world.counted("").await, [21, 21, 0, 0, 42], "{policy}");

        let latency = world.get(&format!("/v1/metrics?{ALL_TIME}&step=day")).await.expect(200)["data"].take();
        let latency = &latency.as_array().unwrap().iter().find(|day| day["deliveries"] == 21).unwrap()["latencyMs"];
        assert!(
            latency["p95"].as_u64() >= Some(135) && latency["p50"].as_u64() <= latency["p95"].as_u64(),
            "{latency}"
        );
    }
}

#[tokio::test]
async fn a_deleted_subscription_stays_counted_with_what_waited_as_failed() {
    let world = World::new().await;
    let (_kept, gone) = (world.subscribe(200).await, world.subscribe(500).await);
    world.publish_many(ACCOUNT, "counted", 2).await;
    world.advance(minutes(80)).await;
    world.publish_many(ACCOUNT, "uncounted", 3).await;
    world.settle().await;
    world.delete(&gone.path).await.expect(204);
    world.advance(hours(1)).await;

    assert_eq!(world.items_with("wake").len(), 5);
    assert_eq!(world.counted(&format!("&webhook={}", gone.id)).await, [5, 0, 5, 0, gone.count() as u64]);
    assert_eq!(world.counted("").await[..4], [10, 5, 5, 0]);
}

#[tokio::test]
async fn a_deleted_account_stays_on_the_operators_bill_and_a_new_one_with_its_id_starts_from_nothing() {
    let world = World::new().await;
    let _hook = world.subscribe(200).await;
    world.publish_many(ACCOUNT, "e", 3).await;
    world.settle().await;
    world.delete("/v1/accounts/acme").await.expect(204);
    world.put("/v1/accounts/acme", json!({})).await.expect(201);
    let _hook = world.subscribe(200).await;
    world.publish("order.paid").await;
    world.advance(minutes(80)).await;

    assert_eq!(world.counted("").await, [1, 1, 0, 0, 1]);
    assert_eq!(world.usage_lines(ALL_TIME).await, ["acme 4 4 4"]);
    assert_eq!(sums_of(&world.get("/v1/admin/metrics").await.expect(200)), [4, 4, 0, 0, 4]);
    assert_eq!(world.items_with("byLog").len(), 1);
}

#[tokio::test]
async fn counts_are_kept_for_400_days() {
    let world = World::new().await;
    let _hook = world.subscribe(200).await;
    world.publish("order.paid").await;
    world.advance(days(399)).await;
    assert_eq!((world.counted("").await[0], world.usage_lines(ALL_TIME).await.len()), (1, 1));
    world.advance(days(40)).await;
    assert_eq!((world.counted("").await[0], world.usage_lines(ALL_TIME).await.len()), (0, 0));
    assert_eq!(["byLog", "usage", "counts"].map(|attribute| world.items_with(attribute).len()), [0; 3]);
}

#[tokio::test]
async fn a_sharded_hour_of_many_pages_is_counted_once_by_sweeps_that_overlap_die_and_run_out_of_time() {
    let world = World::with_policy(json!({"keepFinished": 1100})).await;
    world.shard(ACCOUNT).await;
    let hook = world.subscribe(200).await;
    for minute in 0..5 {
        world.publish_many(ACCOUNT, &format!("e{minute}"), 500).await;
        world.advance(minutes(1)).await;
    }
    world.advance(minutes(3)).await;
    assert_eq!((hook.count(), world.items_with("wake").len()), (2500, 1100));

    let [one, other] = [(); 2].map(|()| world.another_sweeper(70 * 60));
    let mut writes = 0;
    world.faults.set(move |call| {
        writes += u32::from(call.operation == "TransactWriteItems");
        (call.operation == "TransactWriteItems" && writes % 2 == 1).then_some(Fault::After)
    });
    for _ in 0..3 {
        tokio::join!(one.sweep(Deadline::after(seconds(0))), other.sweep(Deadline::after(seconds(0))));
    }
    world.faults.clear();
    world.advance(minutes(70)).await;
    assert_eq!(world.counted("").await, [2500, 2500, 0, 0, 2500]);
    assert_eq!(world.usage_lines(ALL_TIME).await, ["acme 2525 2500 2500"]);
}

#[tokio::test]
async fn an_attempt_whose_row_is_closed_and_trimmed_under_it_is_counted() {
    let world = World::with_policy(json!({"keepFinished": 0})).await;
    let gate = Gate::default();
    let hook = world.subscribe(gate.holding(200)).await;
    world.publish_many(ACCOUNT, "e", 1).await;
    eventually("the attempt is under way", async || hook.count() == 1).await;
    hook.steer(&hook.newest().await, "cancel").await.expect(200);
    world.another_sweeper(90).sweep(Deadline::after(seconds(50))).await;
    assert!(world.items_with("wake").is_empty());

    gate.open();
    world.advance(minutes(80)).await;
    assert_eq!(world.counted("").await, [1, 1, 0, 0, 1]);
}

#[tokio::test]
async fn an_upgrade_counts_what_the_logs_hold_and_what_comes_during_it() {
    let world = World::new().await.beside_the_release().await;
    let hook = world.subscribe(Answer::body(500, &error_page("it"))).await;
    world.publish_many(ACCOUNT, "e", 3).await;
    world.advance(minutes(2)).await;
    assert!(world.items_with("byLog").is_empty() && world.items_with("targets")[0]["id"].is_object());
    assert_eq!(world.get("/v1/metrics").await.expect(200)["data"], json!([]));

    hook.answer(200);
    world.finish_upgrade().await;
    world.publish("order.paid").await;
    world.advance(hours(1)).await;
    assert_eq!(world.counted("").await, [4, 4, 0, 0, 10]);
}

#[tokio::test]
async fn the_logs_of_each_earlier_format_are_counted() {
    for fixture in ["format-1", "format-2", "format-3"] {
        let world = Setup::on_fixture(fixture).start().await;
        world.pause_sender(true);
        let rows = world.list("/v1/deliveries").await;
        let attempts: u64 = rows.iter().map(|row| row["attempts"].as_u64().unwrap()).sum();
        world.advance(minutes(80)).await;
        let counted = world.counted("").await;
        assert!(attempts > 0, "{fixture}");
        assert_eq!((counted[0], counted[4]), (rows.len() as u64, attempts), "{fixture}");
    }
}
