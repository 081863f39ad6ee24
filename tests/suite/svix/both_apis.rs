//! What one API makes, the other reads, changes and deletes, and the dashboard shows.

use surehook_tests::*;

#[tokio::test]
async fn what_svixs_api_makes_is_ordinary_data() {
    let world = World::new().await;
    let app = world.new_app("shop.eu").await;
    let endpoint = app.endpoint(200, json!({"uid": "main", "channels": ["eu-only"], "metadata": {"a": "b"}})).await;
    let message = app.message(json!({"channels": ["eu-only"], "tags": ["order.1"]})).await;
    world.advance(minutes(1)).await;
    let (own, account, hook) =
        (world.for_account(&app.id), format!("/v1/accounts/{}", app.id), format!("/v1/webhooks/{}", endpoint.id));
    let shown = own.get(&account).await.expect(200);
    assert_eq!(
        (&shown["alias"], &shown["policy"], &shown["effectivePolicy"]["timeout"]),
        (&json!("shop.eu"), &json!("svix"), &json!(15))
    );
    let shown = own.get(&hook).await.expect(200);
    assert_eq!(
        json!(["alias", "format", "channels", "metadata"].map(|name| &shown[name])),
        json!(["main", "svix", ["eu-only"], {"a": "b"}])
    );
    for path in ["/v1/events", "/v1/tags/order.1/events"] {
        assert_eq!(each(&own.list(path).await, "id"), [&message]);
    }

    let link = world.svix().post("/auth/dashboard-access/shop.eu", json!({})).await.expect(200);
    let cookie =
        Client::new(text(&link["url"])).get("").await.header("set-cookie").split(';').next().unwrap().to_owned();
    let browser = Client::new(&world.url).with("cookie", &cookie);
    browser.get(&format!("/portal/webhooks/{}", endpoint.id)).await.shows(200, "eu-only");
    browser.get("/portal/deliveries").await.shows(200, "order.paid");

    own.patch(&hook, json!({"active": false, "alias": "next", "channels": null})).await.expect(200);
    let shown = app.get("/endpoint/next").await.expect(200);
    assert_eq!((&shown["disabled"], &shown["channels"]), (&json!(true), &Value::Null));
    own.delete(&format!("/v1/events/{message}")).await.expect(204);
    own.delete(&hook).await.expect(204);
    assert_eq!((app.walk("/msg").await.len(), app.walk("/endpoint").await.len()), (0, 0));
    own.delete(&account).await.expect(204);
    world.app("shop.eu").get("").await.fails(404, "no application");
}

#[tokio::test]
async fn svixs_api_changes_only_what_it_has_a_field_for() {
    let world = World::with_policy("compact").await;
    let app = world.app(ACCOUNT);
    let hook = world.hook_with(json!({"id": "shop", "events": ["order.*"], "filter": {"": "text"}})).await;
    let event = world.publish_data("order.paid", json!("text")).await;
    assert_eq!(app.get(&format!("/msg/{event}")).await.expect(200)["payload"], json!({"data": "text"}));
    assert_eq!(app.walk("/attempt/endpoint/shop").await[0]["msgId"], event);

    let (before, shown) = (hook.fetch().await, app.get("/endpoint/shop").await.expect(200));
    app.put("/endpoint/shop", shown).await.expect(200);
    app.put("", json!({"name": "Acme", "uid": ACCOUNT})).await.expect(200);
    assert_eq!(
        (hook.fetch().await, &world.get("/v1/accounts/acme").await.expect(200)["policy"]),
        (before, &json!("compact"))
    );

    let fields = json!({"description": "d", "schema": {"type": "object"}, "examples": [{"n": 1}]});
    let before = world.put("/v1/event-types/a", fields).await.expect(201);
    let shown = world.svix().get("/event-type/a").await.expect(200);
    assert_eq!(shown["schemas"], json!({"1": {"type": "object", "examples": [{"n": 1}]}}));
    world.svix().put("/event-type/a", shown).await.expect(200);
    assert_eq!(world.get("/v1/event-types/a").await.expect(200), before);
}

#[tokio::test]
async fn one_things_id_is_never_anothers_uid() {
    let world = World::new().await;
    let (svix, app) = (world.svix(), world.new_app("shop").await);
    world.put("/v1/accounts/shop", json!({})).await.refused(409, &app.id);
    svix.post("/app", json!({"name": "a", "uid": ACCOUNT})).await.fails(409, "in use");
    assert_eq!(
        svix.post("/app?get_if_exists=true", json!({"name": "a", "uid": ACCOUNT})).await.expect(200)["id"],
        ACCOUNT
    );

    let hook = world.hook_with(json!({"id": "first", "alias": "second"})).await;
    world.post("/v1/webhooks", json!({"id": "second", "url": hook.url()})).await.refused(409, "in use");
    world.app(ACCOUNT).post("/endpoint", json!({"uid": "first", "url": hook.url()})).await.fails(409, "in use");
    let id = world.publish_many(ACCOUNT, "e", 1).await.remove(0);
    world.app(ACCOUNT).try_message(json!({"eventId": id})).await.fails(409, "eventId");
}

#[tokio::test]
async fn what_the_first_release_stored_is_read_changed_and_deleted() {
    let world = Setup::on_fixture("format-1").start().await;
    // Its subscriptions' ports are not this test's.
    world.pause_sender(true);
    let (mut endpoints, mut attempts) = (0, 0);
    for account in ids_of(&world.svix().walk("/app").await) {
        let (app, own) = (world.app(&account), world.for_account(&account));
        let messages = ids_of(&app.walk("/msg?limit=2").await);
        assert!(ids_of(&own.list("/v1/events").await).iter().all(|id| messages.contains(id)));
        app.patch("", json!({"uid": format!("uid.{account}"), "metadata": {"a": "b"}})).await.expect(200);
        let browser = world.sign_in(&account, json!({})).await;
        for id in ids_of(&app.walk("/endpoint").await) {
            let (path, hook) = (format!("/endpoint/{id}"), format!("/v1/webhooks/{id}"));
            let rows = own.list(&format!("{hook}/deliveries")).await;
            let listed = app.walk(&format!("/attempt{path}?limit=2")).await;
            let mut stored = 0;
            for row in &rows {
                stored += own.list(&format!("/v1/deliveries/{}/attempts", text(&row["id"]))).await.len();
            }
            assert_eq!(listed.len(), stored);
            assert_eq!(
                app.get(&format!("{path}/secret")).await.json["key"],
                own.get(&format!("{hook}/secret")).await.json["secret"]
            );
            app.patch(&path, json!({"uid": "renamed", "channels": ["new-channel"]})).await.expect(200);
            browser.get(&format!("/portal/webhooks/{id}")).await.shows(200, "new-channel");
            app.delete("/endpoint/renamed").await.expect(204);
            own.get(&hook).await.expect(404);
            (endpoints, attempts) = (endpoints + 1, attempts + stored);
        }
        world.app(&format!("uid.{account}")).delete("").await.expect(204);
    }
    assert!(endpoints >= 2 && attempts >= 3 && world.list("/v1/accounts").await.is_empty(), "{endpoints} {attempts}");
}
