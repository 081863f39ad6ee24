//! Endpoints: their fields, secrets, headers and URLs.

use base64::prelude::*;
use futures::future::join_all;
use surehook_tests::*;

#[tokio::test]
async fn both_generations_of_names_are_taken_and_shown() {
    let world = World::new().await;
    let app = world.new_app("shop").await;
    for name in ["a", "b"] {
        world.svix().post("/event-type", json!({"name": name, "description": ""})).await.expect(201);
    }
    let endpoint =
        app.endpoint(200, json!({"filterTypes": ["a"], "rateLimit": 7, "eventTypes": null, "channels": ["c"]})).await;
    let pairs = |shown: Value| {
        json!(["filterTypes", "eventTypes", "rateLimit", "throttleRate", "channels"].map(|name| &shown[name]))
    };
    assert_eq!(pairs(app.get(&endpoint.path).await.expect(200)), json!([["a"], ["a"], 7, 7, ["c"]]));
    let patched = app.patch(&endpoint.path, json!({"eventTypes": ["b"], "throttleRate": null})).await.expect(200);
    assert_eq!(pairs(patched), json!([["b"], ["b"], null, null, ["c"]]));
    for (fields, words) in [
        (json!({"eventTypes": []}), "eventTypes"),
        (json!({"filterTypes": ["ab"]}), "the nearest is a"),
        (json!({"channels": []}), "channels"),
        (json!({"throttleRate": 0}), "throttleRate"),
        (json!({"secret": SECRET}), "rotate"),
        (json!({"url": null}), "url"),
    ] {
        app.patch(&endpoint.path, fields).await.fails(422, words);
    }
    let reset = app.put(&endpoint.path, json!({"url": endpoint.url()})).await.expect(200);
    assert_eq!(pairs(reset), json!([null, null, null, null, null]));
}

#[tokio::test]
async fn an_endpoints_uid_is_unique_in_its_application_and_is_freed() {
    let world = World::new().await;
    let (app, fields) = (world.new_app("shop").await, json!({"url": "http://127.0.0.1:9/", "uid": "main"}));
    let replies = join_all((0..6).map(|_| app.post("/endpoint", fields.clone()))).await;
    assert_eq!(replies.iter().map(|reply| reply.status).sum::<u16>(), 201 + 5 * 409);
    world.app(ACCOUNT).put("/endpoint/anything", fields.clone()).await.expect(201);
    app.patch("/endpoint/main", json!({"uid": "second"})).await.expect(200);
    app.post("/endpoint", fields.clone()).await.expect(201);
    app.patch("/endpoint/second", json!({"uid": "main"})).await.fails(409, "conflict");
    app.delete("/endpoint/main").await.expect(204);
    app.patch("/endpoint/second", json!({"uid": "main"})).await.expect(200);

    app.message(json!({"eventId": "private.id"})).await;
    app.delete("").await.expect(204);
    world.advance(minutes(5)).await;
    assert!(!world.table_holds("private.id"));
    assert!(!json!(world.erasable_items()).to_string().contains(&app.id));
}

#[tokio::test]
async fn a_put_of_the_same_fields_does_not_keep_a_dead_endpoint_alive() {
    let world = World::new().await;
    let app = world.new_app("shop").await;
    let endpoint = app.endpoint(500, json!({})).await;
    for _ in 0..5 {
        app.put(&endpoint.path, json!({"url": endpoint.url()})).await.expect(200);
        app.message(json!({})).await;
        world.advance(hours(26)).await;
    }
    assert_eq!(app.get(&endpoint.path).await.expect(200)["disabled"], true);
}

