//! Formats: what an attempt's body and headers are, and which secrets sign them.

use base64::prelude::*;
use surehook_core::render::signing::hmac_sha256;
use surehook_tests::*;

const OLD_SECRET: &str = "correct horse ✓";
const DATA: &str = r#"{ "z": 1.10, "a": "é\u00e9" }"#;

fn home_grown() -> Value {
    json!({"preset": "bare", "signature": {"header": "X-Acme-Signature"}, "idHeader": "X-Acme-Id",
        "typeHeader": "X-Acme-Event", "userAgent": "Acme-Hooks/2.1"})
}

fn hex_mac(secret: &str, content: &str) -> String {
    hex::encode(hmac_sha256(secret.as_bytes(), &[content.as_bytes()]))
}

/// Publishes [`DATA`], and returns what `hook` got.
async fn sent(world: &World, hook: &Hook) -> Received {
    let event = format!(r#"{{"account":"acme","type":"order.paid","data":{DATA}}}"#);
    world.send("POST", "/v1/events", event).await.expect(202);
    world.settle().await;
    hook.take().pop().unwrap()
}

fn own_header_names(request: &Received) -> String {
    let mut names: Vec<_> = request.headers.iter().map(|(name, _)| name.to_lowercase()).collect();
    names.retain(|name| !["accept", "content-length", "content-type", "host", "user-agent"].contains(&name.as_str()));
    names.sort();
    names.join(" ")
}

#[tokio::test]
async fn a_home_grown_senders_form_is_kept_and_standard_webhooks_go_out_beside_it() {
    let world = World::new().await;
    let hook = world.hook_with(json!({"format": home_grown(), "secret": OLD_SECRET})).await;
    let request = sent(&world, &hook).await;

    assert_eq!((request.body.as_str(), request.header("x-acme-signature")), (DATA, &*hex_mac(OLD_SECRET, DATA)));
    assert_eq!(
        ["x-acme-id", "x-acme-event", "user-agent", "content-type"].map(|name| request.header(name)),
        [request.header("webhook-id"), "order.paid", "Acme-Hooks/2.1", "application/json"]
    );
    assert!(request.verifies_with(&format!("whsec_{}", BASE64_STANDARD.encode(OLD_SECRET))));

    // The customer moves over, and keeps the secret.
    world.patch(&hook.path, json!({"format": "bare"})).await.expect(200);
    let request = sent(&world, &hook).await;
    assert_eq!(own_header_names(&request), "webhook-id webhook-signature webhook-timestamp");
    assert!(request.verifies_with(&format!("whsec_{}", BASE64_STANDARD.encode(OLD_SECRET))));
}

#[tokio::test]
async fn a_subscriptions_format_comes_before_its_accounts_and_that_before_the_deployments() {
    let world = Setup::new(&[("SUREHOOK_FORMAT", "bare")]).start().await;
    let hook = world.subscribe(200).await;
    assert_eq!(sent(&world, &hook).await.body, DATA);

    let account = world.put("/v1/accounts/acme", json!({"format": "svix"})).await.expect(200);
    let (request, shown) = (sent(&world, &hook).await, hook.fetch().await);
    assert_eq!([&account["effectiveFormat"], &shown["effectiveFormat"]], ["svix", "svix"]);
    assert!(shown["format"].is_null() && request.body == DATA && request.verifies_with(&hook.secret));
    for name in ["id", "timestamp", "signature"] {
        assert_eq!(request.header(&format!("svix-{name}")), request.header(&format!("webhook-{name}")));
    }

    world.patch(&hook.path, json!({"format": "envelope"})).await.expect(200);
    assert_eq!(sent(&world, &hook).await.json()["type"], "order.paid");
    world.patch(&hook.path, json!({"format": null})).await.expect(200);
    world.put("/v1/accounts/acme", json!({"format": null})).await.expect(200);
    assert_eq!(own_header_names(&sent(&world, &hook).await), "webhook-id webhook-signature webhook-timestamp");
}

#[tokio::test]
async fn a_signature_may_cover_the_time_the_id_and_the_url_and_take_the_brands_header() {
    let world = World::new().await;
    let signature = json!({"header": "X-Surehook-Signature", "value": "s={signature}",
        "content": "{url}|{id}|{timestamp}|{body}", "timestampHeader": "X-Time"});
    let hook = world.hook_with(json!({"format": {"signature": signature}, "secret": SECRET})).await;
    let request = sent(&world, &hook).await;

    let content = [&hook.url(), request.header("webhook-id"), request.header("x-time"), &request.body].join("|");
    assert_eq!(request.header("x-surehook-signature"), format!("s={}", hex_mac(SECRET, &content)));
    assert!(request.verifies_with(SECRET) && request.json()["data"]["z"] == 1.1);
}

#[tokio::test]
async fn a_header_with_room_for_one_signature_keeps_the_old_secret_until_its_grace_ends() {
    let world = World::new().await;
    let hook = world.hook_with(json!({"format": home_grown(), "secret": OLD_SECRET})).await;
    hook.call("rotate-secret", json!({"secret": "battery staple"})).await.expect(200);
    let request = sent(&world, &hook).await;
    assert_eq!(request.header("x-acme-signature"), hex_mac(OLD_SECRET, DATA));
    for secret in [OLD_SECRET, "battery staple"] {
        assert!(request.verifies_with(&format!("whsec_{}", BASE64_STANDARD.encode(secret))));
    }
    world.advance(hours(24)).await;
    assert_eq!(sent(&world, &hook).await.header("x-acme-signature"), hex_mac("battery staple", DATA));

    let made = hook.call("rotate-secret", json!({})).await.expect(200);
    hook.call("drop-old-secret", json!({})).await.expect(204);
    let request = sent(&world, &hook).await;
    assert_eq!(request.header("x-acme-signature"), hex_mac(text(&made["secret"]), DATA));
    assert!(request.verifies_with(text(&made["secret"])));
}

#[tokio::test]
async fn an_ed25519_secret_shows_its_public_key_and_is_rotated_into_another() {
    let world = World::new().await;
    let hook = world.hook_with(json!({"keyType": "ed25519"})).await;
    let versions = async || {
        let request = sent(&world, &hook).await;
        Vec::from_iter(request.header("webhook-signature").split(' ').map(|one| one.split(',').next().unwrap()))
            .join(" ")
    };
    let first = hook.fetch().await["publicKey"].take();
    assert!(hook.secret.starts_with("whsk_") && text(&first).starts_with("whpk_"));
    assert_eq!(world.hook_with(json!({"secret": hook.secret})).await.fetch().await["publicKey"], first);
    assert_eq!(versions().await, "v1a");

    let once = world.with("idempotency-key", "k");
    let rotated = once.post(&format!("{}/rotate-secret", hook.path), json!({})).await.expect(200);
    assert!(rotated["publicKey"] != first && rotated["publicKey"] == hook.fetch().await["publicKey"]);
    assert_eq!(versions().await, "v1a v1a");
    hook.call("rotate-secret", json!({"keyType": "hmac"})).await.expect(200);
    assert_eq!((versions().await.as_str(), &hook.fetch().await["publicKey"]), ("v1 v1a v1a", &Value::Null));
}

#[tokio::test]
async fn text_with_a_content_type_is_the_body_outside_the_envelope() {
    let world = World::new().await;
    let (bare, enveloped) = (world.hook_with(json!({"format": "bare"})).await, world.subscribe(200).await);
    let (xml, kind) = ("<?xml version=\"1.0\"?>\r\n<a>é</a>\n", "application/xml; charset=utf-8");
    let event = |kind: &str, data: Value| json!({"account": ACCOUNT, "type": "a", "id": "e", "contentType": kind, "data": data});
    world.post("/v1/events", event(kind, xml.into())).await.expect(202);
    world.settle().await;
    world.post("/v1/webhooks/events/e/replay", json!({})).await.expect(202);
    world.settle().await;

    assert_eq!((bare.count(), enveloped.count()), (2, 2));
    for (bare_one, enveloped_one) in bare.take().iter().zip(enveloped.take()) {
        assert!(
            bare_one.body == xml && bare_one.header("content-type") == kind && bare_one.verifies_with(&bare.secret)
        );
        assert!(enveloped_one.json()["data"] == xml && enveloped_one.header("content-type") == "application/json");
    }
    assert_eq!(world.post("/v1/events", event(kind, xml.into())).await.expect(202)["duplicate"], true);
    world.post("/v1/events", event("text/xml", xml.into())).await.refused(409, "another type");
    world.post("/v1/events", event(kind, json!({}))).await.refused(422, "data: must be a string");
    for kind in ["xml", "", "text/", "text/xml\r\nX: y"] {
        world.post("/v1/events", event(kind, xml.into())).await.refused(422, "contentType: ");
    }
    let half_a_character = r#"{"account":"acme","type":"a","contentType":"text/plain","data":"\ud83d"}"#;
    world.send("POST", "/v1/events", half_a_character).await.refused(422, "valid Unicode");
}

#[tokio::test]
async fn outside_the_envelope_only_those_that_name_it_hear_of_a_turning_off() {
    let world = World::with_policy(json!({"preset": "full", "retryDelays": [], "disableAfter": 1})).await;
    world.put("/v1/accounts/acme", json!({"format": "bare"})).await.expect(200);
    let _dead = world.subscribe(500).await;
    let unasked = world.hook_with(json!({"events": ["*", "webhook.*"]})).await;
    let asking = world.hook_with(json!({"events": ["webhook.disabled"]})).await;
    let enveloped = world.hook_with(json!({"events": ["other"], "format": "envelope"})).await;
    let event = world.publish("order.paid").await;
    world.advance(minutes(5)).await;

    let [notice] = &asking.take()[..] else { panic!("not one notice") };
    assert!(notice.json()["reason"] == "failing" && enveloped.count() == 1);
    world.post(&format!("/v1/webhooks/events/{}/replay", notice.header("webhook-id")), json!({})).await.expect(202);
    world.settle().await;
    assert_eq!(unasked.take_ids(), [event.as_str()]);
    assert_eq!(unasked.replay(json!({"include": ["delivered"]})).await, [event]);
}

#[tokio::test]
async fn a_format_that_could_not_be_sent_is_refused_when_it_is_saved() {
    let world = World::new().await;
    let hook = world.hook_with(json!({"headers": {"X-Acme-Id": "7"}})).await;
    for (format, words) in [
        (json!({"signature": {"header": "Content-Length"}}), "`signature.header` is Content-Length"),
        (json!({"signature": {"header": "S", "timestampHeader": "Host"}}), "is Host"),
        (json!({"idHeader": "transfer-encoding"}), "`idHeader`"),
        (json!({"typeHeader": "X Type"}), "format.typeHeader: must be a header's name"),
        (json!({"userAgent": "A\r\nX: y"}), "format.userAgent"),
        (json!({"preset": "raw"}), "format.preset"),
        (json!("raw"), "expected one of `envelope`, `bare`, `svix`"),
    ] {
        world.post("/v1/webhooks", json!({"url": hook.url(), "format": format})).await.refused(422, words);
        world.patch(&hook.path, json!({"format": format})).await.refused(422, words);
        world.put("/v1/accounts/acme", json!({"format": format})).await.refused(422, words);
    }
    world.patch(&hook.path, json!({"format": home_grown()})).await.refused(422, "X-Acme-Id is set by the format");
    world.post("/v1/webhooks", json!({"url": hook.url(), "secret": OLD_SECRET})).await.refused(422, "`signature`");
    hook.call("rotate-secret", json!({"secret": OLD_SECRET})).await.refused(422, "`signature`");
}

#[tokio::test]
async fn the_deployments_format_counts_over_a_header_that_was_stored_before_it() {
    let mut world = World::new().await;
    let hook = world.hook_with(json!({"headers": {"X-Acme-Id": "fixed"}})).await;
    world.setup.options.settings.format = home_grown().to_string().parse().unwrap();
    let world = world.restart().await;
    hook.call("rotate-secret", json!({"secret": OLD_SECRET})).await.expect(200);
    hook.set_active(true).await;
    assert!(sent(&world, &hook).await.header("x-acme-id").starts_with("evt_"));
}

#[tokio::test]
async fn a_secret_is_read_back_by_the_admin_and_under_a_policy_by_a_key_that_may_write() {
    let world = World::new().await;
    let hook = world.subscribe(200).await;
    let (path, user) = (format!("{}/secret", hook.path), world.key(ACCOUNT, json!({})).await);
    let reply = world.get(&path).await;
    assert_eq!((reply.header("cache-control"), &reply.json), ("no-store", &json!({"secret": hook.secret})));
    user.get(&path).await.refused(403, "policy");

    world.set_policy(json!({"revealSecrets": true})).await;
    assert_eq!(user.get(&path).await.expect(200)["secret"], hook.secret);
    let operators = world.post("/v1/admin/keys", json!({"scope": "read"})).await.expect(201);
    for reader in [world.key(ACCOUNT, json!({"scope": "read"})).await, world.with_key(text(&operators["key"]))] {
        reader.for_account(ACCOUNT).get(&path).await.refused(403, "shows no secret");
    }
}

#[tokio::test]
async fn an_accounts_format_may_not_take_a_header_that_one_of_its_subscriptions_sets() {
    let world = World::new().await;
    let hook = world.hook_with(json!({"id": "shop", "headers": {"x-acme-event": "fixed"}})).await;
    let change = async || world.put("/v1/accounts/acme", json!({"format": home_grown()})).await;
    change().await.refused(422, "the subscription shop: headers: X-Acme-Event is set by the format");
    world.patch(&hook.path, json!({"format": "envelope"})).await.expect(200);
    change().await.expect(200);
}

#[tokio::test]
async fn the_dashboard_says_that_the_old_secret_still_signs_and_can_stop_that() {
    let world = World::new().await;
    let hook = world.hook_with(json!({"id": "shop", "format": home_grown(), "secret": OLD_SECRET})).await;
    let (browser, here) = (world.sign_in(ACCOUNT, json!({})).await, "/portal/webhooks/shop");
    browser.submit(&format!("{here}/rotate"), &[]).await.shows(200, "Keep accepting the old secret");
    browser.get(here).await.shows(200, "the new one does not sign <code>X-Acme-Signature");

    browser.submit(&format!("{here}/drop-old-secret"), &[]).await;
    let new = world.get("/v1/webhooks/shop/secret").await.json;
    assert_eq!(sent(&world, &hook).await.header("x-acme-signature"), hex_mac(text(&new["secret"]), DATA));
    assert!(!browser.get(here).await.text.contains("The old secret signs"));
}
