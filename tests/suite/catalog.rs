//! The catalog of event types: keeping it, its three levels of strictness, and test events.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use surehook_service::publish;

use surehook_service::context::Context;
use surehook_service::failure::Failure;
use surehook_store::clock::Clock;
use surehook_tests::*;

fn invoice() -> Value {
    let schema = json!({"type": "object", "required": ["amount"], "properties": {"amount": {"type": "integer"}}});
    json!({"description": "An invoice was paid", "schema": schema, "examples": [{"amount": 4200}], "group": "Billing"})
}

async fn world_under(level: &str) -> World {
    let world = Setup::new(&[("SUREHOOK_EVENT_TYPES", level)]).start().await;
    world.put("/v1/event-types/invoice.paid", invoice()).await.expect(201);
    world
}

async fn publish(world: &World, kind: &str, data: Value) -> Reply {
    world.post("/v1/events", json!({"account": ACCOUNT, "type": kind, "data": data})).await
}

#[tokio::test]
async fn a_type_is_registered_replaced_archived_revived_and_expunged() {
    let (world, path) = (world_under("open").await, "/v1/event-types/invoice.paid");
    let reader = world.key(ACCOUNT, json!({"scope": "read"})).await;
    let shown = reader.get(path).await.expect(200);
    assert!(["description", "schema", "examples", "group"].iter().all(|field| shown[field] == invoice()[field]));

    world.advance(minutes(1)).await;
    let replaced = world.put(path, json!({"description": "Paid", "deprecated": true})).await.expect(200);
    assert_eq!(
        (&replaced["schema"], &replaced["examples"], &replaced["deprecated"]),
        (&Value::Null, &json!([]), &json!(true))
    );
    assert!(replaced["createdAt"] == shown["createdAt"] && time(&replaced["updatedAt"]) == world.now());

    world.put("/v1/event-types/a", json!({"description": ""})).await.expect(201);
    for _ in 0..2 {
        world.delete(path).await.expect(204);
    }
    assert_eq!(each(&reader.list("/v1/event-types?limit=1").await, "name"), ["a"]);
    assert_eq!(each(&reader.list("/v1/event-types?limit=1&archived=true").await, "name"), ["a", "invoice.paid"]);
    assert_eq!(world.put(path, invoice()).await.expect(200)["archived"], false);

    world.delete(&format!("{path}?expunge=true")).await.expect(204);
    reader.get(path).await.refused(404, "invoice.paid");
    assert!(world.items_with("name").iter().all(|item| item["name"]["S"] != "invoice.paid"));
}

#[tokio::test]
async fn a_bad_type_is_refused_and_the_stored_one_stays() {
    let (world, path) = (world_under("open").await, "/v1/event-types/invoice.paid");
    let elsewhere = Endpoint::answering(200).await;
    let huge: serde_json::Map<_, _> = (0..20_000).map(|n| (format!("field{n}"), json!({}))).collect();
    for (fields, words) in [
        (json!({"schema": {"type": "money"}}), "schema: is no JSON Schema"),
        (json!({"schema": {"$ref": elsewhere.url()}}), "within the schema"),
        (json!({"schema": {"$schema": elsewhere.url()}}), "$schema"),
        (json!({"schema": {"items": {"$ref": "#"}}}), "recursive"),
        (json!({"schema": {"properties": huge}}), "the most is 131072"),
        (json!({"schema": {"anyOf": vec![json!({"items": {}}); 500]}}), "slow to check"),
        (json!({"schema": {"type": "string"}, "examples": ["a", 1]}), "example 2 does not fit"),
        (json!({"examples": vec![1; 21]}), "at most 20"),
        (json!({"description": "x".repeat(10_001)}), "description: "),
        (json!({"sample": 1}), "sample"),
    ] {
        let mut body = json!({"description": "Other"});
        body.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        world.put(path, body).await.refused(422, words);
    }
    world.put("/v1/event-types/no%20spaces", invoice()).await.refused(422, "name: ");
    assert_eq!(
        (world.get(path).await.expect(200)["schema"].take(), elsewhere.count()),
        (invoice()["schema"].take(), 0)
    );
}

#[tokio::test]
async fn a_full_catalog_refuses_more_and_still_fits_one_answer() {
    let world = World::new().await;
    let large = json!({"description": "", "examples": ["\"".repeat(62_000)]});
    for number in 0..20 {
        world.put(&format!("/v1/event-types/t{number}"), large.clone()).await.expect(201);
    }
    world.put("/v1/event-types/more", large.clone()).await.refused(409, "expunge some");
    assert!(world.get("/v1/event-types.openapi.json").await.text.len() < 2_900_000);
    world.delete("/v1/event-types/t0?expunge=true").await.expect(204);
    world.put("/v1/event-types/more", large).await.expect(201);
}

