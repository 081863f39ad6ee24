//! Accounts, keys, and who may call what.

use surehook_tests::*;

#[tokio::test]
async fn an_account_is_created_updated_and_listed() {
    let world = World::new().await;
    let fields = json!({"name": "Globex", "adminEmails": ["ops@globex.test"], "policy": "compact"});
    world.put("/v1/accounts/globex", fields).await.expect(201);
    let updated = world.put("/v1/accounts/globex", json!({"name": null})).await.expect(200);
    assert_eq!((&updated["name"], &updated["adminEmails"]), (&Value::Null, &json!(["ops@globex.test"])));
    assert_eq!((text(&updated["policy"]), &updated["effectivePolicy"]["keepFinished"]), ("compact", &json!(100)));
    assert_eq!(world.get("/v1/accounts/globex").await.expect(200), updated);

    world.put("/v1/accounts/Zed:1", json!({})).await.expect(201);
    assert_eq!(each(&world.list("/v1/accounts?limit=1").await, "id"), ["Zed:1", "acme", "globex"]);
    world.get("/v1/accounts/nobody").await.refused(404, "nobody");
}

#[tokio::test]
async fn bad_account_fields_are_refused() {
    let world = World::new().await;
    for (fields, words) in [
        (json!({"name": "Acme\r\nBcc: x@y.test"}), "name: must be"),
        (json!({"adminEmails": ["ops@acme.test", "not an address"]}), "adminEmails[1]: "),
        (json!({"adminEmails": vec!["ops@acme.test"; 21]}), "adminEmails: "),
        (json!({"email": "x"}), "unknown field `email`"),
        (json!({"policy": "gentle"}), "expected one of `default`, `compact`, `full`, `standard`"),
        (json!({"policy": {"preset": "full", "retries": 3}}), "policy.retries: unknown field"),
        (json!({"policy": {"retryDelays": [60, -1]}}), "policy.retryDelays[1]: "),
        (json!({"policy": {"retryDelays": [0]}}), "retryDelays"),
        (json!({"policy": {"retryDelays": vec![1; 51]}}), "at most 50"),
        (json!({"policy": {"retention": 0}}), "retention"),
        (json!({"policy": {"retention": null}}), "policy.retention: "),
        (json!({"policy": {"maxWaiting": 0}}), "maxWaiting"),
        (json!({"policy": {"jitter": u64::MAX}}), "jitter"),
        (json!({"policy": {"disableWhen": "never"}}), "policy.disableWhen: "),
    ] {
        world.put("/v1/accounts/new", fields).await.refused(422, words);
    }
    world.put("/v1/accounts/a.b", json!({})).await.refused(422, "account: must be");
    assert_eq!(world.list("/v1/accounts").await.len(), 1);
}

#[tokio::test]
async fn an_account_has_the_deployments_policy_unless_it_has_its_own() {
    assert_eq!(
        World::new().await.get("/v1/accounts/acme").await.json["effectivePolicy"]["disableWhen"],
        "stillFailing"
    );
    let world = Setup::new(&[("SUREHOOK_POLICY", "standard")]).start().await;
    let effective = async || world.get("/v1/accounts/acme").await.expect(200)["effectivePolicy"].take();
    assert_eq!(effective().await["disableOnGone"], true);

    world.set_policy(json!({"preset": "compact", "keepFinished": null, "retryDelays": [7]})).await;
    let expected = json!({
        "retryDelays": [7], "jitter": 0, "keepAttempts": "last", "keepFinished": null, "retention": 2_592_000,
        "maxWaiting": 5000, "disableAfter": 259_200, "disableWhen": "stillFailing", "honorRetryAfter": false,
        "disableOnGone": false, "timeout": 10, "revealSecrets": false, "allowedNetworks": [],
        "forwardTrace": false,
    });
    assert_eq!(effective().await, expected);
    world.set_policy(Value::Null).await;
    assert_eq!(effective().await["disableOnGone"], true);
}

#[tokio::test]
async fn a_key_is_shown_once_and_works_until_it_is_revoked() {
    let world = World::new().await;
    let made = world.post("/v1/accounts/acme/keys", json!({"user": "ada"})).await.expect(201);
    let (id, key) = (text(&made["id"]), text(&made["key"]));
    assert_eq!(world.with_key(key).get("/v1/me").await.expect(200)["account"], ACCOUNT);
    let listed = world.get("/v1/accounts/acme/keys").await;
    assert!(
        listed.json["data"][0]["id"] == id && listed.json["data"][0]["user"] == "ada" && !listed.text.contains(key)
    );
    world.with_key(&format!("{}x", &key[..key.len() - 1])).get("/v1/me").await.refused(401, "unknown");

    world.delete(&format!("/v1/accounts/acme/keys/{id}")).await.expect(204);
    world.with_key(key).get("/v1/me").await.refused(401, "revoked");
    world.delete(&format!("/v1/accounts/acme/keys/{id}")).await.refused(404, id);
}

#[tokio::test]
async fn each_kind_of_key_opens_its_own_routes() {
    let world = World::new().await;
    let event = json!({"account": ACCOUNT, "type": "a", "data": 1});
    let (nobody, publisher) = (Client::new(&world.url), world.with_key(&world.local.publish_key));
    nobody.get("/healthz").await.expect(200);
    nobody.post("/healthz", event.clone()).await.expect(200);
    nobody.get("/v1/me").await.refused(401, "Authorization: Bearer");
    nobody.post("/dev/clock", json!({"advanceSeconds": 1})).await.refused(401, "Authorization");

    publisher.post("/v1/events", event.clone()).await.expect(202);
    publisher.post("/v1/events/batch", json!({"events": [event]})).await.expect(202);
    publisher.get("/v1/accounts").await.refused(403, "admin key");
    publisher.for_account(ACCOUNT).get("/v1/webhooks").await.refused(403, "account key");

    let reader = world.key(ACCOUNT, json!({"scope": "read"})).await;
    reader.get("/v1/webhooks").await.expect(200);
    reader.post("/v1/webhooks", json!({})).await.refused(403, "only GET");

    let writer = world.key(ACCOUNT, json!({})).await;
    writer.post("/v1/events", event).await.refused(403, "publish key");
    writer.get("/dev/usage").await.refused(403, "admin key");
    writer.for_account("globex").get("/v1/me").await.refused(403, "another account");

    world.with_key(ADMIN_KEY).get("/v1/me").await.refused(403, "Surehook-Account");
    world.for_account("nobody").get("/v1/me").await.refused(404, "nobody");
    world.get("/v2/me").await.refused(404, "no such route");
    world.delete("/v1/me").await.refused(405, "Allow");
}
