//! Walking lists in both directions, their filters, and what a page reads.

use std::sync::Arc;

use surehook_tests::*;
use tokio::sync::Notify;

fn items(page: &Value) -> Vec<String> {
    let name = |item: &Value| text(item.get("id").unwrap_or(&item["name"])).to_owned();
    page["data"].as_array().unwrap().iter().map(name).collect()
}

/// Walks to the end and back to the top, and calls `meanwhile` after every page.
async fn assert_walks_both_ways(client: &Client, path: &str, meanwhile: impl AsyncFn()) {
    let whole = async || items(&client.page(&format!("{path}&limit=250"), "").await);
    let (path, at_first) = (format!("{path}&limit=3"), whole().await);
    assert!(at_first.len() > 3, "{path}");
    let (mut page, mut seen) = (json!({"iterator": "", "done": false}), Vec::new());
    while page["done"] == false {
        page = client.page(&path, text(&page["iterator"])).await;
        seen.extend(items(&page));
        assert_eq!(text(&page["iterator"]).trim_start_matches('~'), seen.last().unwrap(), "{path}");
        meanwhile().await;
    }
    let is_in_order = |seen: &[String], all: &[String]| all.iter().filter(|id| seen.contains(id)).eq(seen);
    assert!(at_first.iter().all(|id| seen.contains(id)) && is_in_order(&seen, &whole().await), "{path}: {seen:?}");

    let mut seen = items(&page);
    let last = seen.last().unwrap().clone();
    page["done"] = false.into();
    for turn in 0.. {
        page = client.page(&path, text(&page["prevIterator"])).await;
        seen.splice(..0, items(&page));
        if page["done"] == true {
            break;
        }
        if turn < 4 {
            meanwhile().await;
        }
    }
    let mut all = whole().await;
    all.truncate(all.iter().position(|id| *id == last).unwrap() + 1);
    assert!(seen == all, "{path}: {seen:?} of {all:?}");
}

#[tokio::test]
async fn every_list_is_walked_both_ways_while_messages_and_retries_arrive() {
    let world = World::new().await;
    let (app, svix) = (world.new_app("shop").await, world.svix());
    let (flaky, mut answers) = (app.endpoint(200, json!({})).await, [500, 200, 200].into_iter().cycle());
    flaky.script(move |_| answers.next().unwrap().into());
    let own = world.for_account(&app.id).subscribe(500).await;
    let mut others = Vec::new();
    for number in 0..5 {
        others.push(app.endpoint(200, json!({"channels": ["first"]})).await);
        world.other_account(&format!("-{number}")).await;
        svix.post("/event-type", json!({"name": format!("-{number}"), "description": ""})).await.expect(201);
        app.post(&format!("{}/recover", others[0].path), json!({"since": world.now().to_string()})).await.expect(202);
    }
    let first = app.message(json!({"channels": ["first"]})).await;
    let arrive = async || {
        app.message(json!({"tags": ["t"]})).await;
        world.advance(seconds(3)).await;
    };
    for _ in 0..5 {
        arrive().await;
    }
    app.post(&format!("/msg/{first}{}/resend", flaky.path), json!({})).await.expect(202);
    world.advance(seconds(70)).await;
    let lists = [
        format!("/attempt/endpoint/{}?", own.id),
        format!("/attempt{}?", flaky.path),
        format!("{}/msg?", flaky.path),
        "/msg?".into(),
        "/msg?tag=t".into(),
        format!("/attempt/msg/{first}?"),
        format!("/msg/{first}/endpoint?"),
        "/endpoint?".into(),
        "/endpoint?order=ascending".into(),
    ];
    // The retries of a subscription in another format stand with their rows, and would appear behind a walk.
    assert_walks_both_ways(&app, &lists[0], async || {
        app.message(json!({})).await;
        world.settle().await
    })
    .await;
    own.set_active(false).await;
    world.settle().await;
    for path in &lists[1..] {
        assert_walks_both_ways(&app, path, arrive).await;
    }
    for path in
        ["/app?", "/app?order=descending", "/event-type?", "/background-task?", "/background-task?order=ascending"]
    {
        assert_walks_both_ways(&svix, path, async || ()).await;
    }
    let attempts = app.walk(&format!("/attempt{}?limit=7", flaky.path)).await;
    assert_eq!(attempts.len(), flaky.count());
    assert!(attempts.is_sorted_by(|a, b| time(&a["timestamp"]) >= time(&b["timestamp"])), "{attempts:?}");
}

