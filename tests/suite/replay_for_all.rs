//! One replay over every active subscription.

use surehook_tests::*;

fn everything() -> Value {
    json!({"since": "2020-01-01", "include": ["failed", "missed", "pending"]})
}

async fn accounts_that_missed(world: &World, accounts: usize, events: usize) -> Vec<Hook> {
    let mut hooks = Vec::new();
    for number in 0..accounts {
        let hook = world.other_account(&format!("c{number}")).await.subscribe(200).await;
        hook.set_active(false).await;
        world.publish_many(&format!("c{number}"), "e", events).await;
        hook.set_active(true).await;
        hooks.push(hook);
    }
    hooks
}

#[tokio::test]
async fn after_an_outage_one_call_sends_every_event_once_and_nothing_follows() {
    let (world, mut hooks, mut ids) = (World::new().await, Vec::new(), Vec::new());
    let policies = [json!("full"), json!("compact"), json!({"retryDelays": [60]}), json!({"disableAfter": 1500})];
    for (number, policy) in policies.iter().cycle().take(20).enumerate() {
        world.put(&format!("/v1/accounts/c{number}"), json!({"policy": policy})).await.expect(201);
        hooks.push(world.for_account(&format!("c{number}")).subscribe(503).await);
    }
    for round in 0..6 {
        for number in 0..20 {
            let published = world.publish_many(&format!("c{number}"), &format!("r{round}"), 2).await;
            ids.extend(published.into_iter().filter(|_| number == 0));
        }
        world.advance(minutes(10)).await;
    }
    assert_eq!(world.list("/v1/admin/webhooks?health=off").await.len(), 5);
    for hook in &hooks {
        hook.answer(200);
        hook.take();
        hook.set_active(true).await;
    }

    let mut dry = everything();
    dry["dryRun"] = true.into();
    assert_eq!((&world.run_job("replays", dry).await["matched"], hooks[0].count()), (&json!(240), 0));
    let job = world.run_job("replays", everything()).await;
    let counts = ["matched", "queued", "retried", "webhooks", "webhooksStopped"].map(|name| &job[name]);
    assert_eq!(json!(counts), json!([240, 120, 120, 20, 0]));
    assert!(hooks.iter().all(|hook| hook.take_ids() == ids));
    world.advance(days(2)).await;
    assert!(hooks.iter().all(|hook| hook.count() == 0));
}

#[tokio::test]
async fn two_at_once_beside_an_accounts_own_send_each_event_once() {
    let world = World::new().await;
    let hooks = accounts_that_missed(&world, 3, 120).await;
    hooks[0].start_replay(json!({})).await;
    for _ in 0..2 {
        world.start_job("replays", everything()).await;
    }
    world.advance(minutes(5)).await;
    assert!(hooks.iter().all(|hook| hook.count() == 120));
    assert_eq!(each(&world.operator().list("/v1/jobs?limit=1").await, "status"), ["done", "done"]);
    assert_eq!([hooks[0].api.list("/v1/jobs").await.len(), hooks[1].api.list("/v1/jobs").await.len()], [1, 0]);
}

#[tokio::test]
async fn it_keeps_to_the_accounts_named_and_to_subscriptions_that_are_on_and_want_the_event() {
    let world = World::new().await;
    let hooks = accounts_that_missed(&world, 3, 2).await;
    let other_types = hooks[0].api.subscribe_with(Endpoint::answering(200).await, json!({"events": ["x"]})).await;
    hooks[1].set_active(false).await;
    let job = world.run_job("replays", json!({"accounts": ["c1", "c0", "c0"], "eventIds": ["e-00001", "typo"]})).await;
    assert_eq!(json!([job["matched"], job["notFound"], other_types.count()]), json!([1, ["typo"], 0]));
    assert_eq!(Vec::from_iter(hooks.iter().map(|hook| hook.count())), [1, 0, 0]);

    let refused =
        async |accounts| world.post("/v1/admin/replays", json!({"since": "2020-01-01", "accounts": accounts})).await;
    refused(json!(["c0", "typo"])).await.refused(404, "typo");
    let ids = Vec::from_iter((0..101).map(|number| number.to_string()));
    world.post("/v1/admin/replays", json!({"eventIds": ids})).await.refused(422, "at most 100");
    refused(json!([])).await.refused(422, "accounts");
}

#[tokio::test]
async fn an_account_without_room_delays_no_other_and_a_cancel_stops_its_part() {
    let world = World::new().await;
    let hooks = accounts_that_missed(&world, 60, 2).await;
    world.put("/v1/accounts/c0", json!({"policy": {"maxWaiting": 1, "retryDelays": [3600]}})).await.expect(200);
    hooks[0].answer(500);
    let path = world.start_job("replays", json!({"since": "2020-01-01"})).await;
    world.advance(minutes(2)).await;
    let job = world.operator().get(&path).await.expect(200);
    assert_eq!((text(&job["status"]), &job["matched"]), ("running", &json!(119)));
    assert!(hooks[1..].iter().all(|hook| hook.count() == 2));

    world.get(&path).await.refused(404, "no replay");
    assert_eq!(world.operator().post(&format!("{path}/cancel"), json!({})).await.expect(200)["status"], "canceled");
    hooks[0].answer(200);
    world.advance(hours(3)).await;
    assert_eq!(hooks[0].take_ids(), ["e-00000", "e-00000"]);
}
