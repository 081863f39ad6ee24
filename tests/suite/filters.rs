//! An event whose data holds what a filter asks for is sent.

mod type_names;

use surehook_tests::*;

#[tokio::test]
async fn a_value_matches_itself_whatever_else_the_data_holds() {
    let world = World::new().await;
    let endpoint = Endpoint::answering(200).await;
    let numbers = ["3e23", "5.12e-22", "7.78e-31", "19.99", "4100000000000000000000000"];
    let mut cases = numbers.map(|number| (format!(r#"{{"/a":{number}}}"#), format!(r#"{{"a":{number}}}"#))).to_vec();
    cases.push((r#"{"/currency":"eur"}"#.into(), r#"{"\ud83d":0,"currency":"eur"}"#.into()));
    cases.push((r#"{"/a/b":{"n":1}}"#.into(), r#"{"a":{"\udc00":"\udc00","b":{"n":1.0}}}"#.into()));
    for (index, (filter, _)) in cases.iter().enumerate() {
        let body = format!(r#"{{"id":"s{index}","url":"{}","filter":{filter}}}"#, endpoint.url());
        world.send("POST", "/v1/webhooks", body).await.expect(201);
    }
    for (index, (_, data)) in cases.iter().enumerate() {
        let event = format!(r#"{{"account":"acme","type":"t","id":"e{index}","data":{data}}}"#);
        world.send("POST", "/v1/events", event).await.expect(202);
        let rows = world.list(&format!("/v1/events/e{index}/deliveries")).await;
        assert_eq!(each(&rows, "webhookId"), [format!("s{index}")], "{data}");
    }
}

#[tokio::test]
async fn an_operator_is_refused_and_a_stored_one_still_opens() {
    let world = World::new().await;
    let hook = world.hook_with(json!({"filter": {"/amount": 1}})).await;
    let comparison = json!({"/amount": {"$gt": 10000}});
    let refusal = r#"filter: "$gt" is an operator"#;
    world.post("/v1/webhooks", json!({"url": hook.url(), "filter": comparison})).await.refused(422, refusal);
    world.patch(&hook.path, json!({"filter": comparison})).await.refused(422, refusal);

    world.rewrite_items("filter", |subscription| subscription["filter"]["S"] = comparison.to_string().into());
    assert_eq!(world.patch(&hook.path, json!({"description": "Old"})).await.expect(200)["filter"], comparison);
    world.publish("order.paid").await;
}

#[tokio::test]
async fn filters_and_schemas_see_into_json_that_is_published_as_text() {
    let world = Setup::new(&[("SUREHOOK_EVENT_TYPES", "valid")]).start().await;
    let schema = json!({"type": "object", "required": ["currency"]});
    world.put("/v1/event-types/paid", json!({"description": "", "schema": schema})).await.expect(201);
    let hook = world.hook_with(json!({"format": "bare", "filter": {"/currency": "eur"}})).await;
    let publish = async |id: &str, content_type: &str, data: &str| {
        let event = json!({"account": ACCOUNT, "type": "paid", "id": id, "contentType": content_type, "data": data});
        world.post("/v1/events", event).await
    };
    let in_euros = "{\"currency\": \"eur\"}\n";
    publish("eur", "application/json; charset=utf-8", in_euros).await.expect(202);
    publish("usd", "application/vnd.shop+json", r#"{"currency": "usd"}"#).await.expect(202);
    publish("none", "application/json", "{}").await.refused(422, "currency");
    publish("plain", "text/plain", in_euros).await.refused(422, "does not fit the schema");
    world.advance(minutes(1)).await;
    assert_eq!(Vec::from_iter(hook.take().into_iter().map(|request| request.body)), [in_euros]);

    // A replay asks the filter again.
    let later = world.hook_with(json!({"filter": {"/currency": "usd"}})).await;
    world.post("/v1/webhooks/events/usd/replay", json!({})).await.expect(202);
    world.settle().await;
    assert_eq!(later.take_ids(), ["usd"]);
    assert_eq!(hook.replay(json!({"include": ["delivered"]})).await, ["eur"]);
}
