//! Whose turn it is, among replays, erasures and the waking of deliveries.

use futures::future::join_all;
use surehook_service::account;
use surehook_store::clock::Deadline;
use surehook_tests::*;

async fn hurried_sweep(world: &World) {
    world.local.sweeper.sweep(Deadline::after(seconds(0))).await;
}

#[tokio::test]
async fn two_replays_of_one_subscription_send_each_event_once() {
    for overlapping_sweeps in [0, 3] {
        let world = World::new().await;
        let (hook, ids) = world.subscribe_after_missing(230).await;
        let paths = [hook.start_replay(json!({})).await, hook.start_replay(json!({})).await];
        join_all((0..overlapping_sweeps).map(|_| world.local.sweeper.sweep(Deadline::after(minutes(1))))).await;
        world.advance(minutes(10)).await;
        assert_eq!(hook.take_ids(), ids);
        for (path, queued) in paths.iter().zip([230, 0]) {
            let replay = world.get(path).await.expect(200);
            assert_eq!((text(&replay["status"]), &replay["queued"]), ("done", &json!(queued)));
        }
    }
}

#[tokio::test]
async fn a_replay_waits_for_the_one_before_it_across_sweeps() {
    let world = World::new().await;
    let (hook, _) = world.subscribe_after_missing(250).await;
    let paths = [hook.start_replay(json!({})).await, hook.start_replay(json!({"eventIds": ["e-00249"]})).await];
    for queued in [[100, 0], [200, 0], [250, 0], [250, 1]] {
        // A sweep without time may spend its one turn on finding out whose it is.
        for _ in 0..2 {
            let replays = join_all(paths.iter().map(|path| world.get(path))).await;
            if replays.iter().zip(queued).any(|(replay, queued)| replay.json["queued"] != queued) {
                hurried_sweep(&world).await;
            }
        }
        for (path, queued) in paths.iter().zip(queued) {
            assert_eq!(world.get(path).await.expect(200)["queued"], queued);
        }
    }
}

#[tokio::test]
async fn an_accounts_jobs_get_their_turn_beside_sixty_long_replays_of_another() {
    let world = World::new().await;
    let (hog, leaving) = (world.other_account("hog").await, world.other_account("leaving").await);
    world.publish_many("hog", "e", 1000).await;
    let hogs = join_all((0..20).map(|_| hog.subscribe(200))).await;
    let (hook, ids) = world.subscribe_after_missing(1).await;
    leaving.subscribe(200).await;
    let mut long = Vec::new();
    for hook in hogs.iter().cycle().take(60) {
        long.push(hook.start_replay(json!({})).await);
    }
    let short = hook.start_replay(json!({})).await;
    world.delete("/v1/accounts/leaving").await.expect(204);

    let report = world.local.sweeper.sweep(Deadline::after(seconds(0))).await;
    assert_eq!((report.replayed, report.erased), (2, 1), "a slice for each tenant");
    assert_eq!(world.get(&short).await.expect(200)["status"], "done");
    eventually("it arrives", async || hook.count() == 1).await;
    assert_eq!((hook.take_ids(), text(&hog.get(&long[0]).await.expect(200)["status"])), (ids, "running"));
}

#[tokio::test]
async fn a_long_retry_is_woken_while_every_job_is_stuck() {
    let world = World::with_policy(json!({"retryDelays": [3600], "jitter": 0})).await;
    let failing = world.subscribe(500).await;
    world.publish_many(ACCOUNT, "e", 200).await;
    world.settle().await;
    failing.start_replay(json!({})).await;
    let sent = world.messages_sent();
    world.faults.set_async(|call| {
        let is_stuck = call.function == "sweeper" && call.body.contains("\"E#");
        Box::pin(async move { if is_stuck { std::future::pending().await } else { None } })
    });
    let sweeper = world.another_sweeper(57 * 60);
    tokio::select! {
        _ = sweeper.sweep(Deadline::after(minutes(1))) => panic!("the replay should be stuck"),
        () = eventually("they are woken", async || world.messages_sent() == sent + 200) => {}
    }
}

