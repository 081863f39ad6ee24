//! Finding events by their tags.

use surehook_local::tap::Fault;
use surehook_tests::*;

fn tagged(tags: Value) -> Value {
    json!({"account": ACCOUNT, "type": "invoice.paid", "data": {"n": 1}, "tags": tags})
}

#[tokio::test]
async fn a_tag_lists_its_events_newest_first_at_once_and_within_retention() {
    let world = World::with_policy(json!({"retention": 3600})).await;
    let hook = world.subscribe(200).await;
    let mut ids = world.publish_like(tagged(json!(["invoice:4711", "user:1", "user:1"])), "a", 5).await;
    world.publish_like(tagged(json!(["invoice:47110", "user:1"])), "b", 1).await;
    let listed = world.list("/v1/tags/invoice:4711/events?limit=2").await;
    ids.reverse();
    assert_eq!(each(&listed, "id"), ids);
    assert_eq!(world.list("/v1/tags/user:1/events").await.len(), 6);
    assert_eq!(world.other_account("other").await.list("/v1/tags/user:1/events").await.len(), 0);

    world.advance(minutes(1)).await;
    assert_eq!(listed[4], world.list("/v1/events").await[0]);
    assert!(hook.received().iter().all(|request| !request.body.contains("user:1")));
    world.advance(hours(1)).await;
    assert_eq!(world.list("/v1/tags/user:1/events").await.len(), 0);
}

#[tokio::test]
async fn bad_tags_are_refused() {
    let world = World::new().await;
    world.post("/v1/events", tagged(json!(["a", "b", "c", "d", "e", "f"]))).await.refused(422, "at most 5");
    world.post("/v1/events", tagged(json!(["ana@example.com"]))).await.refused(422, "tags[0]");
    world.post("/v1/events", tagged(json!("a"))).await.refused(422, "tags");
}

#[tokio::test]
async fn a_repeat_completes_the_tags_of_a_publish_that_died() {
    let world = World::new().await;
    for survives in 0..3 {
        let (tag, mut event) = (format!("t{survives}"), tagged(json!([format!("t{survives}")])));
        event["id"] = json!(tag);
        world.faults.kill("api", survives, Fault::After);
        world.post("/v1/events", event.clone()).await.expect(503);
        world.faults.clear();
        world.post("/v1/events", event).await.expect(202);
        assert_eq!(each(&world.list(&format!("/v1/tags/{tag}/events")).await, "id"), [&tag]);
    }
}

#[tokio::test]
async fn a_tag_costs_one_write_unit_and_goes_with_its_account() {
    let world = World::new().await;
    world.publish("books.the.hour").await;
    let before = world.usage("writeUnits").await;
    world.publish_like(tagged(json!(["a", "b"])), "e", 1).await;
    assert_eq!(world.usage("writeUnits").await - before, 2.0 + 2.0);
    assert_eq!(world.items_with("listed").len(), 2);
    world.delete("/v1/accounts/acme").await.expect(204);
    world.advance(minutes(5)).await;
    assert_eq!(world.items_with("listed").len(), 0);
}
