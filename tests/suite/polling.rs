//! The reconciler.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::join_all;
use surehook_local::tap::Fault;
use surehook_service::inbound::poll::PollReport;
use surehook_store::clock::Deadline;
use surehook_tests::*;

fn query(request: &Received) -> HashMap<String, String> {
    reqwest::Url::parse(&format!("http://feed{}", request.path)).unwrap().query_pairs().into_owned().collect()
}

fn page(ids: &[&str], next: Option<&str>) -> Answer {
    let data: Vec<Value> = ids.iter().map(|id| json!({"id": id, "timestamp": "2026-01-01T00:00:00Z"})).collect();
    Answer::body(200, &json!({"data": data, "nextCursor": next, "highWaterMark": format!("after {ids:?}")}).to_string())
}

/// A world that polls a feed which answers by cursor.
async fn polling(pages: Vec<(&'static str, Answer)>) -> (World, Endpoint) {
    let feed = Endpoint::answering(500).await;
    serve(&feed, pages);
    let poll = json!({"url": format!("{}?limit=9", feed.url()), "token": "t0ken", "since": "2026-01-01"});
    (World::receiving(json!({"shop": {"scheme": "standard", "secrets": [SECRET], "poll": poll}})).await, feed)
}

fn serve(feed: &Endpoint, pages: Vec<(&'static str, Answer)>) {
    let pages: HashMap<_, _> = pages.into_iter().collect();
    feed.script(move |request| pages[query(request).get("cursor").map_or("", String::as_str)].clone());
}

async fn poll_for(world: &World, time: Duration) -> PollReport {
    world.local.reconciler.poll(Deadline::after(time)).await.unwrap().into_values().next().unwrap()
}

async fn poll(world: &World) -> PollReport {
    poll_for(world, minutes(1)).await
}

/// `updated_since` and `cursor` of each request since the last call.
fn asked(feed: &Endpoint) -> Vec<String> {
    let summary = |query: HashMap<String, String>| {
        format!("{} {}", query["updated_since"], query.get("cursor").map_or("-", String::as_str))
    };
    feed.take().iter().map(query).map(summary).collect()
}

const FIRST: &str = "2026-01-01T00:00:00.000Z";

#[tokio::test]
async fn a_walk_passes_empty_pages_shares_the_dedupe_and_ends_by_moving_the_mark() {
    let (world, feed) =
        polling(vec![("", page(&["a", "b"], Some("1"))), ("1", page(&[], Some("2"))), ("2", page(&["c", "c"], None))])
            .await;
    world.deliver("shop", SECRET, "b", "{}").await.expect(200);
    assert_eq!(poll(&world).await, PollReport { found: 2, pages: 3, caught_up: true, ..PollReport::default() });
    assert_eq!(
        (feed.received()[0].header("authorization"), query(&feed.received()[0])["limit"].as_str()),
        ("Bearer t0ken", "9")
    );
    assert_eq!(asked(&feed), [format!("{FIRST} -"), format!("{FIRST} 1"), format!("{FIRST} 2")]);
    assert_eq!(each(&world.work().await, "via"), ["webhook", "poll", "poll"]);
    assert_eq!(world.deliver("shop", SECRET, "a", "{}").await.expect(200)["duplicate"], true);

    assert_eq!(poll(&world).await.found, 0);
    assert_eq!(asked(&feed)[0], r#"after ["c", "c"] -"#);
}

#[tokio::test]
async fn a_source_that_fails_keeps_the_mark_and_the_walk_goes_on_later() {
    for (failure, resumes_at) in
        [(503.into(), "1"), (Answer::HangUp, "1"), (Answer::body(200, "<html>"), "1"), (400.into(), "-")]
    {
        let (world, feed) = polling(vec![("", page(&["a"], Some("1"))), ("1", failure)]).await;
        let report = poll(&world).await;
        assert!(report.error.is_some() && !report.caught_up && report.found == 1, "{report:?}");

        serve(&feed, vec![("", page(&["a"], Some("1"))), ("1", page(&["b"], None))]);
        feed.take();
        assert!(poll(&world).await.caught_up);
        assert_eq!(asked(&feed)[0], format!("{FIRST} {resumes_at}"));
        assert_eq!(world.work_ids().await, ["a", "b"]);
    }
}

#[tokio::test]
async fn retry_after_is_waited_out() {
    let (world, feed) = polling(vec![("", Answer::header(429, "retry-after", "700"))]).await;
    poll(&world).await;
    serve(&feed, vec![("", page(&["a"], None))]);
    world.advance(seconds(699)).await;
    assert_eq!(feed.count(), 1);
    world.advance(seconds(1)).await;
    assert_eq!(world.work_ids().await, ["a"]);
}

#[tokio::test]
async fn a_backlog_takes_as_many_invocations_as_it_needs_and_a_loop_is_still_noticed() {
    let ring = ["", "1", "2", "3", "4"].into_iter().zip(["1", "2", "3", "4", "2"]);
    let (world, feed) =
        polling(ring.map(|(cursor, next)| (cursor, page(&[&format!("e{cursor}")], Some(next)))).collect()).await;
    let mut reports = Vec::new();
    while reports.len() < 20 && reports.last().is_none_or(|last: &PollReport| last.error.is_none()) {
        reports.push(poll_for(&world, Duration::ZERO).await);
    }
    assert!(reports.iter().all(|report| report.pages == 1 && !report.caught_up));
    assert!(reports.last().unwrap().error.as_ref().unwrap().contains("loop"));
    assert_eq!(world.work_ids().await, ["e", "e1", "e2", "e3", "e4"]);
    poll_for(&world, Duration::ZERO).await;
    assert_eq!(asked(&feed).last().unwrap(), &format!("{FIRST} -"));
}

#[tokio::test]
async fn an_unusable_item_is_dead_lettered_once_and_truncation_is_reported() {
    let data =
        json!([{"name": "no id"}, {"id": "big", "text": "é".repeat(2_100_000)}, {"id": 8_202_522_731_445_525_542_u64}]);
    let (world, _feed) = polling(vec![(
        "",
        Answer::body(200, &json!({"data": data, "nextCursor": null, "truncated": true}).to_string()),
    )])
    .await;
    assert_eq!(
        poll(&world).await,
        PollReport { found: 1, unusable: 2, pages: 1, truncated: true, caught_up: true, error: None }
    );
    assert_eq!(poll(&world).await.unusable, 0);
    assert_eq!(world.work_ids().await, ["8202522731445525542"]);
    let dead = world.get("/dev/work").await.expect(200)["deadLetters"].take();
    let mut errors = each(dead.as_array().unwrap(), "error");
    errors.sort();
    assert!(errors.len() == 2 && errors[0].contains("big is over 4 MiB") && errors[1].contains("/id"), "{errors:?}");
}

#[tokio::test]
async fn the_mark_waits_for_an_item_whose_hand_off_died() {
    for (function, survives) in [("receiver", 1), ("reconciler", 2)] {
        let (world, feed) = polling(vec![("", page(&["a"], None))]).await;
        world.warm_up_receiver().await;
        world.faults.kill(function, survives, Fault::Before);
        match function {
            "receiver" => drop(world.deliver("shop", SECRET, "a", "{}").await.expect(503)),
            _ => assert!(world.local.reconciler.poll(Deadline::after(minutes(1))).await.is_err()),
        }
        world.faults.clear();
        assert!(!poll(&world).await.caught_up, "its claim is live");
        world.advance(minutes(1)).await;
        assert_eq!(world.work_ids().await, ["a"]);
        assert!(asked(&feed).iter().all(|asked| asked.starts_with(FIRST)));
    }
}

#[tokio::test]
async fn a_to_do_api_is_reconciled_by_version() {
    let (api, todos) = (Endpoint::answering(500).await, Arc::new(Mutex::new(Vec::<(u64, Time)>::new())));
    let listed = todos.clone();
    api.script(move |request| {
        let query = query(request);
        let (since, start) = (query["changed"].parse().unwrap(), query.get("page").map_or(0, |at| at.parse().unwrap()));
        let changed: Vec<_> = listed.lock().unwrap().iter().filter(|(_, at)| *at >= since).copied().collect();
        let items =
            changed.iter().skip(start).take(2).map(|(id, at)| json!({"key": id, "meta": {"changed": at.to_string()}}));
        let next = (start + 2 < changed.len()).then_some(start + 2);
        Answer::body(200, &json!({"todos": items.collect::<Vec<_>>(), "paging": {"next": next}}).to_string())
    });
    let poll = json!({
        "url": api.url(), "versioned": true, "items": "/todos", "id": "/key", "updatedAt": "/meta/changed",
        "nextCursor": "/paging/next", "sinceParam": "changed", "cursorParam": "page",
    });
    let world = World::receiving(json!({"todos": {"poll": poll}})).await;
    let (start, created) = (world.now(), world.now() - hours(1));
    // Equal timestamps across pages, and one from before the first mark.
    todos.lock().unwrap().extend([(0, start - hours(25)), (1, created), (2, created), (3, created), (4, start)]);
    world.settle().await;
    assert_eq!(query(&api.take()[0])["changed"], (start - hours(24)).to_string());

    // Stamped before the last walk, as by a slow transaction.
    let changed = start - minutes(9);
    todos.lock().unwrap()[2].1 = changed;
    world.advance(hours(1)).await;
    assert_eq!(query(&api.take()[0])["changed"], (start - minutes(10)).to_string());
    let versions = [(1, created), (2, created), (2, changed), (3, created), (4, start)];
    assert_eq!(world.work_ids().await, versions.map(|(id, at)| format!("{id}@{at}")));
    world.deliver("todos", SECRET, "a", "{}").await.refused(404, "takes webhooks");
}

#[tokio::test]
async fn through_a_proxy_that_drops_a_third_and_doubles_a_third_each_event_arrives_once() {
    let world = World::receiving(json!({})).await;
    let key = world.post("/v1/accounts/acme/keys", json!({"scope": "read"})).await.expect(201)["key"].take();
    let proxy = world.subscribe(200).await;
    let poll_at = json!({"url": format!("{}/v1/events?limit=200", world.url), "token": key});
    let sources = json!({"self": {"scheme": "standard", "secrets": [proxy.secret], "poll": poll_at}});
    world.set_sources(&sources);

    // It answers 200 whatever it does, so no retry makes up for a drop.
    let (receiver, passed_on, mut count) = (Client::new(&world.url), Arc::new(Mutex::new(Vec::new())), 0);
    let requests = passed_on.clone();
    proxy.script(move |request| {
        count += 1;
        let signed = request.headers.iter().filter(|(name, _)| name.starts_with("Webhook-"));
        let client = signed.fold(receiver.clone(), |client, (name, value)| client.with(name, value));
        for (client, body) in vec![(client, request.body.clone()); count % 3] {
            requests
                .lock()
                .unwrap()
                .push(tokio::spawn(async move { client.send("POST", "/in/self", body).await.status }));
        }
        200.into()
    });
    let mut ids = Vec::new();
    for round in 0..20 {
        ids.extend(world.publish_many(ACCOUNT, &format!("e{round:02}"), 100).await);
        eventually("the round is sent", async || proxy.count() == ids.len()).await;
        let requests = std::mem::take(&mut *passed_on.lock().unwrap());
        assert!(join_all(requests).await.into_iter().all(|status| [200, 503].contains(&status.unwrap())));
    }
    assert_eq!(world.work().await.len(), 1334);

    world.advance(minutes(1)).await;
    assert_eq!(world.work_ids().await, ids);
    let (work, sent) = (world.work().await, proxy.received());
    let polled: Vec<&Value> = work.iter().filter(|message| message["via"] == "poll").collect();
    assert_eq!(polled.len(), 666);
    assert!(sent.iter().any(|request| polled[0]["body"] == request.body), "a polled body is the webhook's");
}

async fn status(world: &World) -> Value {
    world.list("/v1/sources").await.remove(0)
}

/// The event id and the `state` of each work message, sorted.
async fn states(world: &World) -> Vec<String> {
    let state = |message: Value| {
        let body: Value = serde_json::from_str(text(&message["body"])).unwrap();
        format!("{} {}", text(&message["eventId"]), text(&body["state"]))
    };
    let mut states: Vec<String> = world.work().await.into_iter().map(state).collect();
    states.sort();
    states
}

fn list(items: Value) -> Answer {
    Answer::body(200, &json!({"data": items, "nextCursor": null}).to_string())
}

#[tokio::test]
async fn each_state_of_an_updated_item_is_queued_once_under_an_id_of_its_own() {
    let order = |updated_at: u64, state: &str| json!({"id": "o", "updated_at": updated_at, "state": state});
    let feed = Endpoint::answering(list(json!([order(1, "open"), {"id": "p", "state": "open"}]))).await;
    let world = World::receiving(json!({"shop": {"poll": {"url": feed.url()}}})).await;
    world.advance(minutes(20)).await;
    assert_eq!(states(&world).await, ["o open", "p open"]);

    feed.answer(list(json!([order(2, "paid"), {"state": "paid", "id": "p"}])));
    world.advance(minutes(20)).await;
    let found = states(&world).await;
    assert_eq!(found[..3], ["o open", "o@2 paid", "p open"]);
    assert!(found.len() == 4 && found[3].starts_with("p@") && found[3].ends_with(" paid"), "{found:?}");

    // Long after the dedupe window, it still does not take the id that the consumer has seen.
    feed.answer(list(json!([])));
    world.advance(days(100)).await;
    feed.answer(list(json!([order(3, "refunded")])));
    world.settle().await;
    assert_eq!(states(&world).await[..3], ["o open", "o@2 paid", "o@3 refunded"]);
}

#[tokio::test]
async fn two_states_of_an_item_on_one_page_are_both_queued() {
    let order = |updated_at: u64, state: &str| json!({"id": "o", "updatedAt": updated_at, "state": state});
    let feed = Endpoint::answering(list(json!([order(1, "open"), order(2, "paid"), order(2, "paid")]))).await;
    let world = World::receiving(json!({"shop": {"poll": {"url": feed.url()}}})).await;
    assert_eq!([poll(&world).await.found, poll(&world).await.found], [2, 0]);
}

#[tokio::test]
async fn what_a_webhook_brought_is_a_copy_until_it_is_updated() {
    let (world, feed) = polling(vec![]).await;
    let item = |id: &str, updated_at: &str, state: &str| json!({"id": id, "updatedAt": updated_at, "state": state});
    let (first, second) = ("2026-01-01T00:00:00Z", "2026-01-02T00:00:00Z");
    world.deliver("shop", SECRET, "a", item("a", first, "open").to_string()).await.expect(200);
    for id in ["b", "event"] {
        world.deliver("shop", SECRET, id, r#"{"state": "open"}"#).await.expect(200);
    }
    let event = |tries: u64| json!({"id": "event", "state": "open", "tries": tries});
    feed.answer(list(json!([item("a", second, "paid"), item("b", first, "open"), event(1)])));
    assert_eq!(poll(&world).await.found, 1);
    feed.answer(list(json!([item("a", second, "paid"), item("b", second, "paid"), event(2)])));
    assert_eq!(poll(&world).await.found, 1);
    let updated = |id: &str| format!("{id}@{second} paid");
    assert_eq!(states(&world).await, ["a open", &updated("a"), "b open", &updated("b"), "event open"]);
}

#[tokio::test]
async fn a_refusal_quotes_the_feed_and_the_poll_can_be_made_to_suit_it() {
    let feed = Endpoint::answering(500).await;
    feed.script(|request| {
        let query = query(request);
        let refusal = |reason: &str| {
            Answer::body(400, &json!({"error": reason, "key": request.header("authorization")}).to_string())
        };
        match (query.get("updated_since"), query.get("cursor")) {
            (Some(since), _) if since.contains('.') => refusal("whole seconds only"),
            (Some(_), Some(_)) => refusal("no time beside a cursor"),
            (Some(_), None) => page(&["a"], Some("1")),
            (None, _) => page(&["b"], None),
        }
    });
    let mut sources = json!({"shop": {"poll": {"url": feed.url(), "token": "a-secret-t0ken"}}});
    let world = World::receiving(sources.clone()).await;
    for (reason, field, value) in [
        ("whole seconds only", "sinceFormat", json!("rfc3339Seconds")),
        ("no time beside a cursor", "cursorAlone", json!(true)),
    ] {
        poll(&world).await;
        let error = status(&world).await["error"].to_string();
        assert!(error.contains("400 Bad Request") && error.contains(reason) && !error.contains("t0ken"), "{error}");
        sources["shop"]["poll"][field] = value;
        world.set_sources(&sources);
    }
    assert!(poll(&world).await.caught_up);
    assert_eq!(world.work_ids().await, ["a", "b"]);
}

#[tokio::test]
async fn an_empty_page_in_any_usual_form_moves_the_mark_and_an_error_with_200_does_not() {
    let feed = Endpoint::answering(500).await;
    let world = World::receiving(json!({"shop": {"poll": {"url": feed.url(), "items": "/events"}}})).await;
    for (answer, is_empty) in [
        (Answer::body(200, r#"{"events": null}"#), true),
        (Answer::body(200, r#"{"kind": "list"}"#), true),
        (204.into(), true),
        (202.into(), false),
        (404.into(), false),
        (Answer::body(200, r#"{"ok": false, "error": "invalid_auth"}"#), false),
        (Answer::body(200, r#"{"items": [{"id": "a"}]}"#), false),
    ] {
        let before = status(&world).await;
        feed.answer(answer.clone());
        world.advance(minutes(1)).await;
        let after = status(&world).await;
        assert_eq!((after["error"].is_null(), after["mark"] != before["mark"]), (is_empty, is_empty), "{answer:?}");
    }
}

#[tokio::test]
async fn an_item_that_moves_up_a_page_during_a_walk_is_not_skipped() {
    let (feed, mut ids) = (Endpoint::answering(500).await, vec!["a", "b", "c", "d", "e"]);
    feed.script(move |request| {
        let offset = query(request).get("from").map_or(0, |offset| offset.parse().unwrap());
        let items = Vec::from_iter(ids.iter().skip(offset).take(2).map(|id| json!({"id": id})));
        ids.retain(|id| *id != "a");
        Answer::body(200, &json!(items).to_string())
    });
    let world = World::receiving(json!({"shop": {"poll": {"url": feed.url(), "offsetParam": "from"}}})).await;
    assert!(poll(&world).await.caught_up);
    assert_eq!(world.work_ids().await, ["a", "b", "c", "d", "e"]);
}
