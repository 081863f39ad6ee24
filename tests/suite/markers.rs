//! A busy log's new rows have no entries in the due index, and are still never lost.

use surehook_local::tap::Fault;
use surehook_store::clock::Deadline;
use surehook_tests::*;
use tokio::sync::watch::Sender;

fn rows_without_entry(world: &World) -> usize {
    let waiting = world.items_with("wake").into_iter().filter(|row| row["state"]["M"]["pending"].is_object());
    waiting.filter(|row| row["due"].is_null()).count()
}

fn markers(world: &World) -> usize {
    world.items_with("due").iter().filter(|item| item["due"]["S"] == "markers").count()
}

/// Publishes, and loses the messages.
async fn lose(world: &World, account: &str, count: usize) -> Vec<String> {
    world.pause_sender(true);
    let ids = world.publish_many(account, &format!("e{}", world.now().millis()), count).await;
    world.purge_queues();
    world.pause_sender(false);
    ids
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
async fn a_lost_message_is_made_up_for_after_two_to_five_minutes_whenever_in_the_minute_it_was_sent() {
    let world = World::new().await;
    let hook = world.subscribe(200).await;
    for _ in 0..4 {
        let ids = lose(&world, ACCOUNT, 10).await;
        assert_eq!((rows_without_entry(&world), markers(&world)), (10, 1));
        world.advance(seconds(119)).await;
        assert_eq!(hook.count(), 0);
        world.advance(seconds(171)).await;
        assert_eq!((hook.take_ids(), markers(&world)), (ids, 0));
        world.advance(seconds(25)).await;
    }
}

#[tokio::test]
async fn a_quiet_log_keeps_its_entries_and_so_does_a_busy_one_whose_marker_cannot_be_written() {
    let world = World::new().await;
    let hook = world.subscribe(200).await;
    let quiet = lose(&world, ACCOUNT, 7).await;
    assert_eq!((rows_without_entry(&world), markers(&world)), (0, 0));
    world.advance(minutes(5)).await;

    world.faults.set(|call| call.body.contains("marker#").then_some(Fault::Before));
    let busy = lose(&world, ACCOUNT, 30).await;
    assert_eq!((rows_without_entry(&world), markers(&world)), (0, 0));
    world.advance(minutes(5)).await;
    assert_eq!(hook.take_ids(), [quiet, busy].concat());
}

#[tokio::test]
async fn rows_that_land_after_their_marker_has_gone_bring_it_back() {
    let world = World::new().await;
    let (hook, gate) = (world.subscribe(200).await, hold_up_rows(&world));
    let (ids, ()) = tokio::join!(world.publish_many(ACCOUNT, "e", 10), async {
        eventually("the rows are on their way", async || gate.receiver_count() > 0).await;
        world.advance(minutes(4)).await;
        assert_eq!(markers(&world), 0);
        gate.send_replace(true);
    });
    assert_eq!(rows_without_entry(&world), 10);
    world.advance(minutes(3)).await;
    assert_eq!(hook.take_ids(), ids);
}

#[tokio::test]
async fn a_marker_stays_while_one_of_its_rows_cannot_be_rescued_and_holds_up_no_other() {
    let world = World::new().await;
    let hook = world.subscribe(200).await;
    let ids = lose(&world, ACCOUNT, 10).await;
    let set_version = |version: &str| {
        world.rewrite_items("wake", |row| _ = (row["event"]["S"] == ids[3]).then(|| row["v"] = json!({"N": version})));
    };
    set_version("99");
    world.advance(minutes(10)).await;
    assert_eq!((hook.take_ids().len(), markers(&world)), (9, 1));
    set_version("1");
    world.advance(minutes(3)).await;
    assert_eq!((hook.take_ids(), markers(&world)), (vec![ids[3].clone()], 0));
}

#[tokio::test]
async fn hurried_sweeps_get_through_a_marker_and_a_greedy_accounts_backlog_delays_no_other() {
    let world = World::new().await;
    let quiet = world.other_account("globex").await.subscribe(200).await;
    let hooks = [world.subscribe(200).await, world.subscribe(200).await, world.subscribe(200).await];
    lose(&world, ACCOUNT, 40).await;
    world.advance(seconds(61)).await;
    lose(&world, "globex", 8).await;

    let (late, mut sweeps) = (world.another_sweeper(240), 1);
    late.sweep(Deadline::after(seconds(0))).await;
    let waiting = world.items_with("wake").into_iter().filter(|row| row["due"].is_null());
    assert_eq!(Vec::from_iter(waiting.map(|row| row["account"]["S"].clone())), vec![ACCOUNT; 112]);
    while markers(&world) > 0 {
        late.sweep(Deadline::after(seconds(0))).await;
        sweeps += 1;
        assert!(sweeps <= 15);
    }
    world.advance(minutes(6)).await;
    assert_eq!((hooks.map(|hook| hook.count()), quiet.count()), ([40; 3], 8));
}

#[tokio::test]
async fn a_hurried_sweep_saves_its_place_in_every_marker_that_it_has_begun() {
    let (world, endpoint) = (World::new().await, Endpoint::answering(200).await);
    for account in (0..12).map(|number| format!("a{number}")) {
        let api = world.other_account(&account).await;
        for _ in 0..2 {
            api.post("/v1/webhooks", json!({"url": endpoint.url()})).await.expect(201);
        }
        world.publish_many(&account, "e", 8).await;
    }
    world.settle().await;
    let (late, mut left) = (world.another_sweeper(240), Vec::new());
    for _ in 0..2 {
        late.sweep(Deadline::after(seconds(0))).await;
        left.push(markers(&world));
    }
    assert_eq!(left, [12, 0]);
}

#[tokio::test]
async fn rows_that_land_while_their_account_is_being_erased_are_removed_too() {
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
