//! The metrics that the alarms and the dashboard read.

use surehook_tests::*;

#[tokio::test]
async fn the_sender_counts_attempts_and_outcomes() {
    let world = World::with_policy(json!({"retryDelays": [60], "jitter": 0})).await;
    let _hooks = [world.subscribe(200).await, world.subscribe(500).await, world.subscribe(Answer::HangUp).await];
    world.publish("order.paid").await;
    world.advance(minutes(2)).await;

    let metrics = &world.local.sender.cx.metrics;
    let line = metrics.take("prod", world.now()).unwrap();
    for (name, count) in
        [("Attempts", 5), ("Delivered", 1), ("Failed", 2), ("AttemptsUnanswered", 2), ("Silence", 2 - 3)]
    {
        assert_eq!(line[name], count, "{name}");
    }
    assert_eq!(line["AttemptLateness"], json!([0, 0, 0, 0, 0]));
    let directive = &line["_aws"]["CloudWatchMetrics"][0];
    assert_eq!((&directive["Dimensions"], &line["Stack"]), (&json!([["Stack"]]), &json!("prod")));
    assert!(each(directive["Metrics"].as_array().unwrap(), "Name").iter().all(|name| !line[name].is_null()));
    assert_eq!(metrics.take("prod", world.now()), None);
}

#[tokio::test]
async fn silence_counts_each_subscription_once_a_minute_and_none_that_is_long_dead() {
    let world = World::with_policy(json!({"retryDelays": []})).await;
    let _hooks = [world.subscribe(Answer::HangUp).await, world.subscribe(Answer::HangUp).await];
    for (prefix, silence) in [("a", json!(2)), ("b", json!(2)), ("c", Value::Null)] {
        world.publish_many(ACCOUNT, prefix, 30).await;
        world.advance(minutes(40)).await;
        assert_eq!(world.local.sender.cx.metrics.take("prod", world.now()).unwrap()["Silence"], silence);
    }
}
