//! Creating and changing subscriptions, and which events they get.

use surehook_tests::*;

fn types(hook: &Hook) -> Vec<Value> {
    hook.take().iter().map(|request| request.json()["type"].take()).collect()
}

#[tokio::test]
async fn a_subscription_is_read_back_without_its_secrets() {
    let world = World::new().await;
    let fields =
        json!({"id": "shop", "description": "<b>Shop</b>", "headers": {"X-Token": "hunter2"}, "secret": SECRET});
    let hook = world.hook_with(fields).await;
    let now = world.now().to_string();
    let expected = json!({
        "id": "shop", "url": hook.url(), "description": "<b>Shop</b>", "events": ["*"], "filter": null,
        "headerNames": ["X-Token"], "rateLimit": null, "active": true, "disabledBy": null, "disabledAt": null,
        "failingSince": null, "lastError": null, "createdAt": now, "updatedAt": now, "oldSecretUntil": null,
        "format": null, "effectiveFormat": "envelope", "publicKey": null, "authType": null, "tlsFields": [],
    });
    assert_eq!((hook.secret.as_str(), hook.fetch().await), (SECRET, expected.clone()));
    world.post("/v1/webhooks", json!({"id": "shop", "url": hook.url()})).await.refused(409, "id: ");

    let other = world.hook_with(json!({})).await;
    assert_eq!(world.list("/v1/webhooks?limit=1").await, [expected, other.fetch().await]);
    world.other_account("globex").await.get(&hook.path).await.refused(404, "shop");
}

#[tokio::test]
async fn events_lists_types_prefixes_or_everything() {
    let world = World::new().await;
    let all = world.hook_with(json!({})).await;
    let exact = world.hook_with(json!({"events": ["invoice.paid", "user"]})).await;
    let prefix = world.hook_with(json!({"events": ["invoice.*", "invoice.paid"]})).await;
    let kinds = ["invoice", "invoice.paid", "invoice.line.added", "invoices.paid", "user", "user.left"];
    for kind in kinds {
        world.publish(kind).await;
    }
    assert_eq!(types(&all), kinds);
    assert_eq!(types(&exact), ["invoice.paid", "user"]);
    assert_eq!(types(&prefix), ["invoice.paid", "invoice.line.added"]);
}

#[tokio::test]
async fn a_filter_picks_events_by_their_data() {
    let world = World::new().await;
    let hook = world.hook_with(json!({"filter": {"/currency": ["eur", "usd"], "/customer/vip": true}})).await;
    world.publish_data("match", json!({"currency": "usd", "customer": {"vip": true}})).await;
    world.publish_data("other", json!({"currency": "gbp", "customer": {"vip": true}})).await;
    world.publish_data("absent", json!({"currency": "eur"})).await;
    world.publish_data("scalar", json!(7)).await;
    assert_eq!(types(&hook), ["match"]);

    world.patch(&hook.path, json!({"filter": null})).await.expect(200);
    world.publish_data("scalar", json!(7)).await;
    assert_eq!(types(&hook), ["scalar"]);
}

#[tokio::test]
async fn bad_subscription_fields_are_refused() {
    let world = World::new().await;
    for (field, value, words) in [
        ("id", json!("a b"), "id: must be"),
        ("events", json!([]), "events: must list"),
        ("events", json!(["*.paid"]), "events[0]: "),
        ("events", json!("invoice.paid"), "events: "),
        ("description", json!("x".repeat(1001)), "description: "),
        ("active", json!("yes"), "active: "),
        ("secret", json!(""), "secret: does not start with whsec_"),
        ("secret", json!("whsec_"), "secret: holds 0 bytes"),
        ("secret", json!("whsec_!!!!"), "secret: is not base64"),
        ("secret", json!("whsec_c2hvcnQ="), "secret: holds 5 bytes"),
        ("secret", json!(format!("whsec_{}", "A".repeat(88))), "secret: holds 66 bytes"),
        ("headers", json!({"X-Token": "a\r\nX-Other: b"}), "without line breaks"),
        ("headers", json!({"X\nToken": "a"}), "not a header name"),
        ("headers", json!({"X-A": "1", "x-a": "2"}), "twice"),
        ("headers", json!({"Content-Length": "0"}), "headers: Content-Length"),
        ("headers", json!({"HOST": "other.test"}), "headers: HOST"),
        ("headers", json!({"Webhook-Signature": "x"}), "headers: Webhook-Signature"),
        ("headers", json!({"x-surehook-event-id": "x"}), "headers: x-surehook-event-id"),
        ("filter", json!({"currency": "eur"}), "JSON Pointer"),
        ("filter", json!({"/currency": []}), "empty list"),
        ("rateLimit", json!(0), "rateLimit: "),
        ("colour", json!("red"), "unknown field `colour`"),
    ] {
        world.post("/v1/webhooks", json!({"url": "http://127.0.0.1:9/", field: value})).await.refused(422, words);
    }
    assert!(world.list("/v1/webhooks").await.is_empty());
    assert_eq!(world.hook_with(json!({"secret": format!(" {SECRET}\r\n")})).await.secret, SECRET);
}

