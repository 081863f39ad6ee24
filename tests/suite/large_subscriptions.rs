//! A subscription with long lists and texts, whose details are stored apart.

use surehook_tests::*;

fn large() -> Value {
    let random = |bytes: usize| hex::encode(noise(bytes));
    let types = (0..199).map(|n| format!("{}{n}", random(126))).chain(["order.paid".to_owned()]);
    json!({
        "events": Vec::from_iter(types),
        "description": "😀".repeat(1000),
        "headers": Value::from_iter((0..20).map(|n| (format!("X-H{n}"), random(170 + n)))),
        "metadata": {"note": random(2000)},
    })
}

#[tokio::test]
async fn a_failing_delivery_costs_at_most_twice_what_it_does_with_a_plain_subscription() {
    let units = async |fields: Value, path_bytes: usize| {
        let world = World::new().await;
        let hook = world.subscribe_with(Endpoint::answering(503).await, fields).await;
        world.patch(&hook.path, json!({"url": format!("{}/{}", hook.url(), "p".repeat(path_bytes))})).await.expect(200);
        let before = world.usage("writeUnits").await;
        world.publish("order.paid").await;
        world.advance(days(2)).await;
        assert_eq!(hook.count(), 8);
        world.usage("writeUnits").await - before
    };
    let (plain, large, with_long_url) = tokio::join!(units(json!({}), 1), units(large(), 1), units(large(), 2000));
    assert!(large.max(with_long_url) <= 2.0 * plain, "{large} and {with_long_url} against {plain}");
}

#[tokio::test]
async fn it_is_read_changed_made_small_and_deleted_as_any_other() {
    let world = World::new().await;
    let details = || world.items_with("credentials").iter().filter(|item| item["uid"].is_null()).count();
    let hook = world.hook_with(large()).await;
    assert_eq!((details(), &hook.fetch().await["events"]), (1, &large()["events"]));

    let changes = (0..8).map(|n| world.patch(&hook.path, json!({"description": format!("{n}").repeat(900)})));
    let reads = (0..8).map(|_| world.get("/v1/webhooks"));
    let (changed, read) = tokio::join!(futures::future::join_all(changes), futures::future::join_all(reads));
    assert!(changed.iter().chain(&read).all(|reply| reply.status == 200));
    world.patch(&hook.path, json!({"alias": "shop"})).await.expect(200);
    world.publish("order.paid").await;
    assert_eq!(hook.take()[0].header("x-h0"), large()["headers"]["X-H0"]);

    let small = json!({"events": ["*"], "description": null, "headers": null, "metadata": null});
    assert_eq!((&world.patch(&hook.path, small).await.expect(200)["events"], details()), (&json!(["*"]), 0));
    world.patch(&hook.path, large()).await.expect(200);
    world.delete(&hook.path).await.expect(204);
    assert_eq!(world.items_with("credentials").len(), 0);
}

#[tokio::test]
async fn beside_the_release_it_stays_one_item_until_the_upgrade_is_over() {
    let world = World::new().await.beside_the_release().await;
    let hook = world.hook_with(large()).await;
    let before = hook.fetch().await;
    assert_eq!(world.items_with("detailsStamp").len(), 0);
    world.finish_upgrade().await;
    assert_eq!((world.items_with("detailsStamp").len(), hook.fetch().await), (1, before));
}