#[tokio::test]
async fn ten_old_secrets_sign_each_to_the_end_of_its_own_grace() {
    let world = World::new().await;
    let app = world.new_app("shop").await;
    let longest = format!("whsec_{}", BASE64_STANDARD.encode([7; 75]));
    let endpoint = app.endpoint(200, json!({"secret": longest})).await;
    let rotate = async |fields| app.post(&format!("{}/secret/rotate", endpoint.path), fields).await;
    for _ in 0..10 {
        rotate(json!({"gracePeriodSeconds": if endpoint.count() == 0 { 7200 } else { 60 }})).await.expect(204);
        app.message(json!({})).await;
        world.settle().await;
    }
    rotate(json!({})).await.fails(400, "limit_reached");
    rotate(json!({"key": "short"})).await.fails(422, r#"["body","key"]"#);
    rotate(json!({"gracePeriodSeconds": 604_801})).await.fails(422, "gracePeriodSeconds");
    assert_eq!(endpoint.take().pop().unwrap().header("svix-signature").split(' ').count(), 11);
    world.advance(hours(1)).await;
    app.message(json!({})).await;
    world.settle().await;
    let request = endpoint.take().remove(0);
    assert!(request.verifies_with(&longest) && request.header("svix-signature").split(' ').count() == 2);

    rotate(json!({"key": format!("whsk_{}", BASE64_STANDARD.encode([1; 32]))})).await.expect(204);
    assert!(text(&app.get(&format!("{}/secret", endpoint.path)).await.expect(200)["key"]).starts_with("whpk_"));
}

#[tokio::test]
async fn only_who_may_read_secrets_reads_headers() {
    let world = World::new().await;
    world.dns.set("other.test", &["93.184.216.34"]);
    let app = world.app(ACCOUNT);
    let endpoint = app.endpoint(200, json!({"headers": {"Authorization": "a", "X-Plan": "b", "X-Old": "c"}})).await;
    let [headers, secret] = ["headers", "secret"].map(|part| format!("{}/{part}", endpoint.path));
    app.patch(&headers, json!({"headers": {"x-old": null, "x-plan": "gold"}})).await.expect(204);
    app.patch(&headers, json!({"headers": {"Svix-Other": "a"}})).await.fails(422, "reserved");
    app.put(&headers, json!({"headers": {"User-Agent": "a"}})).await.fails(422, "headers");
    let shown = json!({"headers": {"x-plan": "gold"}, "sensitive": ["Authorization"]});
    assert_eq!(app.get(&headers).await.expect(200), shown);

    let (writer, reader) =
        (world.app_token(ACCOUNT, json!({})).await, world.app_token(ACCOUNT, json!({"readOnly": true})).await);
    let operators_reader = world.post("/v1/admin/keys", json!({"scope": "read"})).await.expect(201);
    let is_kept_out = async |client: &Client| {
        client.app(ACCOUNT).get(&secret).await.fails(403, "revealSecrets");
        assert_eq!(
            client.app(ACCOUNT).get(&headers).await.expect(200),
            json!({"headers": {}, "sensitive": ["Authorization", "x-plan"]})
        );
    };
    is_kept_out(&writer).await;
    let moving = json!({"url": "https://other.test/"});
    writer.app(ACCOUNT).patch(&endpoint.path, moving.clone()).await.fails(422, "new host");

    world.set_policy("svix").await;
    is_kept_out(&reader).await;
    is_kept_out(&world.with_key(text(&operators_reader["key"]))).await;
    assert_eq!(writer.app(ACCOUNT).get(&secret).await.expect(200)["key"], endpoint.secret);
    writer.app(ACCOUNT).patch(&endpoint.path, moving).await.fails(422, "new host");
    assert_eq!(writer.app(ACCOUNT).get(&headers).await.expect(200), shown);
}

#[tokio::test]
async fn a_host_that_does_not_resolve_is_saved_and_the_guard_still_stops_its_attempts() {
    let world = Setup::new(&[("SUREHOOK_ALLOW_LOOPBACK", "false")]).start().await;
    let (app, listener) = (world.new_app("shop").await, Endpoint::answering(200).await);
    for url in [listener.url().as_str(), "https://127.0.0.1/", "http://later.test/", "https://later.test:8443/"] {
        app.post("/endpoint", json!({"url": url})).await.fails(422, r#"["body","url"]"#);
    }
    world.post("/v1/webhooks", json!({"url": "https://later.test/"})).await.refused(422, "did not resolve");
    app.post("/endpoint", json!({"url": "https://later.test/"})).await.expect(201);
    world.dns.set("later.test", &["127.0.0.1"]);
    app.post("/endpoint", json!({"url": "https://later.test/"})).await.fails(422, "not public");
    let id = app.message(json!({})).await;
    world.settle().await;
    let attempt = app.walk(&format!("/attempt/msg/{id}")).await.remove(0);
    assert!(attempt["responseStatusCode"] == 0 && text(&attempt["response"]).contains("not public"), "{attempt}");
}

#[tokio::test]
async fn an_applications_rate_holds_each_endpoint_that_has_none() {
    let world = World::new().await;
    let app = world.new_app("shop").await;
    app.patch("", json!({"throttleRate": 2})).await.expect(200);
    let (inheriting, own) =
        (app.endpoint(200, json!({})).await, app.endpoint(200, json!({"throttleRate": 60_000})).await);
    world.publish_many(&app.id, "e", 6).await;
    world.settle().await;
    assert_eq!((inheriting.count(), own.count()), (2, 6));
    world.advance(seconds(5)).await;
    assert_eq!((inheriting.count(), &app.get(&inheriting.path).await.expect(200)["throttleRate"]), (6, &Value::Null));
}
