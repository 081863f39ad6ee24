//! Reading the delivery log.

use surehook_tests::*;

#[tokio::test]
async fn the_log_pages_newest_first() {
    let world = World::new().await;
    let hook = world.subscribe(200).await;
    let mut ids = world.publish_many(ACCOUNT, "e", 60).await;
    ids.reverse();
    let path = format!("{}/deliveries", hook.path);
    assert_eq!(world.get(&path).await.expect(200)["data"].as_array().unwrap().len(), 50);
    assert_eq!(world.get(&format!("{path}?limit=60")).await.expect(200)["nextCursor"], Value::Null);
    assert_eq!(each(&world.list(&format!("{path}?limit=7")).await, "eventId"), ids);
    for (query, words) in [
        ("limit=201", "limit: "),
        ("limit=0", "limit: "),
        ("cursor=junk", "cursor: "),
        ("status=lost", "status: "),
        ("since=yesterday", "since: "),
        ("state=failed", "unknown field `state`"),
    ] {
        world.get(&format!("{path}?{query}")).await.refused(422, words);
    }
}

#[tokio::test]
async fn the_account_wide_log_merges_subscriptions_and_filters() {
    let world = World::with_policy(json!({"retryDelays": []})).await;
    let hooks = [world.subscribe(200).await, world.subscribe(500).await, world.subscribe(200).await];
    let start = world.now();
    for kind in ["invoice.paid", "user.left", "invoice.void"] {
        world.publish(kind).await;
        world.advance(hours(1)).await;
    }
    let all = world.list("/v1/deliveries").await;
    assert_eq!(each(&all, "event"), [["invoice.void"; 3], ["user.left"; 3], ["invoice.paid"; 3]].concat());
    for limit in 1..=4 {
        assert_eq!(world.list(&format!("/v1/deliveries?limit={limit}")).await, all);
    }
    let middle = start + hours(1);
    for (query, count) in [
        ("status=failed".to_owned(), 3),
        ("status=pending".to_owned(), 0),
        ("event=user.left".to_owned(), 3),
        ("event=invoice.*&status=delivered".to_owned(), 4),
        (format!("since={middle}"), 6),
        (format!("until={middle}"), 6),
        (format!("since={middle}&until={start}"), 0),
    ] {
        assert_eq!(world.list(&format!("/v1/deliveries?limit=2&{query}")).await.len(), count, "{query}");
    }

    let row = hooks[0].newest().await;
    let id = text(&row["id"]);
    assert_eq!(world.get(&format!("/v1/deliveries/{id}")).await.expect(200), row);
    assert_eq!(world.get(&format!("{}/deliveries/{id}", hooks[0].path)).await.expect(200), row);
    world.get(&format!("{}/deliveries/{id}", hooks[1].path)).await.refused(404, id);
    world.get("/v1/deliveries/junk").await.refused(404, "id");
    let stranger = world.other_account("globex").await;
    stranger.get(&format!("/v1/deliveries/{id}/attempts")).await.refused(404, id);
    assert!(stranger.list("/v1/deliveries").await.is_empty());
}

#[tokio::test]
async fn an_event_is_traced_to_its_rows_and_to_the_subscriptions_that_were_off() {
    let world = World::new().await;
    let (on, off) = (world.subscribe(200).await, world.subscribe(200).await);
    let endpoint = Endpoint::answering(200).await;
    world.subscribe_with(endpoint, json!({"events": ["other"], "active": false})).await;
    off.set_active(false).await;
    let id = world.publish("order.paid").await;
    world.post(&format!("/v1/webhooks/events/{id}/replay"), json!({})).await.expect(202);
    world.settle().await;

    let path = format!("/v1/events/{id}/deliveries");
    let rows = on.log().await;
    assert_eq!(each(&rows, "trigger"), ["replay", "publish"]);
    assert_eq!(world.get(&path).await.expect(200), json!({"data": rows, "nextCursor": null, "skipped": [off.id]}));
    assert_eq!(world.list(&format!("{path}?limit=1")).await, rows);
    world.get("/v1/events/unknown/deliveries").await.refused(404, "unknown");
}

#[tokio::test]
async fn a_page_of_an_events_deliveries_reads_a_page_however_often_it_was_replayed() {
    let world = World::new().await;
    let _hooks = [world.subscribe(200).await, world.subscribe(200).await];
    let id = world.publish("order.paid").await;
    let (path, mut reads) = (format!("/v1/events/{id}/deliveries"), Vec::new());
    for replays in [20, 200] {
        for _ in 0..replays {
            world.post(&format!("/v1/webhooks/events/{id}/replay"), json!({})).await.expect(202);
        }
        world.settle().await;
        let before = world.usage("readUnits").await;
        assert_eq!(world.get(&format!("{path}?limit=1")).await.expect(200)["data"].as_array().unwrap().len(), 1);
        reads.push(world.usage("readUnits").await - before);
    }
    assert_eq!(reads[0], reads[1]);

    let (paged, all) = (world.list(&format!("{path}?limit=7")).await, world.list("/v1/deliveries?limit=200").await);
    let [mut paged, mut all] = [each(&paged, "id"), each(&all, "id")];
    assert!(paged.len() == 442 && paged[440..] == all[440..], "the first deliveries come last");
    paged.sort();
    all.sort();
    assert_eq!(paged, all);
}
