//! Feeds that page by a cursor, a `Link` header or `has_more`. The mark never passes what was not read.

mod styles;

use surehook_tests::feeds::{STYLES, Style, walk_through_trouble};
use surehook_tests::*;

#[tokio::test]
async fn each_style_is_read_once_through_crashes_429s_and_new_items() {
    for style in STYLES {
        let walked = walk_through_trouble(style, 1000).await;
        assert!(walked.listed > 1000 && walked.crashes >= 3 && walked.refusals >= 2, "{style:?}: {walked:?}");
    }
}

#[tokio::test]
async fn a_page_that_cannot_be_followed_fails_the_poll_until_the_source_is_mended() {
    let feed = Endpoint::answering(500).await;
    let unaware = json!({"url": feed.url(), "token": "t0ken", "sinceParam": "created[gte]", "sinceFormat": "seconds"});
    let world = World::receiving(json!({"pay": {"poll": unaware}})).await;
    let times = vec![world.now() - hours(5); 250];
    feed.script(move |request| Style::Stripe.page(&times, request));
    world.advance(hours(1)).await;
    assert_eq!(world.work().await.len(), 100);
    assert!(text(&world.list("/v1/sources").await[0]["error"]).contains("says at /has_more that there is more"));

    world.set_sources(&json!({"pay": {"poll": Style::Stripe.poll(&feed.url())}}));
    world.settle().await;
    assert_eq!(each(&world.work().await, "type"), ["paid"; 250]);
    assert_eq!(world.list("/v1/sources").await[0]["error"], Value::Null);
}

#[tokio::test]
async fn the_token_follows_neither_a_link_nor_a_redirect_to_another_origin() {
    let stranger = Endpoint::answering(Answer::body(200, "[]")).await;
    let link = vec![("link", format!("<{}>; rel=next", stranger.url()))];
    for answer in [
        Answer::Reply { status: 200, headers: link, body: "[]".into() },
        Answer::header(302, "location", &stranger.url()),
    ] {
        let feed = Endpoint::answering(answer).await;
        let world = World::receiving(json!({"up": {"poll": Style::Link.poll(&feed.url())}})).await;
        world.advance(hours(1)).await;
        let asked: Vec<String> = feed.take().into_iter().map(|request| request.path).collect();
        assert!(asked.len() > 1 && asked.iter().all(|path| *path == asked[0]), "the mark stays: {asked:?}");
        assert!(stranger.count() == 0 && world.list("/v1/sources").await[0]["error"].is_string());
    }
}

#[tokio::test]
async fn changing_the_url_frees_a_walk_that_is_stuck_on_a_link() {
    let feed = Endpoint::answering(500).await;
    feed.script(|request| match request.path.as_str() {
        "/stuck" => 500.into(),
        path if path.contains("small") => Answer::body(200, r#"[{"id": "a"}]"#),
        _ => Answer::Reply { status: 200, headers: vec![("link", "</stuck>; rel=next".into())], body: "[]".into() },
    });
    let world = World::receiving(json!({"up": {"poll": {"url": feed.url()}}})).await;
    world.advance(minutes(10)).await;
    world.set_sources(&json!({"up": {"poll": {"url": format!("{}?small", feed.url())}}}));
    world.settle().await;
    assert_eq!(world.work_ids().await, ["a"]);
}

#[tokio::test]
async fn a_feed_that_never_ends_is_asked_a_few_times_a_poll_and_still_read() {
    let (feed, mut count) = (Endpoint::answering(500).await, 0);
    feed.script(move |request| {
        count += 1;
        let body = if request.path == "/14" { r#"[{"id": "a"}]"# } else { "[]" };
        Answer::Reply { status: 200, headers: vec![("link", format!("</{count}>; rel=next"))], body: body.into() }
    });
    let world = World::receiving(json!({"up": {"poll": {"url": feed.url()}}})).await;
    world.settle().await;
    assert_eq!(feed.count(), 10);
    world.settle().await;
    assert_eq!(world.work_ids().await, ["a"]);
}
