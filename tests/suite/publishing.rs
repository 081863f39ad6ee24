//! The publish routes.

use futures::future::join_all;
use surehook_local::tap::Fault;
use surehook_tests::*;

fn event(id: &str, data: Value) -> Value {
    json!({"account": ACCOUNT, "type": "order.paid", "id": id, "data": data})
}

#[tokio::test]
async fn the_same_id_again_is_a_duplicate_and_other_content_a_conflict() {
    let world = World::new().await;
    let hook = world.subscribe(200).await;
    assert_eq!(
        world.post("/v1/events", event("e1", json!(1))).await.expect(202),
        json!({"id": "e1", "duplicate": false})
    );
    world.advance(days(29)).await;
    let late = world.subscribe(200).await;
    assert_eq!(
        world.post("/v1/events", event("e1", json!(1))).await.expect(202),
        json!({"id": "e1", "duplicate": true})
    );
    world.post("/v1/events", event("e1", json!(2))).await.refused(409, "id: ");
    world
        .post("/v1/events", json!({"account": ACCOUNT, "type": "b", "id": "e1", "data": 1}))
        .await
        .refused(409, "id: ");
    world.advance(hours(1)).await;
    assert_eq!((hook.count(), late.count()), (1, 0));

    world.other_account("globex").await;
    let elsewhere = json!({"account": "globex", "type": "b", "id": "e1", "data": 2});
    assert_eq!(world.post("/v1/events", elsewhere).await.expect(202)["duplicate"], false);
}

#[tokio::test]
async fn an_id_is_free_after_retention_and_a_waiting_delivery_keeps_its_own_payload() {
    let world = World::with_policy(json!({"retention": 3600, "retryDelays": [7200]})).await;
    let hook = world.subscribe(500).await;
    world.post("/v1/events", event("e1", json!("old"))).await.expect(202);
    world.advance(hours(1)).await;
    hook.answer(200);
    assert_eq!(world.post("/v1/events", event("e1", json!("new"))).await.expect(202)["duplicate"], false);
    world.advance(hours(2)).await;
    let sent: Vec<Value> = hook.received().iter().map(|request| request.json()["data"].take()).collect();
    assert_eq!(sent, ["old", "new", "old"]);
}

#[tokio::test]
async fn racing_publishes_of_one_id_send_once() {
    let world = World::new().await;
    let hook = world.subscribe(200).await;
    let replies = join_all((0..20).map(|_| world.post("/v1/events", event("e1", json!(1))))).await;
    assert_eq!(
        replies.into_iter().map(|reply| reply.expect(202)).filter(|reply| reply["duplicate"] == false).count(),
        1
    );
    world.advance(hours(1)).await;
    assert_eq!(hook.count(), 1);
}

#[tokio::test]
async fn an_idempotency_key_stands_in_for_an_id() {
    let world = World::new().await;
    let hook = world.subscribe(200).await;
    let (keyed, body) =
        (world.with("idempotency-key", "order 17 / paid"), json!({"account": ACCOUNT, "type": "a", "data": 1}));
    let first = keyed.post("/v1/events", body.clone()).await.expect(202);
    assert_eq!(keyed.post("/v1/events", body.clone()).await.expect(202), json!({"id": first["id"], "duplicate": true}));
    keyed.post("/v1/events", json!({"account": ACCOUNT, "type": "a", "data": 2})).await.refused(409, "Idempotency-Key");
    for duplicate in [false, true] {
        let batch = keyed.post("/v1/events/batch", json!({"events": [body, body]})).await.expect(202);
        assert!(batch["data"].as_array().unwrap().iter().all(|result| result["duplicate"] == duplicate));
    }
    world.settle().await;
    assert_eq!(hook.count(), 3);
}

