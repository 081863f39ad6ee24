//! What an account's own keys and links read during a hold or a recall.

use surehook_local::tap::Fault;
use surehook_tests::*;

async fn publish(world: &World, kind: &str, id: &str) {
    let event =
        json!({"account": ACCOUNT, "type": kind, "id": id, "data": {"about": format!("data of {id}")}, "tags": ["t"]});
    world.post("/v1/events", event).await.expect(202);
    world.advance(minutes(1)).await;
}

/// The ids since `mark`, which it moves on.
async fn follow(reader: &Client, mark: &mut String) -> Vec<String> {
    let (mut ids, mut cursor) = (Vec::new(), String::new());
    loop {
        let page = reader.get(&format!("/v1/events?limit=200&updated_since={mark}&cursor={cursor}")).await.expect(200);
        ids.extend(ids_of(page["data"].as_array().unwrap()));
        let Some(next) = page["nextCursor"].as_str() else {
            *mark = text(&page["highWaterMark"]).to_owned();
            return ids;
        };
        cursor = next.to_owned();
    }
}

#[tokio::test]
async fn the_feed_and_its_mark_stop_before_the_first_held_event_and_miss_nothing_afterwards() {
    let world = World::new().await;
    let (hook, mut mark) = (world.subscribe(200).await, world.now().to_string());
    let reader = world.key(ACCOUNT, json!({"scope": "read"})).await;
    let arrived = world.publish_many(ACCOUNT, "arrived", 150).await;
    world.advance(seconds(1)).await;
    hook.answer(500);
    publish(&world, "order.paid", "retrying").await;
    let hold = world.hold(json!({"type": "order.*"})).await;
    publish(&world, "order.paid", "wrong").await;
    publish(&world, "other", "good").await;

    assert_eq!(follow(&reader, &mut mark).await, arrived);
    assert_eq!(follow(&reader, &mut mark).await, [""; 0]);
    assert_eq!(world.list("/v1/events").await.len(), 153, "the operator reads all");

    // The hold is lifted while the recall gets nowhere.
    world.faults.set(|call| (call.function == "sweeper" && call.body.contains("\"E#")).then_some(Fault::Before));
    world.start_job("recalls", json!({"account": ACCOUNT, "eventIds": ["wrong"]})).await;
    world.lift(&hold).await;
    assert_eq!(follow(&reader, &mut mark).await, ["retrying"]);
    world.faults.clear();
    world.advance(minutes(2)).await;
    assert_eq!(follow(&reader, &mut mark).await, ["good"]);
}

#[tokio::test]
async fn no_route_or_page_shows_a_held_events_data_to_its_account() {
    let world = World::new().await;
    let hook = world.subscribe(200).await;
    let (reader, browser) = (world.key(ACCOUNT, json!({})).await, world.sign_in(ACCOUNT, json!({})).await);
    let token = world.app_token(ACCOUNT, json!({})).await;
    let hold = world.hold(json!({})).await;
    publish(&world, "order.paid", "wrong").await;

    let delivery = format!("/portal/deliveries/{}", text(&hook.newest().await["id"]));
    let messages = format!("/api/v1/app/acme/endpoint/{}/msg", hook.id);
    let ways = [
        (&reader, "/v1/events"),
        (&reader, "/v1/events/wrong"),
        (&reader, "/v1/tags/t/events"),
        (&token, "/api/v1/app/acme/msg"),
        (&token, "/api/v1/app/acme/msg/wrong"),
        (&token, &messages),
        (&browser, "/portal/events/wrong"),
        (&browser, &delivery),
    ];
    for (client, path) in ways {
        assert!(!client.get(path).await.text.contains("data of wrong"), "{path}");
    }
    reader.get("/v1/events/wrong").await.refused(409, "on hold");
    world.lift(&hold).await;
    for (client, path) in ways {
        assert!(client.get(path).await.text.contains("data of wrong"), "{path}");
    }
}

#[tokio::test]
async fn the_banner_names_only_the_types_that_its_reader_may_see() {
    let world = World::new().await;
    for (name, flags) in
        [("beta.launched", json!(["beta"])), ("order.paid", json!([])), ("order.quiet", json!(["beta"]))]
    {
        let fields = json!({"name": name, "description": "", "featureFlags": flags});
        world.svix().post("/event-type", fields).await.expect(201);
    }
    for kind in ["beta.launched", "beta.*", "order.*"] {
        world.hold(json!({"type": kind})).await;
    }
    world.sign_in(ACCOUNT, json!({})).await.get("/portal").await.says("order.* events").lacks("beta").lacks("more.");

    let access = world.svix().post("/auth/app-portal-access/acme", json!({"featureFlags": ["beta"]})).await.expect(200);
    world.follow(text(&access["url"])).await.get("/portal").await.says("beta.launched events").says("beta.* events");
}