#[tokio::test]
async fn one_accounts_many_trims_hold_up_neither_anothers_trim_nor_its_notice() {
    let world = World::new().await;
    let (hog, policy) =
        (world.other_account("hog").await, json!({"preset": "full", "keepFinished": 0, "disableAfter": 5}));
    let _hogs = join_all((0..20).map(|_| hog.subscribe(200))).await;
    world.publish_many("hog", "e", 3).await;
    let (small, _dead) = (world.subscribe(200).await, world.other_account("dead").await.subscribe(500).await);
    world.publish_many("dead", "e", 1).await;
    world.publish("order.paid").await;
    world.advance(seconds(10)).await;
    for account in ["hog", "dead", ACCOUNT] {
        world.put(&format!("/v1/accounts/{account}"), json!({"policy": policy})).await.expect(200);
    }

    // The hog's trims never end.
    let tenant = account::get(&world.local.sweeper.cx, &"hog".parse().unwrap()).await.unwrap().tenant;
    world.faults.set_async(move |call| {
        let is_stuck = call.function == "sweeper" && call.body.contains(&format!("L#{tenant}"));
        Box::pin(async move { if is_stuck { std::future::pending().await } else { None } })
    });
    tokio::select! {
        _ = world.local.sweeper.sweep(Deadline::after(minutes(1))) => panic!("the hog's trim should be stuck"),
        () = eventually("both are done", async || world.emails().len() == 1 && small.log().await.is_empty()) => {}
    }
}

#[tokio::test]
async fn looking_for_new_jobs_does_not_hang_while_the_running_ones_have_every_call() {
    let (world, mut hooks) = (World::new().await, Vec::new());
    for (account, events) in [("short", 1), ("a", 50), ("b", 50), ("c", 50)] {
        world.other_account(account).await.publish_many(account, account, events).await;
        hooks.push(world.for_account(account).subscribe(200).await);
    }
    for hook in &hooks {
        hook.start_replay(json!({"include": ["delivered"]})).await;
    }
    // The short replay ends late enough for a look to be due. The others are then in the middle of their reads.
    let (short_is_ending, began) = (tokio::sync::watch::Sender::new(false), std::time::Instant::now());
    world.faults.set_async(move |call| {
        let is_shorts = call.body.contains("short");
        let is_its_end = is_shorts && call.operation == "PutItem" && call.body.contains("\"done\"");
        let reads_an_event = !is_shorts && call.operation == "Query" && call.body.contains("\"E#");
        let begins_another = !is_shorts && call.operation == "GetItem" && call.body.contains("\"accounts\"");
        let (short_is_ending, mut ending) = (short_is_ending.clone(), short_is_ending.subscribe());
        Box::pin(async move {
            if is_its_end {
                short_is_ending.send_replace(true);
                tokio::time::sleep(seconds(3)).await;
            } else if begins_another {
                _ = ending.wait_for(|is_ending| *is_ending).await;
            } else if reads_an_event {
                tokio::time::sleep(seconds(4).saturating_sub(began.elapsed())).await;
            }
            None
        })
    });
    tokio::time::timeout(minutes(2), world.settle()).await.expect("the sweep hangs");
    assert_eq!(Vec::from_iter(hooks.iter().map(|hook| hook.count())), [1, 50, 50, 50]);
}

#[tokio::test]
async fn a_sweep_in_which_every_chore_fails_stops_at_its_deadline() {
    let world = World::with_policy(json!({"retryDelays": [3600]})).await;
    let _hook = world.subscribe(500).await;
    world.publish_many(ACCOUNT, "e", 400).await;
    world.settle().await;
    let is_claim = |call: surehook_local::tap::Call| call.operation == "PutItem" && call.body.contains("\"wake\"");
    world.faults.set(move |call| is_claim(call).then_some(surehook_local::tap::Fault::Before));
    // All are overdue, so each gets a rescue.
    let report = world.another_sweeper(3780).sweep(Deadline::after(seconds(0))).await;
    // The first eight of each shard of the due index are begun whatever the time.
    assert!((1..=16 * 8).contains(&report.faults), "{report:?}");
}
