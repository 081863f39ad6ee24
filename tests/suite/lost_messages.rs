//! New rows have no entries in the due index, and long retries are woken without a write. Neither is ever lost.

use surehook_local::tap::Fault;
use surehook_store::clock::Deadline;
use surehook_tests::*;
use tokio::sync::watch::Sender;

fn rows_without_entry(world: &World) -> usize {
    let waiting = world.items_with("wake").into_iter().filter(|row| row["state"]["M"]["pending"].is_object());
    waiting.filter(|row| row["due"].is_null()).count()
}

/// Publishes, and loses the messages.
async fn lose(world: &World, account: &str, count: usize) -> Vec<String> {
    world.pause_sender(true);
    let ids = world.publish_many(account, &format!("e{}", world.now().millis()), count).await;
    world.purge_queues();
    world.pause_sender(false);
    ids
}

fn fail_sends(world: &World, function: &'static str, fault: Fault) {
    world.faults.set(move |call| (call.function == function && call.operation == "SendMessageBatch").then_some(fault));
}

/// The API's rows wait until the gate is sent `true`, and its messages are lost.
fn hold_up_rows(world: &World) -> Sender<bool> {
    let gate = Sender::new(false);
    let kept = gate.clone();
    world.faults.set_async(move |call| {
        let opened = (call.function == "api" && call.body.contains("\"L#")).then(|| kept.subscribe());
        let lost = (call.function == "api" && call.operation == "SendMessageBatch").then_some(Fault::Lost);
        Box::pin(async move {
            if let Some(mut opened) = opened {
                opened.wait_for(|is_open| *is_open).await.unwrap();
            }
            lost
        })
    });
    gate
}

#[tokio::test]
async fn a_first_message_that_the_queue_loses_is_made_up_for_within_a_quarter_after_its_hour() {
    let world = World::new().await;
    let hook = world.subscribe(200).await;
    let mut ids = lose(&world, ACCOUNT, 1).await;
    world.advance(minutes(59)).await;
    ids.extend(lose(&world, ACCOUNT, 10).await);
    assert_eq!((rows_without_entry(&world), hook.count()), (11, 0));
    world.advance(minutes(16)).await;
    assert_eq!(hook.take_ids(), ids);
}

#[tokio::test]
async fn a_first_message_that_the_queue_refuses_is_made_up_for_within_four_minutes() {
    let world = World::new().await;
    let hooks = [world.subscribe(200).await, world.subscribe(200).await];
    fail_sends(&world, "api", Fault::Before);
    let ids = [world.publish_many(ACCOUNT, "a", 1).await, world.publish_many(ACCOUNT, "b", 70).await].concat();
    assert_eq!(rows_without_entry(&world), 0);
    world.advance(minutes(4)).await;
    assert!(hooks.iter().all(|hook| hook.take_ids() == ids));
}

#[tokio::test]
async fn the_repeat_of_a_publish_that_died_before_its_messages_has_them_made_up_for_within_four_minutes() {
    let world = World::new().await;
    let hook = world.subscribe(200).await;
    let event = json!({"account": ACCOUNT, "type": "a", "id": "e", "data": 1});
    fail_sends(&world, "api", Fault::Lost);
    world.post("/v1/events", event.clone()).await.expect(202);
    assert_eq!(world.post("/v1/events", event).await.expect(202)["duplicate"], true);
    world.advance(minutes(4)).await;
    assert_eq!(hook.take_ids(), ["e"]);
}

#[tokio::test]
async fn a_publish_whose_hour_cannot_be_booked_is_refused_and_stores_nothing() {
    let world = World::new().await;
    let hook = world.subscribe(200).await;
    world.faults.set(|call| call.body.contains("hour#").then_some(Fault::Before));
    world.post("/v1/events", json!({"account": ACCOUNT, "type": "a", "data": 1})).await.expect(503);
    world.faults.clear();
    world.advance(hours(2)).await;
    assert_eq!((hook.count(), world.items_with("targets").len()), (0, 0));
}

#[tokio::test]
async fn rows_that_land_after_their_hour_was_counted_are_sent_and_counted() {
    let world = World::new().await;
    let (hook, gate) = (world.subscribe(200).await, hold_up_rows(&world));
    let (ids, ()) = tokio::join!(world.publish_many(ACCOUNT, "e", 10), async {
        eventually("the rows are on their way", async || gate.receiver_count() > 0).await;
        world.advance(minutes(80)).await;
        assert!(world.items_with("byLog").iter().all(|hour| hour["due"].is_null()));
        gate.send_replace(true);
    });
    world.advance(minutes(3)).await;
    assert_eq!(hook.take_ids(), ids);
    world.advance(minutes(10)).await;
    assert_eq!(world.counted("").await, [10, 10, 0, 0, 10]);
}

#[tokio::test]
async fn a_row_that_cannot_be_read_holds_up_no_other_and_is_sent_and_counted_once_it_can() {
    let world = World::new().await;
    let hook = world.subscribe(200).await;
    let ids = lose(&world, ACCOUNT, 10).await;
    let set_version = |version: &str| {
        world.rewrite_items("wake", |row| _ = (row["event"]["S"] == ids[3]).then(|| row["v"] = json!({"N": version})));
    };
    set_version("99");
    world.advance(minutes(80)).await;
    assert_eq!(hook.take_ids().len(), 9);
    set_version("1");
    world.advance(days(1)).await;
    assert_eq!((hook.take_ids(), world.counted("").await), (vec![ids[3].clone()], [10, 10, 0, 0, 10]));
}