#[tokio::test]
async fn a_repeat_completes_a_publish_that_died_at_any_write() {
    for (fault, pause) in [(Fault::Before, 0), (Fault::After, 0), (Fault::Before, 600), (Fault::After, 600)] {
        let world = World::new().await;
        let hooks = [world.subscribe(200).await, world.subscribe(200).await];
        for survives in 0.. {
            let id = format!("e{survives}");
            world.publish("books.the.hour").await;
            hooks.iter().for_each(|hook| assert_eq!(hook.take().len(), 1));
            let died = world.faults.kill("api", survives, fault);
            let first = world.post("/v1/events", event(&id, json!(1))).await;
            assert!([202, 503].contains(&first.status));
            world.faults.clear();
            world.advance(seconds(pause)).await;
            world.post("/v1/events", event(&id, json!(1))).await.expect(202);
            world.advance(minutes(5)).await;
            hooks.iter().for_each(|hook| assert_eq!(hook.take_ids(), [id.as_str()], "{fault:?} after {survives}"));
            if !*died.lock().unwrap() {
                assert_eq!(survives, 4, "the event, the rows, the feed entry and the messages");
                break;
            }
        }
    }
}

#[tokio::test]
async fn a_batch_answers_for_each_event_in_order() {
    let world = World::new().await;
    let hook = world.subscribe(200).await;
    let events = [
        event("a", json!(null)),
        json!({"account": ACCOUNT, "type": "no spaces", "data": 1}),
        event("a", json!(null)),
        json!({"account": "nobody", "type": "a", "data": 1}),
        event("a", json!(2)),
        json!(7),
        event("big", json!("x".repeat(1024 * 1024))),
        event("b", json!([])),
    ];
    let results = world.post("/v1/events/batch", json!({"events": events})).await.expect(202)["data"].take();
    let summary =
        |result: &Value| result.get("error").map_or(result["duplicate"].clone(), |error| error["status"].clone());
    let summaries: Value = results.as_array().unwrap().iter().map(summary).collect();
    assert_eq!(summaries, json!([false, 422, true, 404, 409, 422, 413, false]));
    world.settle().await;
    assert_eq!(hook.take_ids(), ["a", "b"]);
}

#[tokio::test]
async fn bad_input_names_the_field_and_stores_nothing() {
    let world = World::new().await;
    world.subscribe(200).await;
    let items = world.usage("items").await;
    let oversized = event("e", json!("x".repeat(1024 * 1024 - 1))).to_string();
    for (body, status, words) in [
        (r#"{"account":"acme","type":7,"#, 400, "not JSON"),
        (r#"["acme","a",1]"#, 422, "JSON object"),
        ("", 422, "missing field `account`"),
        (r#"{"account":"acme","type":"a"}"#, 422, "missing field `data`"),
        (r#"{"account":"acme","type":"a..b","data":1}"#, 422, "type: must be"),
        (r#"{"account":"acme","type":"a","data":1,"id":"a/b"}"#, 422, "id: must be 1 to 128"),
        (r#"{"account":"acme","type":"a","data":1,"payload":1}"#, 422, "unknown field `payload`"),
        (r#"{"account":"nobody","type":"a","data":1}"#, 404, "PUT /v1/accounts/nobody"),
        (&oversized, 413, "data: "),
        (&" ".repeat(4 * 1024 * 1024 + 1), 413, "4 MiB"),
    ] {
        world.send("POST", "/v1/events", body).await.refused(status, words);
    }
    world.send("POST", "/v1/events", b"{\"data\":\"\xff\"}".to_vec()).await.refused(400, "not JSON");
    world.post("/v1/events/batch", json!({"events": vec![event("e", json!(1)); 101]})).await.refused(422, "events: ");
    assert_eq!(world.usage("items").await, items);
}

#[tokio::test]
async fn any_json_value_up_to_the_limit_arrives_unchanged() {
    let world = World::new().await;
    let hook = world.subscribe(200).await;
    let noise: String = (0..256 * 1024 - 2).map(|_| rand::random_range('#'..='[')).collect();
    let deep = format!("{}{}", "[".repeat(5000), "]".repeat(5000));
    for data in ["null", "-0.0", "\"\"", "[\r\n 1\t]", &deep, &format!("\"{noise}\"")] {
        // With a byte-order mark, as some editors save a file.
        let body = format!("\u{feff}{{\"account\":\"acme\",\"type\":\"a\",\"data\":{data}}}\r\n");
        world.send("POST", "/v1/events", body).await.expect(202);
        world.settle().await;
        assert!(hook.take()[0].body.ends_with(&format!("\"data\":{data}}}")));
    }
}
