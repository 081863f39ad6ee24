//! Who is failing, and who has been turned off, across accounts.

use std::ops::Range;

use futures::StreamExt;
use surehook_tests::*;

async fn listed(world: &World, health: &str) -> Vec<String> {
    let all = world.list(&format!("/v1/admin/webhooks?health={health}&limit=7")).await;
    let mut names: Vec<_> = all.iter().map(|one| format!("{}/{}", text(&one["account"]), text(&one["id"]))).collect();
    names.sort();
    names
}

async fn add_accounts(world: &World, numbers: Range<usize>, endpoint: &Endpoint) {
    let add = |number| async move {
        let account = world.other_account(&format!("c{number:04}")).await;
        account.post("/v1/webhooks", json!({"id": "shop", "url": endpoint.url()})).await.expect(201);
    };
    futures::stream::iter(numbers).for_each_concurrent(8, add).await;
}

#[tokio::test]
async fn one_call_lists_the_twenty_that_fail_and_reads_as_much_among_2000_as_among_200() {
    let (world, down, up) = (World::new().await, Endpoint::answering(503).await, Endpoint::answering(200).await);
    add_accounts(&world, 0..20, &down).await;
    let names: Vec<_> = (0..20).map(|number| format!("c{number:04}/shop")).collect();
    for name in &names {
        world.publish_many(&name[..5], "e", 1).await;
    }
    world.settle().await;
    assert_eq!(listed(&world, "failing").await, names);

    let mut reads = Vec::new();
    for more in [20..200, 200..2000] {
        add_accounts(&world, more, &up).await;
        let before = world.usage("readUnits").await;
        let page = world.get("/v1/admin/webhooks?health=failing").await.expect(200);
        reads.push(world.usage("readUnits").await - before);
        assert_eq!((page["data"].as_array().unwrap().len(), &page["nextCursor"]), (20, &Value::Null));
        assert!(text(&page["data"][0]["lastError"]).contains("503") && page["complete"] == true);
    }
    assert_eq!(reads, [40.5, 40.5]);
}

#[tokio::test]
async fn a_subscription_moves_between_the_lists_with_its_health() {
    let world = World::with_policy(json!({"preset": "full", "retryDelays": [], "disableAfter": 3600})).await;
    let hook = world.subscribe_with(Endpoint::answering(500).await, json!({"id": "shop"})).await;
    let lists = async || [listed(&world, "failing").await.len(), listed(&world, "off").await.len()];
    assert_eq!(lists().await, [0, 0]);
    world.publish("a").await;
    assert_eq!(lists().await, [1, 0]);
    hook.set_active(false).await;
    assert_eq!(lists().await, [0, 0]);
    hook.set_active(true).await;
    world.publish("a").await;
    world.advance(hours(2)).await;
    assert_eq!(lists().await, [0, 1]);
    hook.set_active(true).await;
    world.publish("a").await;
    hook.answer(200);
    world.publish("a").await;
    assert_eq!(lists().await, [0, 0]);

    hook.answer(500);
    world.advance(minutes(2)).await;
    world.publish("a").await;
    world.delete("/v1/accounts/acme").await.expect(204);
    assert_eq!(lists().await, [0, 0]);
    world.get("/v1/admin/webhooks").await.refused(422, "health");
    world.get("/v1/admin/webhooks?health=off&cursor=x").await.refused(422, "cursor");
}

#[tokio::test]
async fn a_clock_that_has_lapsed_is_not_listed_and_soon_not_read() {
    let world = World::with_policy(json!({"preset": "compact", "retryDelays": []})).await;
    let _hook = world.subscribe(500).await;
    world.publish("a").await;
    world.advance(hours(49)).await;
    let in_index = || world.items_with("due").iter().filter(|item| item["due"]["S"] == "failing").count();
    assert_eq!((listed(&world, "failing").await.len(), in_index()), (0, 1));
    world.advance(hours(48)).await;
    assert_eq!(in_index(), 0);
    world.advance(days(27)).await;
    assert_eq!(world.items_with("due").len(), 0);
}

#[tokio::test]
async fn those_that_format_1_stored_are_listed_by_the_sweeper_or_by_the_first_call() {
    for sweeps in [true, false] {
        let world = Setup::on_fixture("format-1-ailing").start().await;
        if sweeps {
            world.settle().await;
            assert_eq!(world.items_with("due").iter().filter(|item| item["due"]["S"] == "off").count(), 2);
        }
        assert_eq!(listed(&world, "failing").await, ["compact/down", "full/down"]);
        assert_eq!(listed(&world, "off").await, ["strict/down", "strict/idle"]);
        let rotated = world.for_account("full").get("/v1/webhooks/idle").await.expect(200);
        assert!(time(&rotated["oldSecretUntil"]) > world.now());
    }
}
