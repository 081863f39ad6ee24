//! What the operator's own account is told about the others.

use surehook_local::tap::Fault;
use surehook_store::clock::Deadline;
use surehook_tests::*;

/// In the order in which they happened.
async fn news(world: &World, told: &Hook) -> Vec<Value> {
    world.advance(minutes(2)).await;
    let mut events: Vec<Value> = told.take().iter().map(Received::json).collect();
    events.sort_by_key(|event| text(&event["id"]).to_owned());
    events
}

#[tokio::test]
async fn the_life_of_a_subscription_is_told() {
    let (world, told) = World::with_notices().await;
    world.set_policy(json!({"preset": "full", "retryDelays": [60], "disableAfter": 3600})).await;
    let hook = world.subscribe(500).await;
    for change in [json!({"description": "shop"}), json!({"description": "shop"}), json!({})] {
        world.patch(&hook.path, change).await.expect(200);
    }
    hook.call("rotate-secret", json!({})).await.expect(200);
    let event = world.publish("order.paid").await;
    let first = news(&world, &told).await;
    let kinds = ["webhook.created", "webhook.updated", "webhook.updated", "webhook.failing", "delivery.failed"];
    assert_eq!(each(&first, "type"), kinds);
    assert!(first.iter().all(|one| one["data"]["account"] == ACCOUNT && one["data"]["webhookId"] == hook.id));
    assert!(first[4]["data"]["eventId"] == event && text(&first[4]["data"]["lastError"]).contains("500"));

    hook.answer(200);
    let replay = hook.start_replay(json!({})).await;
    let second = news(&world, &told).await;
    let job = &second.iter().find(|one| one["type"] == "job.finished").unwrap()["data"];
    assert!(replay.ends_with(text(&job["jobId"])) && job["status"] == "done" && job["matched"] == 1);
    assert!(second.len() == 2 && each(&second, "type").contains(&"webhook.recovered"));

    hook.answer(500);
    world.publish("order.paid").await;
    world.advance(hours(2)).await;
    world.delete(&hook.path).await.expect(204);
    let third = news(&world, &told).await;
    assert_eq!(
        each(&third, "type"),
        ["webhook.failing", "delivery.failed", "webhook.warning", "webhook.disabled", "webhook.deleted"]
    );
    assert!(!world.table_holds("untold") && world.items_with("untold").is_empty());
    assert!(told.received().is_empty() && !json!([first, second, third]).to_string().contains("whsec_"));
}

#[tokio::test]
async fn nothing_is_told_about_the_notice_account_itself() {
    let (world, told) = World::with_notices().await;
    world
        .put("/v1/accounts/ops", json!({"policy": {"preset": "full", "retryDelays": [], "disableAfter": 600}}))
        .await
        .expect(200);
    let broken = told.api.subscribe(500).await;
    let _hook = world.subscribe(200).await;
    world.advance(minutes(2)).await;
    broken.start_replay(json!({})).await;
    world.run_job("recalls", json!({"account": "ops", "eventIds": ["none"]})).await;
    world.advance(days(1)).await;
    // The second is what any account's other subscriptions get.
    let feed = told.api.list("/v1/events").await;
    assert_eq!(
        (each(&feed, "type"), &feed[1]["data"]["id"]),
        (vec!["webhook.created", "webhook.disabled"], &json!(broken.id))
    );
}

#[tokio::test]
async fn the_operators_own_jobs_are_told_once_each_and_their_parts_are_not() {
    let (world, told) = World::with_notices().await;
    let _hook = world.subscribe(200).await;
    news(&world, &told).await;
    let canceled = world.start_job("recalls", json!({"since": "2020-01-01", "account": ACCOUNT})).await;
    world.operator().post(&format!("{canceled}/cancel"), json!({})).await.expect(200);
    world.run_job("replays", json!({"since": "2020-01-01"})).await;
    assert_eq!(world.run_job("recalls", json!({"since": "2020-01-01"})).await["matched"], 0, "notices are spared");
    let facts = |one: &Value| json!([one["type"], one["data"]["kind"], one["data"]["status"], one["data"]["account"]]);
    assert_eq!(
        Vec::from_iter(news(&world, &told).await.iter().map(facts)),
        [("recall", "canceled", Some(ACCOUNT)), ("replay", "done", None), ("recall", "done", None)]
            .map(|(kind, status, account)| json!(["job.finished", kind, status, account]))
    );
}

