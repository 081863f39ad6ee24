//! Event types whose words are apart by `/` or `:`, wherever a type or a prefix is taken.

use surehook_tests::*;

#[tokio::test]
async fn such_a_type_is_published_matched_listed_held_and_recalled() {
    let world = World::new().await;
    let format = json!({"preset": "bare", "typeHeader": "X-Topic"});
    let hook = world.hook_with(json!({"events": ["orders/*", "repo:push"], "format": format})).await;
    let topics = || Vec::from_iter(hook.take().iter().map(|request| request.header("x-topic").to_owned()));
    for kind in ["orders/create", "orders.create", "repo:push", "repo:fork"] {
        world.publish(kind).await;
    }
    assert_eq!(topics(), ["orders/create", "repo:push"]);
    world.advance(minutes(1)).await;
    assert_eq!(world.list("/v1/events?type=repo:*").await.len(), 2);
    assert_eq!(each(&world.list("/v1/deliveries?event=orders%2F*").await, "event"), ["orders/create"]);

    let hold = world.hold(json!({"type": "orders/*"})).await;
    for kind in ["orders/wrong", "orders/paid", "repo:push"] {
        world.publish(kind).await;
    }
    assert_eq!(topics(), ["repo:push"]);
    world.advance(minutes(1)).await;
    let recall = world.run_job("recalls", json!({"since": "2020-01-01", "type": "orders/wrong"})).await;
    assert_eq!(recall["matched"], 1);
    world.lift(&hold).await;
    assert_eq!(topics(), ["orders/paid"]);
    assert_eq!(hook.replay(json!({"type": "repo:*", "include": ["delivered"]})).await.len(), 2);
}

#[tokio::test]
async fn the_catalog_takes_its_slash_escaped_or_not_in_both_apis() {
    let world = Setup::new(&[("SUREHOOK_EVENT_TYPES", "known")]).start().await;
    let definition = json!({"description": "", "schema": {"type": "object"}, "examples": [{}]});
    world.put("/v1/event-types/orders%2Fcreate", definition.clone()).await.expect(201);
    assert_eq!(world.put("/v1/event-types/orders/create", definition).await.expect(200)["name"], "orders/create");
    world.svix().post("/event-type", json!({"name": "repo:push", "description": ""})).await.expect(201);
    for name in ["orders/create", "orders%2Fcreate", "repo:push", "repo%3Apush"] {
        world.get(&format!("/v1/event-types/{name}")).await.expect(200);
        world.svix().get(&format!("/event-type/{name}")).await.expect(200);
    }
    assert_eq!(each(&world.list("/v1/event-types?limit=1").await, "name"), ["orders/create", "repo:push"]);
    assert_eq!(each(&world.svix().walk("/event-type?limit=1").await, "name"), ["orders/create", "repo:push"]);
    let document = world.get("/v1/event-types.openapi.json").await.expect(200);
    let schema = &document["webhooks"]["orders/create"]["post"]["requestBody"]["content"]["application/json"]["schema"];
    assert_eq!(document.pointer(&text(&schema["$ref"])[1..]), Some(&json!({"type": "object"})));

    let app = world.new_app("shop").await;
    let endpoint = app.endpoint(200, json!({"filterTypes": ["orders/create"]})).await;
    app.message(json!({"eventType": "orders/create"})).await;
    app.message(json!({"eventType": "repo:push"})).await;
    world.settle().await;
    assert_eq!((endpoint.count(), app.walk("/msg?event_types=repo:push").await.len()), (1, 1));
    let misspelt = json!({"url": endpoint.url(), "events": ["order/*"]});
    world.post("/v1/webhooks", misspelt).await.refused(422, "the nearest is orders/create");
    world.delete("/v1/event-types/orders/create?expunge=true").await.expect(204);
    world.get("/v1/event-types/orders/create").await.refused(404, "orders/create");
}

#[tokio::test]
async fn the_dashboard_leads_to_such_a_type() {
    let world = World::new().await;
    let operator = world.sign_in_as_operator(json!({})).await;
    let blank = operator.get("/operator/new-type").await;
    let page = operator.press(&blank, "Save", &[("name", "orders/edit"), ("description", "First")]).await;
    let form = operator.get(&page.says("First").link("Edit")).await;
    let page = operator.press(&form, "Save", &[("description", "Second")]).await;

    let customer = world.sign_in(ACCOUNT, json!({})).await;
    customer.get(&customer.get("/portal/types").await.link("orders/edit")).await.says("Second");
    operator.press(&page, "Archive", &[]).await.says("Edit and restore");
}

#[tokio::test]
async fn nothing_that_the_release_could_not_read_is_stored_while_it_may_run() {
    let world = World::new().await.beside_the_release().await;
    let hook = world.hook_with(json!({"events": ["orders/*"]})).await;
    let range = json!({"since": "2020-01-01", "type": "orders/*"});
    let calls = [
        ("POST", "/v1/events".to_owned(), json!({"account": ACCOUNT, "type": "orders/create", "data": {}})),
        ("PUT", "/v1/event-types/repo:push".into(), json!({"description": ""})),
        ("POST", format!("{}/replay", hook.path), range.clone()),
        ("POST", "/v1/admin/replays".into(), range.clone()),
        ("POST", "/v1/admin/recalls".into(), range),
    ];
    for (method, path, body) in &calls {
        world.send(method, path, body.to_string()).await.refused(409, "cannot be used yet");
    }
    world.finish_upgrade().await;
    for (method, path, body) in &calls {
        assert!([201, 202].contains(&world.send(method, path, body.to_string()).await.status), "{path}");
    }
}
