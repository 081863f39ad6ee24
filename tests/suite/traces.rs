//! A publish takes a `traceparent`, and its attempts belong to that trace. `tests/clients` decodes the spans.

use surehook_tests::*;

const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";
const PARENT: &str = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
const OTHER: &str = "00-11111111111111111111111111111111-2222222222222222-00";

fn event(id: &str) -> Value {
    json!({"account": ACCOUNT, "type": "a", "id": id, "data": 1})
}

/// Each request's event with its `traceparent`, which is empty if it has none.
fn traces(hook: &Endpoint) -> Vec<(String, String)> {
    let mut found = hook.read_each(|got| (got.header("webhook-id").to_owned(), got.header("traceparent").to_owned()));
    found.sort();
    found
}

#[tokio::test]
async fn an_endpoint_gets_the_trace_only_under_forward_trace_and_then_with_retries_and_replays_too() {
    let world = World::new().await;
    let hook = world.subscribe(500).await;
    world.with("traceparent", PARENT).post("/v1/events", event("e")).await.expect(202);
    world.settle().await;
    assert_eq!(hook.take()[0].header("traceparent"), "");

    world.set_policy(json!({"forwardTrace": true})).await;
    hook.answer(200);
    world.advance(minutes(2)).await;
    hook.start_replay(json!({"eventIds": ["e"]})).await;
    world.settle().await;
    assert_eq!(traces(&hook), vec![("e".to_owned(), PARENT.to_owned()); 2]);
}

#[tokio::test]
async fn an_events_field_wins_over_the_header_and_only_a_bad_field_is_refused() {
    let world = World::with_policy(json!({"forwardTrace": true})).await;
    let hook = world.subscribe(200).await;
    let [mut own, mut bad] = [event("own"), event("bad")];
    (own["traceparent"], bad["traceparent"]) = (OTHER.into(), TRACE.into());
    let batch = json!({"events": [event("inherits"), own, bad]});
    let results = world.with("traceparent", PARENT).post("/v1/events/batch", batch).await.expect(202);
    assert!(text(&results["data"][2]["error"]["detail"]).contains("W3C traceparent"), "{results}");
    world.with("traceparent", "nonsense").post("/v1/events", event("none")).await.expect(202);
    // A repeat comes in a trace of its own, and is no other event for that.
    assert_eq!(world.with("traceparent", OTHER).post("/v1/events", event("none")).await.expect(202)["duplicate"], true);
    let message = world.with("traceparent", PARENT).app(ACCOUNT).message(json!({})).await;
    world.settle().await;

    let expected = [("inherits", PARENT), (&message, PARENT), ("none", ""), ("own", OTHER)];
    assert_eq!(traces(&hook), expected.map(|(id, trace)| (id.to_owned(), trace.to_owned())));
}

#[tokio::test]
async fn a_collector_that_hangs_holds_up_no_publish_and_no_attempt() {
    let collector = Endpoint::answering(Answer::Hang).await;
    let world = Setup::new(&[("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.url())]).start().await;
    world.set_policy(json!({"forwardTrace": true})).await;
    let hook = world.subscribe(200).await;
    world.with("traceparent", PARENT).post("/v1/events", event("first")).await.expect(202);
    eventually("the collector is called", async || collector.count() == 1).await;
    assert!(collector.received()[0].path.ends_with("/v1/traces"));

    world.publish_many(ACCOUNT, "later", 30).await;
    world.settle().await;
    let sent = traces(&hook);
    assert!(sent[0].1.contains(TRACE) && sent[0].1 != PARENT, "an attempt is a span of its own");
    assert_eq!(std::collections::BTreeSet::from_iter(sent.iter().map(|(_, trace)| &trace[3..35])).len(), 31);
}
