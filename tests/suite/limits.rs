//! The limits table.

use futures::future::join_all;
use surehook_tests::*;

/// Nothing is published to it, so it is never dialled.
const URL: &str = "http://127.0.0.1:9/";

fn count(replies: &[Reply], status: u16) -> usize {
    replies.iter().filter(|reply| reply.status == status).count()
}

fn quota(reply: &Reply) -> [&str; 3] {
    ["ratelimit-limit", "ratelimit-remaining", "ratelimit-reset"].map(|name| reply.header(name))
}

async fn create(client: &Client, url: &str) -> Reply {
    client.post("/v1/webhooks", json!({"url": url})).await
}

#[tokio::test]
async fn forty_racing_creates_leave_twenty_five() {
    let world = World::new().await;
    let replies = join_all((0..40).map(|_| create(&world, URL))).await;
    assert_eq!((count(&replies, 201), count(&replies, 409)), (25, 15));
    let all = world.list("/v1/webhooks").await;
    assert_eq!(all.len(), 25);

    world.delete(&format!("/v1/webhooks/{}", text(&all[0]["id"]))).await.expect(204);
    create(&world, URL).await.expect(201);
    create(&world, URL).await.refused(409, "25 subscriptions");
}

#[tokio::test]
async fn a_hundred_racing_pings_let_sixty_through() {
    let world = World::new().await;
    let (hook, key) = (world.subscribe(200).await, world.key(ACCOUNT, json!({})).await);
    let path = format!("{}/ping", hook.path);
    for _ in 0..2 {
        let replies = join_all((0..100).map(|_| key.post(&path, json!({})))).await;
        assert_eq!((count(&replies, 202), count(&replies, 429)), (60, 40));
        world.advance(hours(1)).await;
        assert_eq!(hook.take().len(), 60);
    }
}

#[tokio::test]
async fn a_user_creates_twenty_an_hour_in_a_window_that_slides() {
    let world = World::new().await;
    let ada = [world.key(ACCOUNT, json!({"user": "ada"})).await, world.key(ACCOUNT, json!({"user": "ada"})).await];
    create(&ada[0], "http://10.0.0.1/").await.expect(422);
    let first = ada[0].post("/v1/webhooks", json!({"url": URL, "id": "first"})).await;
    assert_eq!(quota(&first), ["20", "19", "3600"]);
    ada[0].post("/v1/webhooks", json!({"url": URL, "id": "first"})).await.expect(409);
    world.advance(minutes(20)).await;
    for n in 1..20 {
        create(&ada[n % 2], URL).await.expect(201);
    }
    let refused = create(&ada[1], URL).await;
    assert_eq!((quota(&refused), refused.header("retry-after")), (["20", "0", "2400"], "2400"));
    assert_eq!(refused.refused(429, "20 new subscriptions an hour")["code"], "rate_limited");
    create(&world.key(ACCOUNT, json!({})).await, URL).await.expect(201);

    world.advance(minutes(40) - seconds(1)).await;
    create(&ada[0], URL).await.expect(429);
    world.advance(seconds(1)).await;
    create(&ada[0], URL).await.expect(201);
    assert_eq!(create(&ada[0], URL).await.header("retry-after"), "1200");
}

#[tokio::test]
async fn a_user_has_sixty_url_checks_an_hour_refused_ones_included() {
    let world = World::new().await;
    let (hook, key) = (world.subscribe(200).await, world.key(ACCOUNT, json!({})).await);
    for _ in 0..30 {
        create(&key, "http://10.0.0.1/").await.expect(422);
        key.patch(&hook.path, json!({"url": URL})).await.expect(200);
    }
    create(&key, URL).await.refused(429, "60 URL checks");
    key.patch(&hook.path, json!({"url": URL})).await.expect(429);
    key.patch(&hook.path, json!({"description": "no check"})).await.expect(200);
}

#[tokio::test]
async fn redeliveries_and_replays_share_sixty_an_hour_apart_from_pings() {
    let world = Setup::new(&[("SUREHOOK_REPEAT_REPLAYS_PER_DAY", "100")]).start().await;
    let (hook, key) = (world.subscribe(200).await, world.key(ACCOUNT, json!({})).await);
    let ids = world.publish_many(ACCOUNT, "e", 3).await;
    let calls = [
        (format!("/v1/deliveries/{}/redeliver", text(&hook.newest().await["id"])), json!({})),
        (format!("/v1/webhooks/events/{}/replay", ids[0]), json!({})),
        (format!("{}/replay", hook.path), json!({"eventIds": ids})),
    ];
    for (index, (path, body)) in calls.iter().cycle().take(63).enumerate() {
        key.post(path, body.clone()).await.expect(if index < 60 { 202 } else { 429 });
    }
    key.post(&format!("{}/ping", hook.path), json!({})).await.expect(202);
}

#[tokio::test]
async fn a_key_makes_six_hundred_requests_a_minute_and_the_admin_key_any_number() {
    let world = World::new().await;
    let (key, other) =
        (world.key(ACCOUNT, json!({"user": "ada"})).await, world.key(ACCOUNT, json!({"user": "ada"})).await);
    assert_eq!(quota(&key.get("/v1/webhooks/nope").await), ["600", "599", "60"]);
    world.advance(seconds(45)).await;
    let mut replies = Vec::new();
    for _ in 0..13 {
        replies.extend(join_all((0..50).map(|_| key.get("/v1/me"))).await);
    }
    assert_eq!((count(&replies, 200), count(&replies, 429)), (599, 51));
    assert_eq!(key.get("/v1/me").await.header("retry-after"), "15");
    other.get("/v1/me").await.expect(200);
    world.advance(seconds(15)).await;
    assert_eq!(quota(&key.get("/v1/me").await), ["600", "599", "60"]);
    assert_eq!(quota(&world.get("/v1/me").await), ["", "", ""]);
}

