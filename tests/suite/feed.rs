//! The feed and its mark.

use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering};
use surehook_service::publish;
use surehook_store::repo;

use futures::future::join_all;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use surehook_service::publish::draft::{Audience, Draft};
use surehook_tests::*;

/// Walks to the last page, and returns the ids and that page's mark.
async fn walk(world: &World, query: &str) -> (Vec<String>, String) {
    let (mut ids, mut cursor) = (Vec::new(), String::new());
    loop {
        let page = world.get(&format!("/v1/events?{query}&cursor={cursor}")).await.expect(200);
        ids.extend(each(page["data"].as_array().unwrap(), "id").into_iter().map(String::from));
        match page["nextCursor"].as_str() {
            Some(next) => cursor = next.into(),
            None => return (ids, text(&page["highWaterMark"]).into()),
        }
    }
}

#[tokio::test]
async fn the_feed_runs_oldest_first_from_updated_since() {
    let world = World::new().await;
    let hook = world.subscribe(200).await;
    hook.call("ping", json!({})).await.expect(202);
    hook.set_active(false).await;
    let early = world.publish_many(ACCOUNT, "early", 5).await;
    let middle = world.advance(days(1)).await;
    let late = world.publish("user.left").await;
    world.other_account("globex").await;
    world.publish_many("globex", "other", 2).await;

    let (ids, mark) = walk(&world, "limit=2").await;
    assert_eq!(ids, early, "the newest is not settled yet, and pings are left out");
    world.advance(seconds(60)).await;
    assert_eq!(walk(&world, &format!("updated_since={mark}")).await.0, [late.as_str()]);
    assert_eq!(walk(&world, "type=user.*&limit=1").await.0, [late.as_str()]);
    // An offset whose + arrives as a space, and a bare date.
    let offset = (middle + hours(2)).to_string().replace('Z', "+02:00");
    for since in [&middle.to_string(), &offset, &middle.to_string()[..10].to_owned()] {
        assert_eq!(walk(&world, &format!("updated_since={since}")).await.0, [late.as_str()], "{since}");
    }
    assert!(walk(&world, &format!("updated_since={}", middle + seconds(1))).await.0.is_empty());
    world.get("/v1/events?updated_since=soon").await.refused(422, "updated_since: ");
    world.get("/v1/events/other-00000").await.refused(404, "other-00000");
    world.post("/v1/events", json!({"account": ACCOUNT, "type": "a", "id": "batch", "data": 1})).await.expect(202);
    assert_eq!(world.get("/v1/events/batch").await.expect(200)["id"], "batch");
}

#[tokio::test]
async fn a_mark_older_than_retention_is_served_as_truncated() {
    let world = World::new().await;
    let (start, gone) = (world.now(), world.publish("a").await);
    world.advance(days(29)).await;
    let kept = world.publish("a").await;
    let path = format!("/v1/events?updated_since={start}");
    assert_eq!(world.get(&path).await.expect(200)["truncated"], false);
    world.advance(days(2)).await;
    let page = world.get(&path).await.expect(200);
    assert_eq!((each(page["data"].as_array().unwrap(), "id"), &page["truncated"]), (vec![kept.as_str()], &json!(true)));
    world.get(&format!("/v1/events/{gone}")).await.refused(404, "retention");
}

#[tokio::test]
async fn a_page_of_large_events_fits_lambdas_reply() {
    let world = World::new().await;
    for _ in 0..30 {
        world.publish_data("a", "\"".repeat(130_000).into()).await;
    }
    world.advance(minutes(1)).await;
    let escaped = json!(world.get("/v1/events").await.text).to_string();
    assert!((4_000_000..6_000_000).contains(&escaped.len()), "{}", escaped.len());
    assert_eq!(walk(&world, "limit=200").await.0.len(), 30);
}

#[tokio::test]
async fn a_reader_that_follows_the_mark_misses_nothing_from_slow_and_skewed_writers() {
    let world = World::new().await;
    let base = world.local.sender.cx.clone();
    let account = repo::accounts::get(&base.table, &ACCOUNT.parse().unwrap()).await.unwrap().unwrap();
    let (clock, mut random) = (base.clock.clone(), StdRng::seed_from_u64(4));
    // A third of the writes are held up, for up to twice the time by which the mark trails.
    world.faults.set_async(move |call| {
        let is_held = call.operation == "PutItem" && random.random_ratio(1, 3);
        let (clock, until) =
            (clock.clone(), clock.now() + seconds(if is_held { random.random_range(1..60) } else { 0 }));
        Box::pin(async move {
            while clock.now() < until {
                tokio::time::sleep(std::time::Duration::from_millis(5)).await;
            }
            None
        })
    });

    let (writing, data) = (AtomicUsize::new(8), serde_json::value::to_raw_value(&1).unwrap());
    let writers = join_all([0, 0, 3, 8, 10, 13, 20, 20].into_iter().enumerate().map(async |(writer, skew)| {
        let cx = skewed(&base, skew - 10);
        for n in 0..15 {
            let (id, kind) =
                (format!("w{writer}-{n}").parse().ok(), "a".parse::<surehook_core::value::ids::EventType>().unwrap());
            let draft = || Draft::new(id.clone(), kind.clone(), &data, Audience::Matching);
            while publish::publish_one(&cx, &account, draft()).await.is_err() {}
        }
        writing.fetch_sub(1, Ordering::Relaxed);
    }));
    let reader = async {
        let (mut seen, mut mark, mut rounds_after) = (HashSet::new(), "2020-01-01".to_owned(), 0);
        while rounds_after < 20 {
            world.advance(seconds(3)).await;
            let (ids, next) = walk(&world, &format!("limit=7&updated_since={mark}")).await;
            seen.extend(ids);
            mark = next;
            rounds_after += usize::from(writing.load(Ordering::Relaxed) == 0);
        }
        seen
    };
    assert_eq!(tokio::join!(writers, reader).1.len(), 8 * 15);
}

#[tokio::test]
async fn an_empty_limit_is_refused_here_and_ignored_by_svixs_api() {
    let world = World::new().await;
    world.get("/v1/events?limit=").await.refused(422, "limit");
    world.svix().get("/event-type?limit=").await.expect(200);
}