#[tokio::test]
async fn under_open_a_publish_and_a_subscription_never_read_the_catalog() {
    let world = world_under("open").await;
    let reads = world.faults.count(|call| call.body.contains("types#"));
    let hook = world.hook_with(json!({"events": ["invoice.*", "unheard.of"]})).await;
    world.publish_data("invoice.paid", json!("does not fit")).await;
    world.publish("unheard.of").await;
    assert_eq!((hook.count(), reads()), (2, 0));
    world.get("/v1/event-types").await.expect(200);
    assert_eq!(reads(), 1);
}

#[tokio::test]
async fn under_known_a_misspelt_type_is_refused_with_the_nearest_name() {
    let world = world_under("known").await;
    let hook = world.hook_with(json!({"events": ["invoice.*", "invoice.paid", "webhook.disabled"]})).await;
    publish(&world, "invoice.payed", json!({})).await.refused(422, "the nearest is invoice.paid");
    for events in [["invoice.payed"], ["invoices.*"]] {
        world
            .post("/v1/webhooks", json!({"url": hook.url(), "events": events}))
            .await
            .refused(422, "nearest is invoice.paid");
        world.patch(&hook.path, json!({"events": events})).await.refused(422, "events: ");
    }
    let event = |kind| json!({"account": ACCOUNT, "type": kind, "data": "does not fit"});
    let batch =
        world.post("/v1/events/batch", json!({"events": [event("typo"), event("invoice.paid")]})).await.expect(202);
    assert_eq!((&batch["data"][0]["error"]["status"], &batch["data"][1]["duplicate"]), (&json!(422), &json!(false)));
    world.settle().await;
    assert_eq!(hook.count(), 1);

    world.delete("/v1/event-types/invoice.paid").await.expect(204);
    publish(&world, "invoice.paid", json!({})).await.refused(422, "is archived");
    world.patch(&hook.path, json!({"events": ["invoice.paid"]})).await.expect(200);
}

#[tokio::test]
async fn under_valid_data_must_fit_and_a_busy_type_is_read_once_in_a_while() {
    let world = world_under("valid").await;
    let refusal = publish(&world, "invoice.paid", json!({"amount": "private"}))
        .await
        .refused(422, "data: does not fit the schema at /amount");
    assert!(!refusal.to_string().contains("private"));
    let reads = world.faults.count(|call| call.body.contains("types#"));
    for _ in 0..10 {
        publish(&world, "invoice.paid", json!({"amount": 1})).await.expect(202);
    }
    assert_eq!(reads(), 0);
}

#[tokio::test]
async fn another_instance_refuses_nothing_by_an_old_schema_and_keeps_to_a_new_one_within_five_seconds() {
    let world = world_under("valid").await;
    let other = skewed(&world.local.sender.cx, 0);
    let is_accepted = async |data: Value| {
        let event =
            serde_json::from_str(&json!({"account": ACCOUNT, "type": "invoice.paid", "data": data}).to_string());
        publish::intake::accept_all::<Failure>(&other, vec![Ok(event.unwrap())]).await[0].is_ok()
    };
    assert!(is_accepted(json!({"amount": 1})).await);
    world
        .put("/v1/event-types/invoice.paid", json!({"description": "", "schema": {"type": "string"}}))
        .await
        .expect(200);
    assert!(is_accepted(json!("text")).await);
    world.put("/v1/event-types/invoice.paid", invoice()).await.expect(200);
    world.advance(seconds(5)).await;
    assert!(!is_accepted(json!("text")).await);
}

#[tokio::test]
async fn a_test_event_goes_to_one_subscription_marked_as_a_test_also_when_it_is_sent_again() {
    let world = world_under("valid").await;
    let (hook, other) = (world.hook_with(json!({"events": ["ping"]})).await, world.subscribe(200).await);
    let row = hook.call("ping", json!({"type": "invoice.paid"})).await.expect(202);
    world.settle().await;
    world.post(&format!("/v1/deliveries/{}/redeliver", text(&row["id"])), json!({})).await.expect(202);
    world.advance(minutes(1)).await;
    let requests = hook.take();
    assert_eq!((requests.len(), other.count(), world.list("/v1/events").await.len()), (2, 0, 0));
    for request in requests {
        assert_eq!((request.header("x-surehook-test"), &request.json()["data"]), ("true", &json!({"amount": 4200})));
        assert!(request.verifies_with(&hook.secret) && request.json()["type"] == "invoice.paid");
    }

    world.send("POST", &format!("{}/ping", hook.path), "not JSON").await.expect(202);
    world.publish_data("invoice.paid", json!({"amount": 1})).await;
    assert!(hook.take().iter().chain(&other.take()).map(|request| request.header("x-surehook-test")).eq(["", ""]));

    world.put("/v1/event-types/bare", json!({"description": ""})).await.expect(201);
    hook.call("ping", json!({"type": "bare"})).await.refused(422, "no example");
    hook.call("ping", json!({"type": "unheard.of"})).await.refused(422, "no event type unheard.of");
    hook.call("ping", json!({"type": 1})).await.refused(422, "type: ");
}

const EXACT: &str = r#"{"total":19.90,"id":12345678901234567890123}"#;

#[track_caller]
fn assert_exact(reply: Reply, status: u16) {
    assert!(reply.status == status && reply.text.contains(EXACT), "{}: {}", reply.status, reply.text);
}

