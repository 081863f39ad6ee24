//! A busy account's feed and logs lie in several partitions, and work as a quiet one's do.

use std::collections::HashSet;

use surehook_tests::*;

fn partitions(world: &World, kind: &str) -> usize {
    let keys = world.items_with("pk").into_iter().map(|item| text(&item["pk"]["S"]).to_owned());
    keys.filter(|key| key.starts_with(kind)).collect::<HashSet<_>>().len()
}

/// Batches and single events: before the account is sharded, while it is, and afterwards. The ids are in their order.
async fn publish_around_a_burst(world: &World) -> Vec<String> {
    let mut ids = Vec::new();
    for (round, wait) in [minutes(1), seconds(1), hours(2), minutes(1)].into_iter().enumerate() {
        if round == 1 {
            world.shard(ACCOUNT).await;
        }
        for (call, count) in [30, 1, 1, 1, 1, 1, 1, 1, 1, 1, 12].into_iter().enumerate() {
            ids.extend(world.publish_many(ACCOUNT, &format!("e{round}-{call:02}"), count).await);
        }
        world.advance(wait).await;
    }
    ids
}

#[tokio::test]
async fn lists_keep_their_order_across_a_burst_at_any_size_of_page() {
    let world = World::new().await;
    let hook = world.hook_with(json!({"events": ["order.*"]})).await;
    let ids = publish_around_a_burst(&world).await;
    let newest_first: Vec<&String> = ids.iter().rev().collect();
    assert!(hook.take_ids() == ids && partitions(&world, "L#") == 9 && partitions(&world, "F#") > 4);

    for limit in [3, 25, 200] {
        assert_eq!(each(&world.list(&format!("/v1/events?type=order.paid&limit={limit}")).await, "id"), ids);
        assert_eq!(each(&world.list(&format!("/v1/deliveries?limit={limit}")).await, "eventId"), newest_first);
        let (app, query) = (world.app(ACCOUNT), format!("?event_types=order.paid&limit={limit}"));
        assert_eq!(each(&app.walk(&format!("/msg{query}")).await, "id"), newest_first);
        assert_eq!(each(&app.walk(&format!("/attempt/endpoint/{}{query}", hook.id)).await, "msgId"), newest_first);
    }
}

#[tokio::test]
async fn a_replay_a_recall_and_a_trim_reach_every_shard() {
    let world = World::with_policy(json!({"retryDelays": []})).await;
    let hook = world.subscribe_with(Endpoint::answering(500).await, json!({"events": ["order.*"]})).await;
    let ids = publish_around_a_burst(&world).await;
    hook.answer(200);
    assert_eq!(hook.replay(json!({})).await, ids);

    let recall = world.run_job("recalls", json!({"since": "2020-01-01", "type": "order.paid"})).await;
    assert_eq!(recall["matched"], ids.len());
    world.set_policy(json!({"keepFinished": 5})).await;
    world.advance(minutes(5)).await;
    assert_eq!(world.items_with("wake").len(), 5);
}

#[tokio::test]
async fn deleting_a_subscription_or_the_account_leaves_nothing_in_any_shard() {
    let world = World::new().await;
    let (gone, kept) = (world.subscribe(200).await, world.subscribe(200).await);
    let ids = publish_around_a_burst(&world).await;
    world.delete(&gone.path).await.expect(204);
    world.advance(minutes(5)).await;
    assert_eq!((world.items_with("wake").len(), kept.log().await.len()), (ids.len() + 25, ids.len() + 25));

    world.delete("/v1/accounts/acme").await.expect(204);
    world.advance(minutes(5)).await;
    assert_eq!((world.items_with("tenant"), world.table_holds("order")), (Vec::new(), false));
}

#[tokio::test]
async fn once_the_burst_is_over_a_page_reads_what_a_quiet_accounts_does() {
    let mut costs = Vec::new();
    for was_busy in [false, true] {
        let world = World::new().await;
        let hook = world.subscribe(200).await;
        if was_busy {
            world.shard(ACCOUNT).await;
            world.publish_many(ACCOUNT, "burst", 50).await;
        }
        let since = world.advance(hours(2)).await;
        world.publish_many(ACCOUNT, "e", 60).await;
        world.advance(minutes(1)).await;
        let before = world.usage("readUnits").await;
        world.get(&format!("{}/deliveries", hook.path)).await.expect(200);
        world.get(&format!("/v1/events?updated_since={since}")).await.expect(200);
        costs.push(world.usage("readUnits").await - before);
    }
    assert_eq!(costs[0], costs[1]);
}

#[tokio::test]
async fn a_batch_that_is_sent_twice_at_once_or_again_later_is_delivered_and_listed_once() {
    let world = World::new().await;
    let hook = world.hook_with(json!({"events": ["order.*"]})).await;
    world.shard(ACCOUNT).await;
    let (ids, _) = tokio::join!(world.publish_many(ACCOUNT, "e", 60), world.publish_many(ACCOUNT, "e", 60));
    world.advance(minutes(5)).await;
    world.publish_many(ACCOUNT, "e", 60).await;
    world.advance(minutes(5)).await;
    let listed = world.list("/v1/events?type=order.paid").await;
    let mut listed = each(&listed, "id");
    listed.sort();
    assert!(listed == ids && hook.take_ids() == ids && world.messages_sent() == 60);
}