#[tokio::test]
async fn a_walk_towards_the_newest_does_not_pass_a_create_that_is_under_way() {
    let world = World::new().await;
    let app = world.app(ACCOUNT);
    let first = app.message(json!({})).await;
    // The slow one's feed entry waits for the page's second read, and that read for the slow one's answer.
    let [is_held, may_write, is_answered] = [(); 3].map(|()| Arc::new(Notify::new()));
    let (signals, mut reads) = ([&is_held, &may_write, &is_answered].map(Arc::clone), 0);
    world.faults.set_async(move |call| {
        let ([is_held, may_write, is_answered], in_feed) = (signals.clone(), call.body.contains("\"F#"));
        let is_slow_write = in_feed && call.body.contains("slow");
        let is_read = in_feed && call.operation == "Query";
        reads += u32::from(is_read);
        Box::pin(async move {
            if is_slow_write {
                is_held.notify_one();
                may_write.notified().await;
            } else if is_read && reads == 2 {
                may_write.notify_one();
                is_answered.notified().await;
            }
            None
        })
    });
    let slow = async {
        let id = app.message(json!({"eventType": "slow"})).await;
        is_answered.notify_one();
        id
    };
    let reader = async {
        is_held.notified().await;
        let (quick, page) = (app.message(json!({})).await, app.page("/msg", &format!("-{first}")).await);
        may_write.notify_one();
        (quick, page)
    };
    let (slow, (quick, page)) = tokio::join!(slow, reader);
    assert_eq!(items(&page), [quick, slow]);
}

#[tokio::test]
async fn lists_are_filtered_by_time_type_channel_tag_and_status() {
    let world = World::new().await;
    let app = world.new_app("shop").await;
    let endpoint = app.endpoint(200, json!({})).await;
    world
        .for_account(&app.id)
        .put(&format!("/v1/accounts/{}", app.id), json!({"policy": {"retryDelays": []}}))
        .await
        .expect(200);
    endpoint.script(|request| (request.json()["answer"].as_u64().unwrap() as u16).into());
    let (mut ids, mut times) = (Vec::new(), Vec::new());
    for (kind, channel, tag, answer) in
        [("a", "x", "t", 200), ("b", "y", "t", 404), ("c", "y", "u", 500), ("a", "x", "u", 200)]
    {
        ids.push(
            app.message(
                json!({"eventType": kind, "channels": [channel], "tags": [tag], "payload": {"answer": answer}}),
            )
            .await,
        );
        times.push(world.now());
        world.advance(minutes(1)).await;
    }
    let lists = [
        ("/msg".to_owned(), "id"),
        (format!("{}/msg", endpoint.path), "id"),
        (format!("/attempt{}", endpoint.path), "msgId"),
    ];
    for (query, expected, from) in [
        ("event_types=a,c".to_owned(), vec![3, 2, 0], 0),
        ("event_types=b&event_types=c".into(), vec![2, 1], 0),
        ("event_types[]=b&event_types[]=c".into(), vec![2, 1], 0),
        ("channel=y&tag=u".into(), vec![2], 0),
        (format!("before={}&after={}", times[3], times[0]), vec![2, 1], 0),
        (format!("after={}&limit=2", times[0]), vec![2, 1], 0),
        ("status=2".into(), vec![2, 1], 1),
        ("status_code_class=400".into(), vec![1], 2),
    ] {
        for (path, field) in &lists[from..] {
            let page = app.page(&format!("{path}?{query}"), "").await;
            let expected = Vec::from_iter(expected.iter().map(|index| ids[*index].as_str()));
            assert_eq!(each(page["data"].as_array().unwrap(), field), expected, "{path}?{query}");
        }
    }
    let attempt = app.walk(&format!("{}?with_msg=true&with_content=false", lists[2].0)).await.remove(0);
    assert_eq!(
        (&attempt["response"], &attempt["msg"]["payload"], &attempt["msg"]["tags"]),
        (&json!("{}"), &json!({}), &json!(["u"]))
    );
    assert_eq!(
        app.page("/msg?channel=none", "").await,
        json!({"data": [], "iterator": null, "prevIterator": null, "done": true})
    );
}

#[tokio::test]
async fn two_windows_that_meet_have_each_attempt_once() {
    let world = World::new().await;
    let app = world.new_app("shop").await;
    let endpoint = app.endpoint(200, json!({})).await;
    world.pause_sender(true);
    app.message(json!({})).await;
    let between = world.advance(seconds(10)).await;
    world.advance(seconds(10)).await;
    world.pause_sender(false);
    world.settle().await;
    let count = async |side: &str| app.walk(&format!("/attempt{}?{side}={between}", endpoint.path)).await.len();
    assert_eq!(count("before").await + count("after").await, 1);
}