#[tokio::test]
async fn headers_go_with_each_attempt_and_do_not_follow_the_url_to_another_host() {
    let world = World::new().await;
    let hook = world.hook_with(json!({"headers": {"Authorization": "Basic abc"}})).await;
    world.patch(&hook.path, json!({"url": format!("{}/v2", hook.url())})).await.expect(200);
    world.publish("order.paid").await;
    let request = &hook.take()[0];
    assert_eq!((request.path.as_str(), request.header("authorization")), ("/hook/v2", "Basic abc"));

    world.dns.set("other.test", &["127.0.0.1"]);
    let moved = format!("http://other.test:{}/", hook.port);
    world.patch(&hook.path, json!({"url": moved})).await.refused(422, "headers: ");
    assert_eq!(hook.fetch().await["url"], format!("{}/v2", hook.url()));
    world.patch(&hook.path, json!({"url": moved, "headers": null})).await.expect(200);
    world.publish("order.paid").await;
    assert_eq!(hook.take()[0].header("authorization"), "");
}

#[tokio::test]
async fn a_retry_goes_to_the_url_that_is_set_by_then() {
    let world = World::new().await;
    let (hook, mended) = (world.subscribe(500).await, Endpoint::answering(200).await);
    world.publish("order.paid").await;
    world.patch(&hook.path, json!({"url": "http://10.0.0.1/"})).await.refused(422, "url: ");
    let changed =
        world.patch(&hook.path, json!({"url": mended.url(), "events": ["a"], "description": "d"})).await.expect(200);
    assert_eq!((&changed["events"], text(&changed["description"])), (&json!(["a"]), "d"));
    world.advance(minutes(2)).await;
    assert_eq!(each(&hook.attempts().await, "url"), [hook.url(), mended.url()]);
}

#[tokio::test]
async fn both_secrets_sign_for_a_day_after_a_rotation() {
    let world = World::new().await;
    let hook = world.subscribe(200).await;
    let signs = async |secrets: [&str; 2]| {
        world.publish("order.paid").await;
        let request = hook.take().remove(0);
        (
            secrets.map(|secret| request.verifies_with(secret)),
            request.header("x-surehook-signature").matches("v1=").count(),
        )
    };
    let new = hook.call("rotate-secret", json!({})).await.expect(200)["secret"].take();
    world.advance(hours(24) - seconds(1)).await;
    assert_eq!(signs([&hook.secret, text(&new)]).await, ([true, true], 2));
    world.advance(seconds(1)).await;
    assert_eq!(signs([&hook.secret, text(&new)]).await, ([false, true], 1));

    hook.call("rotate-secret", json!({"secret": "whsec_"})).await.refused(422, "secret: ");
    hook.call("rotate-secret", json!({"graceSeconds": 99_999_999})).await.refused(422, "graceSeconds: ");
    hook.call("rotate-secret", json!({})).await.expect(200);
    hook.call("rotate-secret", json!({"secret": SECRET, "graceSeconds": 0})).await.expect(200);
    assert_eq!(signs([text(&new), SECRET]).await, ([false, true], 1));
}

#[tokio::test]
async fn a_ping_goes_to_that_subscription_alone() {
    let world = World::new().await;
    let (hook, other) = (world.hook_with(json!({"events": ["invoice.paid"]})).await, world.subscribe(200).await);
    let row = hook.call("ping", json!({})).await.expect(202);
    assert_eq!([&row["trigger"], &row["event"], &row["status"]], ["ping", "ping", "pending"]);
    world.settle().await;
    assert!(hook.received()[0].verifies_with(&hook.secret));
    assert_eq!((types(&hook), other.count()), (vec![json!("ping")], 0));
    assert_eq!(hook.newest().await["id"], row["id"]);
}