#[tokio::test]
async fn an_example_is_kept_as_written_wherever_it_is_saved_shown_or_sent() {
    let world = World::new().await;
    let hook = world.subscribe(200).await;
    let svix = world.svix();
    let own = format!(r#"{{"description": "", "examples": [{EXACT}]}}"#);
    assert_exact(world.send("PUT", "/v1/event-types/own", own).await, 201);
    let within = format!(r#"{{"description": "", "schemas": {{"1": {{"examples": [{EXACT}]}}}}}}"#);
    assert_exact(svix.send("PUT", "/event-type/within", within).await, 201);
    let body = format!(r#"{{"content": {{"application/json": {{"example": {EXACT}}}}}}}"#);
    let spec = format!(r#"{{"webhooks": {{"imported": {{"post": {{"requestBody": {body}}}}}}}}}"#);
    let import = async |rest: &str| {
        svix.send("POST", "/event-type/import/openapi", format!(r#"{{"spec": {spec}{rest}}}"#)).await
    };
    assert_exact(import(r#", "dryRun": true"#).await, 200);
    import("").await.expect(200);

    // As an SDK writes back what it has read.
    let read = svix.get("/event-type/own").await.expect(200);
    assert_exact(svix.put("/event-type/own", read).await, 200);

    let browser = world.sign_in_as_operator(json!({})).await;
    let form = browser.get("/operator/types/own/edit").await;
    form.says("19.90").says("12345678901234567890123");
    let saved = browser.press(&form, "Save", &[("description", "Edited"), ("examples", &format!("[{EXACT}]"))]).await;
    saved.says("Edited").says("19.90").says("12345678901234567890123");

    for listed in [
        world.get("/v1/event-types").await,
        world.get("/v1/event-types.openapi.json").await,
        svix.get("/event-type?with_content=true").await,
    ] {
        assert_eq!(listed.text.matches("19.90,").count(), listed.text.matches("19.9").count());
        assert!(listed.text.matches(EXACT).count() >= 3, "{}", listed.text);
    }
    let send_example = format!("/app/{ACCOUNT}/endpoint/{}/send-example", hook.id);
    for name in ["own", "within", "imported"] {
        hook.call("ping", json!({"type": name})).await.expect(202);
        assert_exact(svix.post(&send_example, json!({"eventType": name})).await, 200);
    }
    let payload = EXACT.replace(',', ", ");
    svix.send("POST", &send_example, format!(r#"{{"eventType": "own", "payload": {payload}}}"#)).await.expect(200);
    world.settle().await;
    assert_eq!(hook.take().iter().filter(|request| request.body.contains(EXACT)).count(), 7);
    let out_of_range = r#"{"description": "", "examples": [1e999]}"#;
    world.send("PUT", "/v1/event-types/own", out_of_range).await.refused(422, "out of range");
}

struct SteppedClock {
    start: Time,
    seconds: AtomicU64,
}

impl Clock for SteppedClock {
    fn now(&self) -> Time {
        self.start + seconds(self.seconds.load(Ordering::Relaxed))
    }
}

#[tokio::test]
async fn a_batch_whose_checks_take_too_long_leaves_its_later_events_to_be_sent_again() {
    let world = world_under("valid").await;
    let clock = Arc::new(SteppedClock { start: world.now(), seconds: 0.into() });
    let cx = Context { clock: clock.clone(), ..skewed(&world.local.sender.cx, 0) };
    // The first event's check takes six seconds.
    world.faults.set(move |call| {
        clock.seconds.fetch_add(if call.body.contains("types#") { 6 } else { 0 }, Ordering::Relaxed);
        None
    });
    let event = json!({"account": ACCOUNT, "type": "invoice.paid", "data": {"amount": 1}}).to_string();
    let batch = || [(); 2].map(|()| Ok(serde_json::from_str(&event).unwrap())).into();
    assert!(matches!(publish::intake::accept_all::<Failure>(&cx, batch()).await[..], [Ok(_), Err(Failure::Fault(_))]));
    world.faults.clear();
    assert!(matches!(publish::intake::accept_all::<Failure>(&cx, batch()).await[..], [Ok(_), Ok(_)]));
}

#[tokio::test]
async fn a_type_with_a_slash_or_a_colon_is_exported_under_a_key_that_its_reference_finds() {
    let world = World::new().await;
    for name in ["orders%2Fcreate", "orders:create", "orders.create"] {
        world
            .put(&format!("/v1/event-types/{name}"), json!({"description": "", "schema": {"title": name}}))
            .await
            .expect(201);
    }
    let document = world.get("/v1/event-types.openapi.json").await.expect(200);
    for (name, webhook) in document["webhooks"].as_object().unwrap() {
        let reference = text(&webhook["post"]["requestBody"]["content"]["application/json"]["schema"]["$ref"]);
        assert_eq!(document.pointer(&reference[1..]).unwrap()["title"], name.replace('/', "%2F"));
    }
    assert_eq!(document["components"]["schemas"].as_object().unwrap().len(), 3);
}