#[tokio::test]
async fn a_page_reads_a_bounded_amount_and_a_walk_still_finds_the_rare_message() {
    let world = World::new().await;
    let app = world.new_app("shop").await;
    let endpoint = app.endpoint(200, json!({})).await;
    let rare = app.message(json!({"eventType": "rare"})).await;
    let lists = ["/msg".to_owned(), format!("{}/msg", endpoint.path), format!("/attempt{}", endpoint.path)];
    let mut reads = Vec::new();
    for prefix in ["a", "b"] {
        world.publish_many(&app.id, prefix, 1100).await;
        world.settle().await;
        for path in lists.iter().flat_map(|path| [format!("{path}?"), format!("{path}?event_types=rare")]) {
            let before = world.usage("readUnits").await;
            assert_eq!(app.page(&path, "").await["done"], false);
            reads.push(world.usage("readUnits").await - before);
        }
    }
    let (fewer, more) = reads.split_at(6);
    assert!(fewer.iter().zip(more).all(|(fewer, more)| *more <= fewer + 2.0 && *more < 250.0), "{reads:?}");
    for (path, field) in lists.iter().zip(["id", "id", "msgId"]) {
        assert_eq!(each(&app.walk(&format!("{path}?event_types=rare")).await, field), [&rare]);
    }
}

#[tokio::test]
async fn a_page_of_large_messages_fits_lambdas_answer() {
    let world = World::new().await;
    let (app, mut ids) = (world.app(ACCOUNT), Vec::new());
    for _ in 0..15 {
        ids.insert(0, app.message(json!({"payload": {"a": "x".repeat(260_000)}})).await);
    }
    assert!(app.get("/msg").await.text.len() < 3_000_000);
    assert_eq!(ids_of(&app.walk("/msg").await), ids);
}

#[tokio::test]
async fn a_messages_endpoints_are_listed_oldest_first() {
    let world = World::new().await;
    let app = world.new_app("shop").await;
    let mut endpoints = Vec::new();
    for _ in 0..4 {
        endpoints.push(app.endpoint(200, json!({})).await);
        app.endpoint(200, json!({"channels": ["other"]})).await;
        world.advance(seconds(1)).await;
    }
    let path = format!("/msg/{}/endpoint", app.message(json!({})).await);
    let listed = ids_of(&app.walk(&format!("{path}?limit=3")).await);
    assert!(listed.iter().eq(endpoints.iter().map(|endpoint| &endpoint.id)));
    assert_eq!(
        app.page(&format!("{path}?limit=0"), "").await,
        json!({"data": [], "iterator": null, "prevIterator": null, "done": false})
    );
}

#[tokio::test]
async fn a_late_first_attempt_is_found_by_its_own_time() {
    let world = World::new().await;
    let app = world.new_app("shop").await;
    let endpoint = app.endpoint(200, json!({})).await;
    let hold = world.hold(json!({})).await;
    let id = app.message(json!({})).await;
    let between = world.advance(hours(1)).await;
    world.advance(seconds(1)).await;
    world.lift(&hold).await;
    let attempts = async |side: &str| app.walk(&format!("/attempt{}?{side}={between}", endpoint.path)).await;
    assert_eq!(each(&attempts("after").await, "msgId"), [id]);
    assert!(attempts("before").await.is_empty());
}

#[tokio::test]
async fn every_attempt_of_a_message_is_listed_in_order_however_often_it_was_resent() {
    let world = World::new().await;
    let app = world.new_app("shop").await;
    let endpoints = [app.endpoint(500, json!({})).await, app.endpoint(200, json!({})).await];
    let id = app.message(json!({})).await;
    let path = format!("/attempt/msg/{id}?");
    for resends in [3, 14] {
        for endpoint in endpoints.iter().cycle().take(2 * resends) {
            app.post(&format!("/msg/{id}{}/resend", endpoint.path), json!({})).await.expect(202);
            world.advance(seconds(10)).await;
        }
        let attempts = app.walk(&format!("{path}limit=4")).await;
        assert_eq!(attempts.len(), endpoints[0].count() + endpoints[1].count());
        assert!(attempts.is_sorted_by(|a, b| time(&a["timestamp"]) >= time(&b["timestamp"])), "{attempts:?}");
        assert_walks_both_ways(&app, &path, async || ()).await;
    }
}
