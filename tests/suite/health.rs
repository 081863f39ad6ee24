//! What attempts do to their subscription: its failure clock, its rest and its rate limit.

use std::time::Duration;

use surehook_tests::*;

#[tokio::test]
async fn an_endpoint_that_fails_every_other_time_is_written_twice_a_minute_at_most() {
    let world = World::with_policy(json!({"retryDelays": []})).await;
    let (hook, mut statuses) = (world.subscribe(200).await, [500, 200].into_iter().cycle());
    hook.script(move |_| statuses.next().unwrap().into());
    let writes = world.faults.count(|call| call.operation == "PutItem" && call.body.contains("sub#"));
    for _ in 0..36 {
        world.publish("order.paid").await;
        world.advance(seconds(5)).await;
    }
    assert_eq!(writes(), 2 * 3);

    hook.answer(500);
    world.publish("order.paid").await;
    assert_eq!(time(&hook.fetch().await["failingSince"]), world.now());
}

#[tokio::test]
async fn an_answer_from_the_old_url_says_nothing_about_the_new_one() {
    for status in [410, 500] {
        let (world, gate) = (World::with_policy("standard").await, Gate::default());
        let (hook, new) = (world.subscribe(gate.holding(status)).await, Endpoint::answering(200).await);
        world.publish_many(ACCOUNT, "e", 1).await;
        eventually("it is under way", async || hook.count() == 1).await;
        world.patch(&hook.path, json!({"url": new.url()})).await.expect(200);
        gate.open();
        world.settle().await;
        let shown = hook.fetch().await;
        assert_eq!((&shown["active"], &shown["failingSince"]), (&json!(true), &Value::Null), "{status}");
        world.advance(minutes(1)).await;
        assert_eq!(new.count(), 1);
    }
}

#[tokio::test]
async fn one_time_out_does_not_stop_a_backlog_that_is_getting_through() {
    // A burst that has just come, and the middle of one that has waited.
    for (waited, hanging, passing) in [(0, 0, 1), (60, 100, 300)] {
        let mut setup = Setup::new(&[]);
        setup.options.egress.usual_timeout = Duration::from_secs(4);
        let world = setup.start().await;
        let hook = world.subscribe(Answer::Hang).await;
        world.pause_sender(true);
        world.publish_many(ACCOUNT, "e", 400).await;
        world.advance(seconds(waited)).await;
        let messages = world.purge_queues();
        let send = async |index: usize| world.another_sender(0).handle(sqs_event(&messages[index..=index])).await;
        tokio::join!(send(hanging), async {
            eventually("it hangs", async || hook.count() == 1).await;
            hook.answer(200);
            send(passing).await
        });
        send(399).await;
        assert_eq!(hook.log_of("delivered").await.len(), 2, "after {waited} s");
    }
}

#[tokio::test]
async fn changing_the_limit_or_pausing_does_not_open_a_second_again() {
    let world = World::new().await;
    let hook = world.subscribe_with(Endpoint::answering(200).await, json!({"rateLimit": 10})).await;
    for (prefix, changes) in [
        ("a", vec![]),
        ("b", vec![json!({"rateLimit": 9})]),
        ("c", vec![json!({"active": false}), json!({"active": true})]),
    ] {
        for change in changes {
            world.patch(&hook.path, change).await.expect(200);
        }
        world.publish_many(ACCOUNT, prefix, 10).await;
        world.settle().await;
        assert_eq!(hook.count(), 10, "{prefix}");
    }
    world.advance(seconds(1)).await;
    assert_eq!(hook.count(), 19);
}
