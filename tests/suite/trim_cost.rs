//! A trim reads what has changed, and its counts still end up right. The benchmark has the larger logs.

use surehook_local::tap::Fault;
use surehook_tests::*;

#[tokio::test]
#[ignore = "slow at this size"]
async fn one_more_event_reads_little_more_beside_a_long_log() {
    for bound in ["keepFinished", "maxWaiting"] {
        for (most_of_few, most_of_many) in [(10_000, 10_000), (100, 2000)] {
            let (few, many) =
                (reads_beside(100, bound, most_of_few).await, reads_beside(2000, bound, most_of_many).await);
            assert!(many <= 3.0 * few, "{bound} {most_of_many}: {few} read units beside 100 rows, {many} beside 2,000");
        }
    }
}

#[tokio::test]
async fn max_waiting_applies_when_it_is_set_again() {
    let policy = |most: Option<u64>| json!({"maxWaiting": most, "retryDelays": [86_400]});
    let world = World::with_policy(policy(Some(20))).await;
    let hook = world.subscribe(500).await;
    for (prefix, most, waiting) in [("a", Some(20), 10), ("b", None, 20), ("c", Some(5), 5)] {
        world.set_policy(policy(most)).await;
        world.publish_many(ACCOUNT, prefix, 10).await;
        world.advance(minutes(10)).await;
        assert_eq!(hook.log_of("pending").await.len(), waiting, "{most:?}");
    }
    world.set_policy(policy(None)).await;
    world.advance(minutes(10)).await;
    world.set_policy(policy(Some(2))).await;
    world.settle().await;
    assert_eq!(each(&hook.log_of("pending").await, "eventId"), ["c-00009", "c-00008"]);
}

#[tokio::test]
async fn a_row_that_a_repeated_publish_adds_far_back_is_counted() {
    let world = World::with_policy(json!({"maxWaiting": 2, "retryDelays": [86_400]})).await;
    let hook = world.subscribe(500).await;
    let late = json!({"account": ACCOUNT, "type": "a", "id": "late", "data": 1});
    world.faults.set(|call| (call.function == "api" && call.body.contains("\"L#")).then_some(Fault::Before));
    world.post("/v1/events", late.clone()).await.expect(503);
    world.faults.clear();
    world.advance(minutes(5)).await;
    world.publish_many(ACCOUNT, "e", 2).await;
    world.advance(minutes(30)).await;

    world.post("/v1/events", late).await.expect(202);
    world.advance(minutes(5)).await;
    assert_eq!(each(&hook.log_of("failed").await, "eventId"), ["late"]);
}

#[tokio::test]
async fn rows_that_finish_long_after_they_were_counted_are_trimmed() {
    let world = World::with_policy(json!({"keepFinished": 3, "retryDelays": [7200]})).await;
    let hook = world.subscribe(500).await;
    world.publish_many(ACCOUNT, "e", 250).await;
    world.advance(hours(1)).await;
    hook.answer(200);
    world.advance(hours(2)).await;
    assert_eq!(each(&hook.log().await, "status"), ["delivered"; 3]);
}
