//! Errors, idempotency, applications and event types.

use futures::future::join_all;
use surehook_local::tap::Fault;
use surehook_tests::*;

#[tokio::test]
async fn errors_have_svixs_forms() {
    let world = World::new().await;
    let (svix, app) = (world.svix(), world.new_app("shop").await);
    svix.send("POST", "/app", "{").await.fails(422, "not JSON");
    svix.post("/app", json!({})).await.fails(422, r#""loc":["body","name"]"#);
    svix.post("/app", json!({"name": "a", "metadata": {"a": 1}})).await.fails(422, r#"["body","metadata","a"]"#);
    svix.post("/app", json!({"name": "a", "uid": "app_1"})).await.fails(422, r#"["body","uid"]"#);
    svix.get("/app?limit=251").await.fails(422, r#"["query","limit"]"#);
    app.get("/msg?iterator=none").await.fails(422, "iterator");
    app.get("/msg?before=soon").await.fails(422, r#"["query","before"]"#);
    svix.get("/app/no%20such%23app").await.fails(404, "not_found");
    svix.get("/nothing").await.fails(404, "no such route");
    svix.delete("/app").await.fails(405, "method");
    Client::new(&svix.url).get("/app").await.fails(401, "authentication_failed");
    app.try_message(json!({"payload": {"a": "x".repeat(1 << 20)}})).await.fails(413, "payload_too_large");
    assert_eq!(svix.get("/app/shop/?unknown=1").await.expect(200)["id"], app.id);

    let anyone = Client::new(&svix.url);
    assert_eq!(anyone.get("/health/").await.expect(200)["database"]["status"], "ok");
    anyone.send("HEAD", "/health/ping", "").await.expect(204);
    world.advance(seconds(5)).await;
    world.faults.set(|call| (call.function == "api").then_some(Fault::Before));
    app.get("").await.fails(500, "server_error");
}

#[tokio::test]
async fn each_family_of_operations_that_is_not_built_answers_501() {
    let world = World::new().await;
    for (method, path) in [
        ("PUT", "/app/acme/autoconfig/a/endpoint"),
        ("GET", "/app/acme/destination"),
        ("PUT", "/app/acme/endpoint/a/auto-config"),
        ("PATCH", "/app/acme/endpoint/a/transformation"),
        ("POST", "/app/acme/integration/a/key/rotate"),
        ("POST", "/app/acme/msg/precheck/active"),
        ("GET", "/app/acme/poller/a"),
        ("GET", "/app/acme/polling-endpoint/a/consumer/b"),
        ("POST", "/app/acme/polling-endpoint/a/consumer/b/commit"),
        ("POST", "/auth/stream-logout"),
        ("POST", "/auth/stream-portal-access/a"),
        ("GET", "/auth/stream/a/sink/b/poller/token"),
        ("GET", "/connector"),
        ("POST", "/environment/export"),
        ("POST", "/event-type/schema/generate-example"),
        ("GET", "/operational-webhook/endpoint"),
        ("PUT", "/stats/usage/event-types"),
        ("GET", "/stream"),
    ] {
        world.svix().send(method, path, "{}").await.fails(501, "not_implemented");
    }
    world.get("/ingest/api/v1/source").await.fails(501, "not_implemented");
}

#[tokio::test]
async fn a_time_is_read_as_a_database_writes_it_in_queries_bodies_and_pages() {
    let world = World::new().await;
    let hook = world.subscribe(200).await;
    world.publish("early").await;
    let between = world.advance(minutes(1)).await;
    world.advance(minutes(1)).await;
    world.publish("late").await;
    world.advance(minutes(1)).await;
    let browser = world.sign_in(ACCOUNT, json!({"timeZone": "Asia/Tokyo"})).await;
    let civil = |time: Time| time.to_string().replace('T', " ").replace('Z', "");
    for written in [civil(between) + " UTC", civil(between) + "+00", civil(between + hours(2)) + " +0200"] {
        // The `+` is left as it is, as a hurried person leaves it.
        let in_query = written.replace(' ', "%20");
        assert_eq!(each(&world.app(ACCOUNT).walk(&format!("/msg?after={in_query}")).await, "eventType"), ["late"]);
        assert_eq!(each(&world.list(&format!("/v1/deliveries?until={in_query}")).await, "event"), ["early"]);
        browser.get(&format!("/portal/deliveries?until={in_query}")).await.says("early").lacks("late");
        assert_eq!(hook.replay(json!({"since": written, "include": ["delivered"]})).await.len(), 1);
    }
    world.get("/v1/deliveries?since=2027-01-01%2007:59:32").await.refused(422, "has no offset");
}

#[tokio::test]
async fn a_page_on_any_origin_may_call_it_and_no_other_route() {
    let world = World::new().await;
    let page =
        Client::new(&world.url).with("origin", "https://shop.test").with("access-control-request-method", "POST");
    let asked = page.with("access-control-request-headers", "authorization,idempotency-key");
    let preflight = asked.send("OPTIONS", "/api/v1/app/a/endpoint", "").await;
    assert_eq!(
        (preflight.status, preflight.header("access-control-allow-headers")),
        (200, "authorization,idempotency-key")
    );
    assert_eq!(page.get("/api/v1/app").await.header("access-control-allow-origin"), "*");
    assert_eq!(page.get("/v1/me").await.header("access-control-allow-origin"), "");
}

#[tokio::test]
async fn an_applications_uid_is_unique_can_change_and_is_freed() {
    let world = World::new().await;
    let (svix, uid) = (world.svix(), format!("a.{}", "b".repeat(254)));
    let fields = json!({"name": "Shop", "uid": uid, "rateLimit": 5, "metadata": {"": "kept"}, "unknown": 1});
    let replies = join_all((0..8).map(|_| svix.post("/app", fields.clone()))).await;
    assert_eq!(replies.iter().filter(|reply| reply.status == 201).count(), 1);
    assert_eq!(replies.iter().filter(|reply| reply.status == 409).count(), 7);
    let made = svix.post("/app?get_if_exists=true", json!({"name": "Other", "uid": uid})).await.expect(200);
    assert_eq!(
        (&made["name"], &made["throttleRate"], &made["metadata"]),
        (&json!("Shop"), &json!(5), &json!({"": "kept"}))
    );

    world.advance(minutes(1)).await;
    let patched =
        world.app(&uid).patch("", json!({"uid": "next", "throttleRate": 9000, "rateLimit": 1})).await.expect(200);
    assert_eq!(
        (&patched["name"], &patched["rateLimit"], time(&patched["updatedAt"])),
        (&json!("Shop"), &json!(9000), world.now())
    );
    let other = world.new_app(&uid).await;
    other.patch("", json!({"uid": "next"})).await.fails(409, "conflict");
    other.patch("", json!({"name": null})).await.fails(422, "name");

    let reset = world.app("next").put("", json!({"name": "Bare"})).await.expect(200);
    assert_eq!(
        (&reset["id"], &reset["uid"], &reset["metadata"], &reset["rateLimit"]),
        (&made["id"], &Value::Null, &json!({}), &Value::Null)
    );
    assert_eq!(world.app("unknown").put("", json!({"name": "New", "uid": "next"})).await.expect(201)["uid"], "next");
    other.delete("").await.expect(204);
    world.new_app(&uid).await;
}

#[tokio::test]
async fn for_twelve_hours_a_key_gets_the_first_answer_whatever_the_body() {
    let world = World::new().await;
    let (app, url) = (world.new_app("shop").await, "http://127.0.0.1:9/");
    let keyed = world.svix().with("idempotency-key", "k");
    for (path, body, status) in [
        ("/app", json!({"name": "a", "uid": "a"}), 201),
        ("/app/shop/endpoint", json!({"url": url, "uid": "a", "disabled": true}), 201),
        ("/app/shop/msg", json!({"eventType": "a", "payload": {}, "eventId": "a"}), 202),
        ("/app/shop/msg/expunge-all-contents", json!({}), 202),
        ("/event-type", json!({"name": "a", "description": ""}), 201),
        ("/auth/app-portal-access/shop", json!({}), 200),
    ] {
        let replies = join_all((0..4).map(|_| keyed.post(path, body.clone()))).await;
        let answers: Vec<Value> = replies.into_iter().map(|reply| reply.expect(status)).collect();
        assert!(answers.iter().all(|answer| *answer == answers[0]), "{path}: {answers:?}");
    }
    let first = keyed.post("/app", json!({"name": "other"})).await.expect(201);
    assert_eq!((&first["name"], app.walk("/endpoint").await.len(), app.walk("/msg").await.len()), (&json!("a"), 1, 1));
    let message = app.keyed("m").message(json!({})).await;
    world.advance(hours(12)).await;
    assert_ne!(keyed.post("/app", json!({"name": "other"})).await.expect(201)["id"], first["id"]);
    assert_ne!(app.keyed("m").message(json!({})).await, message);
}

#[tokio::test]
async fn an_event_type_is_archived_revived_and_hidden_behind_its_flag() {
    let world = World::new().await;
    let svix = world.svix();
    let schemas = json!({"1": {"examples": [{"v": 1}]}, "2": {"type": "object"}});
    let fields = json!({"name": "beta.one", "description": "d", "schemas": schemas, "featureFlag": "beta"});
    assert_eq!(svix.post("/event-type", fields.clone()).await.expect(201)["featureFlags"], json!(["beta"]));
    svix.post("/event-type", fields.clone()).await.fails(409, "event_type_exists");
    svix.patch("/event-type/beta.one", json!({"schemas": {"1": {"$ref": "#"}}}))
        .await
        .fails(422, r#"["body","schemas"]"#);
    svix.delete("/event-type/beta.one").await.expect(204);
    assert_eq!(
        (svix.walk("/event-type").await.len(), svix.walk("/event-type?include_archived=true").await.len()),
        (0, 1)
    );
    assert_eq!(svix.post("/event-type", fields).await.expect(201)["archived"], false);
    assert_eq!(svix.walk("/event-type").await[0]["schemas"], Value::Null);
    assert_eq!(svix.walk("/event-type?with_content=true").await[0]["schemas"], schemas);

    let (plain, flagged) =
        (world.app_token(ACCOUNT, json!({})).await, world.app_token(ACCOUNT, json!({"featureFlags": ["beta"]})).await);
    assert_eq!((plain.svix().walk("/event-type").await.len(), flagged.svix().walk("/event-type").await.len()), (0, 1));
    plain.svix().get("/event-type/beta.one").await.fails(404, "not_found");
    assert_eq!(
        world.key(ACCOUNT, json!({})).await.get("/v1/event-types.openapi.json").await.expect(200)["webhooks"],
        json!({})
    );
}

#[tokio::test]
async fn an_openapi_import_takes_all_or_nothing() {
    let world = World::new().await;
    let (svix, path) = (world.svix(), "/event-type/import/openapi");
    svix.post("/event-type", json!({"name": "old", "description": ""})).await.expect(201);
    let names = async || each(&svix.walk("/event-type").await, "name").join(" ");
    let text = "openapi: 3.1.0\nwebhooks:\n  a: {post: {description: A}}\n  b: {post: {x-svix-feature-flag: beta}}\n";
    svix.post(path, json!({"specRaw": format!("{text}  c d: {{post: {{}}}}")})).await.fails(422, "the webhook c d");
    svix.post(path, json!({})).await.fails(400, "either");
    let tried = svix.post(path, json!({"specRaw": text, "dryRun": true, "replaceAll": true})).await.expect(200);
    assert_eq!(
        (&tried["data"]["modified"], &tried["data"]["to_modify"][1]["featureFlag"]),
        (&json!(["a", "b", "old"]), &json!("beta"))
    );
    assert_eq!(names().await, "old");
    svix.post(path, json!({"specRaw": text})).await.expect(200);
    assert_eq!(names().await, "a b old");
    svix.post(path, json!({"specRaw": text, "replaceAll": true})).await.expect(200);
    assert_eq!(names().await, "a b");
}