#[tokio::test]
async fn none_is_lost_when_its_row_its_subscription_or_its_account_goes_first() {
    let (world, told) = World::with_notices().await;
    for (name, policy) in [("trimmed", json!(0)), ("unsubscribed", Value::Null), ("deleted", Value::Null)] {
        world
            .put(&format!("/v1/accounts/{name}"), json!({"policy": {"retryDelays": [], "keepFinished": policy}}))
            .await;
        let hook = world.for_account(name).subscribe(500).await;
        // Notices cannot be published, but all else goes on.
        world
            .faults
            .set(|call| (call.function == "sweeper" && call.body.contains(r#""S":"ops""#)).then_some(Fault::Before));
        world.publish_many(name, "e", 1).await;
        world.settle().await;
        match name {
            "unsubscribed" => hook.api.delete(&hook.path).await.expect(204),
            "deleted" => world.delete("/v1/accounts/deleted").await.expect(204),
            _ => Value::Null,
        };
        world.advance(minutes(5)).await;
        assert_eq!(
            (told.count(), world.items_with("attempts").iter().filter(|row| row["account"]["S"] == name).count()),
            (0, 0)
        );
        world.faults.clear();
        let expected = ["webhook.created", "delivery.failed", "webhook.failing", "webhook.deleted"];
        assert_eq!(each(&news(&world, &told).await, "type"), expected[..if name == "unsubscribed" { 4 } else { 3 }]);
    }
}

#[tokio::test]
async fn a_sweep_that_dies_at_any_write_tells_each_once() {
    let (world, told) = World::with_notices().await;
    world.set_policy(json!({"retryDelays": []})).await;
    for survives in 0.. {
        let hook = world.subscribe(500).await;
        world.publish_many(ACCOUNT, &format!("e{survives}"), 1).await;
        eventually("it has failed", async || hook.newest().await["status"] == "failed").await;
        let died = world.faults.kill("sweeper", survives, Fault::After);
        world.local.sweeper.sweep(Deadline::after(minutes(1))).await;
        world.faults.clear();
        world.delete(&hook.path).await.expect(204);
        world.advance(minutes(5)).await;
        let expected = ["webhook.created", "delivery.failed", "webhook.failing", "webhook.deleted"];
        assert_eq!(each(&news(&world, &told).await, "type"), expected, "{survives}");
        if !*died.lock().unwrap() {
            return assert!(survives > 6);
        }
    }
}

#[tokio::test]
async fn they_wait_for_a_notice_account_that_does_not_exist_yet_and_no_item_grows() {
    let world = Setup::new(&[("SUREHOOK_NOTICE_ACCOUNT", "ops")]).start().await;
    let hook = world.subscribe(200).await;
    for number in 0..70 {
        world.patch(&hook.path, json!({"description": number.to_string()})).await.expect(200);
    }
    assert!(world.local.sweeper.sweep(Deadline::after(minutes(1))).await.faults > 0);
    assert!(world.items_with("untold")[0]["untold"]["L"].as_array().unwrap().len() < 20);
    let told = world.other_account("ops").await.subscribe(200).await;
    assert_eq!(news(&world, &told).await.len(), 71);
}

#[tokio::test]
async fn the_email_links_to_the_settings_page_if_there_is_one() {
    let world = Setup::new(&[("SUREHOOK_SETTINGS_URL", "https://app.example.com/{account}/hooks")]).start().await;
    world.set_policy(json!({"preset": "full", "retryDelays": [], "disableAfter": 1})).await;
    let _hook = world.subscribe(500).await;
    world.publish("a").await;
    world.advance(minutes(2)).await;
    let [email] = &world.emails()[..] else { panic!("not one email") };
    assert!(email.contains("https://app.example.com/acme/hooks") && !email.contains("PATCH"), "{email}");
}
