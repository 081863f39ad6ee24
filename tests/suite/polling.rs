//! The reconciler.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::join_all;
use surehook_local::Fault;
use surehook_reconciler::Report;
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

async fn poll_for(world: &World, time: Duration) -> Report {
    world.local.reconciler.poll(Deadline::after(time)).await.unwrap().into_values().next().unwrap()
}

async fn poll(world: &World) -> Report {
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
    assert_eq!(poll(&world).await, Report { found: 2, pages: 3, caught_up: true, ..Report::default() });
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
    while reports.len() < 20 && reports.last().is_none_or(|last: &Report| last.error.is_none()) {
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
    let (world, _feed) =
        polling(vec![("", Answer::body(200, &json!({"data": data, "truncated": true}).to_string()))]).await;
    assert_eq!(
        poll(&world).await,
        Report { found: 1, unusable: 2, pages: 1, truncated: true, caught_up: true, error: None }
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