#[tokio::test]
async fn hurried_sweeps_get_through_an_hour_and_a_greedy_accounts_backlog_delays_no_other() {
    let world = World::new().await;
    let quiet = world.other_account("globex").await.subscribe(200).await;
    let hooks = [world.subscribe(200).await, world.subscribe(200).await, world.subscribe(200).await];
    lose(&world, ACCOUNT, 40).await;
    lose(&world, "globex", 8).await;

    let late = world.another_sweeper(75 * 60);
    for _ in 0..2 {
        late.sweep(Deadline::after(seconds(0))).await;
    }
    let waiting = world.items_with("wake").into_iter().filter(|row| row["due"].is_null());
    assert_eq!(Vec::from_iter(waiting.map(|row| row["account"]["S"].clone())), vec![ACCOUNT; 112]);
    for _ in 0..14 {
        late.sweep(Deadline::after(seconds(0))).await;
    }
    assert_eq!(rows_without_entry(&world), 0);
    // The sender's clock catches up with that sweeper's first.
    world.pause_sender(true);
    world.advance(minutes(75)).await;
    world.pause_sender(false);
    world.advance(hours(3)).await;
    assert_eq!((hooks.map(|hook| hook.count()), quiet.count()), ([40; 3], 8));
    assert_eq!(world.counted("").await, [120, 120, 0, 0, 120]);
}

#[tokio::test]
async fn rows_that_land_just_after_their_account_was_deleted_are_removed_too() {
    let world = World::new().await;
    let (_hook, gate) = (world.subscribe(200).await, hold_up_rows(&world));
    tokio::join!(world.publish_many(ACCOUNT, "e", 10), async {
        eventually("the rows are on their way", async || gate.receiver_count() > 0).await;
        world.delete("/v1/accounts/acme").await.expect(204);
        world.settle().await;
        gate.send_replace(true);
    });
    assert_eq!(rows_without_entry(&world), 10);
    world.advance(minutes(10)).await;
    assert_eq!(world.items_with("tenant").len(), 0);
}

async fn with_long_retries(count: usize) -> (World, Hook) {
    let world = World::with_policy(json!({"retryDelays": [1800], "jitter": 0})).await;
    let hook = world.subscribe(500).await;
    world.publish_many(ACCOUNT, "e", count).await;
    world.settle().await;
    assert_eq!(hook.take().len(), count);
    (world, hook)
}

#[tokio::test]
async fn overlapping_sweeps_send_a_long_retry_one_message_and_do_not_write_its_row() {
    let (world, _hook) = with_long_retries(40).await;
    let writes = world.faults.count(|call| call.function == "sweeper" && call.body.contains("\"wake\":{"));
    let sweepers = [world.another_sweeper(27 * 60), world.another_sweeper(27 * 60)];
    world.pause_sender(true);
    let before = world.messages_sent();
    futures::future::join_all(sweepers.iter().map(|sweeper| sweeper.sweep(Deadline::after(seconds(50))))).await;
    assert_eq!((world.messages_sent() - before, writes()), (40, 0));
}

#[tokio::test]
async fn long_retries_come_on_time_and_once() {
    let (world, hook) = with_long_retries(40).await;
    world.advance(seconds(1799)).await;
    assert_eq!(hook.count(), 0);
    world.advance(seconds(1)).await;
    assert_eq!(hook.count(), 40);
    world.advance(hours(1)).await;
    assert_eq!((hook.count(), world.messages_sent()), (40, 80));
}

#[tokio::test]
async fn a_long_retry_whose_message_is_lost_comes_within_four_minutes_and_one_lost_by_a_restart_on_time() {
    let (world, hook) = with_long_retries(3).await;
    fail_sends(&world, "sweeper", Fault::Lost);
    world.advance(minutes(30)).await;
    world.faults.clear();
    assert_eq!(hook.count(), 0);
    world.advance(minutes(4)).await;
    assert_eq!(hook.count(), 3);

    let (world, hook) = with_long_retries(3).await;
    world.advance(minutes(29)).await;
    assert_eq!(world.messages_sent(), 6);
    let world = world.restart().await;
    world.advance(minutes(1)).await;
    assert_eq!(hook.count(), 3);
    world.advance(hours(1)).await;
    assert_eq!(hook.count(), 3);
}

#[tokio::test]
async fn a_quiet_accounts_event_wakes_its_healthy_subscriptions_by_one_message_and_a_fault_doubles_none() {
    let world = World::new().await;
    let hooks = [world.subscribe(200).await, world.subscribe(200).await];
    let set_version = |version: &str| {
        let is_second = |item: &Value| item["id"]["S"] == hooks[1].id;
        world.rewrite_items("waitingFrom", |item| _ = is_second(item).then(|| item["v"] = json!({"N": version})));
    };
    world.pause_sender(true);
    world.publish("order.paid").await;
    assert_eq!(world.messages_sent(), 1);

    set_version("99");
    world.pause_sender(false);
    world.settle().await;
    assert_eq!([hooks[0].count(), hooks[1].count()], [1, 0]);
    set_version("1");
    world.advance(minutes(6)).await;
    assert_eq!([hooks[0].count(), hooks[1].count()], [1, 1]);
}