#[tokio::test]
async fn each_limit_is_a_setting_and_holds_across_instances() {
    let endpoint = Endpoint::answering(200).await;
    for (name, action, status) in [
        ("MAX_SUBSCRIPTIONS", "", 409),
        ("CREATES_PER_HOUR", "", 429),
        ("URL_CHECKS_PER_HOUR", "", 429),
        ("PINGS_PER_HOUR", "/a/ping", 429),
        ("REPLAYS_PER_HOUR", "/a/replay", 429),
        ("REQUESTS_PER_MINUTE", "/a/ping", 429),
    ] {
        let world = Setup::new(&[(&format!("SUREHOOK_{name}"), "2")]).start().await;
        let key = world.key(ACCOUNT, json!({})).await;
        let body = match action {
            "" => json!({"url": URL}),
            _ => {
                world.post("/v1/webhooks", json!({"url": endpoint.url(), "id": "a"})).await.expect(201);
                json!({"eventIds": ["e"]})
            }
        };
        let path = format!("/v1/webhooks{action}");
        for _ in 0..2 {
            assert!(key.post(&path, body.clone()).await.status < 300, "{name}");
        }
        let _world = world.restart().await;
        key.post(&path, body).await.expect(status);
    }
}

#[tokio::test]
async fn a_user_with_the_longest_name_has_limits_like_any_other() {
    let world = World::new().await;
    let (hook, user) = (world.subscribe(200).await, world.key(ACCOUNT, json!({"user": "🦀".repeat(256)})).await);
    assert_eq!(user.post(&format!("{}/ping", hook.path), json!({})).await.header("ratelimit-remaining"), "59");
}

#[tokio::test]
async fn an_account_replays_what_has_arrived_five_times_a_day_by_whatever_way() {
    let world = World::new().await;
    let hook = world.subscribe(200).await;
    let ids = world.publish_many(ACCOUNT, "e", 2).await;
    world.advance(minutes(1)).await;
    let path = format!("{}/replay", hook.path);
    let all = json!({"since": "2020-01-01", "include": ["delivered"]});
    let since = json!({"since": world.now().to_string()});
    let ada = world.key(ACCOUNT, json!({"user": "ada"})).await;
    let bob = world.key(ACCOUNT, json!({"user": "bob"})).await;
    let app = world.app_token(ACCOUNT, json!({})).await.app(ACCOUNT);
    let task = |name: &str| format!("/endpoint/{}/{name}", hook.id);
    let browser = world.sign_in(ACCOUNT, json!({})).await;
    let rows = hook.log().await;
    let ticked: Vec<_> = each(&rows, "id").into_iter().map(|id| ("did", id)).collect();

    for _ in 0..2 {
        ada.with("idempotency-key", "once").post(&path, all.clone()).await.expect(202);
    }
    bob.post(&path, all.clone()).await.expect(202);
    bob.post(&path, json!({"eventIds": ids})).await.expect(202);
    app.post(&task("bulk-replay"), since.clone()).await.expect(202);
    assert_eq!(browser.submit("/portal/resend", &ticked).await.status, 303);

    let refused = ada.post(&path, all.clone()).await;
    assert_eq!(quota(&refused), ["5", "0", "86400"]);
    refused.refused(429, "5 replays a day of events that have arrived");
    bob.post(&path, json!({"eventIds": ids})).await.expect(429);
    app.post(&task("bulk-replay"), since.clone()).await.expect(429);
    browser.submit("/portal/resend", &ticked).await.shows(429, "5 replays a day");

    // These go on: what did not arrive, a dry run, and the operator. The refusal used no hourly slot.
    assert_eq!(ada.post(&path, since.clone()).await.header("ratelimit-remaining"), "58");
    ada.post(&path, json!({"eventIds": ids, "dryRun": true})).await.expect(202);
    app.post(&task("recover"), since.clone()).await.expect(202);
    app.post(&task("replay-missing"), since).await.expect(202);
    world.post(&path, all.clone()).await.expect(202);

    world.advance(days(1) - seconds(1)).await;
    ada.post(&path, all.clone()).await.expect(429);
    world.advance(seconds(1)).await;
    ada.post(&path, all).await.expect(202);
}

#[tokio::test]
async fn replays_that_name_only_missed_events_are_not_counted_and_bring_each_once() {
    let world = Setup::new(&[("SUREHOOK_REPEAT_REPLAYS_PER_DAY", "1")]).start().await;
    let (hook, ids) = world.subscribe_after_missing(3).await;
    let key = world.key(ACCOUNT, json!({})).await;
    let replay = async || key.post(&format!("{}/replay", hook.path), json!({"eventIds": ids})).await.status;
    for _ in 0..8 {
        assert_eq!(replay().await, 202);
    }
    world.advance(minutes(15)).await;
    assert_eq!(hook.take_ids(), ids);
    assert_eq!([replay().await, replay().await], [202, 429]);
}
