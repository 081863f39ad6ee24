//! What the log, an event's page and a subscription's badge tell.

use surehook_tests::*;

fn rows(page: &Reply) -> usize {
    page.text.matches(r#"name="did""#).count()
}

#[tokio::test]
async fn a_day_is_the_readers_and_takes_in_its_last_minute() {
    let mut setup = Setup::new(&[]);
    // Monday, 23:59:59 in Los Angeles.
    setup.options.frozen_at = "2027-01-05T07:59:59Z".parse().ok();
    let world = setup.start().await;
    let _hook = world.subscribe(200).await;
    for (name, wait) in [("monday", 1), ("first", 86_399), ("last", 1), ("wednesday", 0)] {
        world.publish_many(ACCOUNT, name, 1).await;
        world.advance(seconds(wait)).await;
    }
    let browser = world.sign_in(ACCOUNT, json!({"timeZone": "America/Los_Angeles"})).await;
    for query in ["since=2027-01-05T00:00&until=2027-01-05T23:59", "since=2027-01-05&until=2027-01-05"] {
        let page = browser.get(&format!("/portal/deliveries?{query}")).await;
        page.says("Times are in America/Los_Angeles").says("Jan 5, 2027, 23:59:59").says("first-00000");
        assert_eq!(rows(&page), 2);
    }
    browser.get("/portal/deliveries?since=2027-01-06&until=2027-01-05").await.says("To: is before the start");
    browser.get("/portal/deliveries?since=Tuesday").await.says("must be a date, with a time");
}

#[tokio::test]
async fn a_count_says_what_it_covers_and_pages_lead_both_ways() {
    let world = World::with_policy(json!({"retryDelays": []})).await;
    let (_hook, browser) = (world.subscribe(500).await, world.sign_in(ACCOUNT, json!({})).await);
    world.publish_many(ACCOUNT, "e", 282).await;
    world.settle().await;
    let mut pages = vec![browser.get("/portal/deliveries?status=failed").await];
    pages[0].says("Of the newest 200 only").says("200 failed").lacks("Newer");
    for _ in 0..5 {
        pages.push(browser.get(&pages.last().unwrap().link("Older")).await);
    }
    assert_eq!(pages.iter().map(rows).collect::<Vec<_>>(), [50, 50, 50, 50, 50, 32]);
    let mut page = pages.pop().unwrap();
    while let Some(expected) = pages.pop() {
        page = browser.get(&page.link("Newer")).await;
        assert_eq!(page.words(), expected.words());
    }
}

#[tokio::test]
async fn a_search_that_has_read_all_that_a_page_may_goes_on() {
    let world = World::new().await;
    let (hook, browser) = (world.subscribe(200).await, world.sign_in(ACCOUNT, json!({})).await);
    world.publish("rare").await;
    world.pause_sender(true);
    world.publish_many(ACCOUNT, "older", 100).await;
    world.advance(seconds(1)).await;
    world.publish_many(ACCOUNT, "e", 2000).await;
    let first = browser.get("/portal/deliveries?event=rare").await;
    assert_eq!(rows(&browser.get(&first.says("Still searching").link("Search further")).await), 1);
    browser
        .get(&format!("/portal/webhooks/{}/pause", hook.id))
        .await
        .says("At least 2,000 deliveries are waiting")
        .says("Older ones may be waiting too");
}

#[tokio::test]
async fn an_event_that_was_missed_or_trimmed_has_its_page_and_can_be_resent() {
    let world = World::with_policy(json!({"retryDelays": [], "keepFinished": 1})).await;
    let (hook, browser) = (world.subscribe(500).await, world.sign_in(ACCOUNT, json!({})).await);
    world.publish_like(json!({"account": ACCOUNT, "type": "order.paid", "tags": ["order:7"]}), "trimmed", 2).await;
    world.advance(minutes(5)).await;
    hook.set_active(false).await;
    world.publish_many(ACCOUNT, "missed", 1).await;
    hook.set_active(true).await;
    hook.answer(200);
    hook.take();
    assert_eq!(each(&hook.log().await, "eventId"), ["trimmed-00001"]);

    for (id, standing) in [("missed-00000", "Missed"), ("trimmed-00000", "Failed")] {
        let page = browser.get(browser.get(&format!("/portal/events?q=+{id}")).await.header("location")).await;
        page.says("order.paid").says(&format!("&quot;order&quot;: &quot;{id}&quot;")).says(standing);
        browser.press(&page, "Resend", &[]).await;
        world.settle().await;
        assert_eq!(hook.take_ids(), [id]);
    }
    browser.get("/portal/events?q=order:7").await.says("trimmed-00000").says("trimmed-00001").lacks("missed-00000");
    browser.get("/portal/events?q=order:8").await.says("Nothing found");

    world.delete("/v1/events/trimmed-00001").await.expect(204);
    browser.get("/portal/events").await.says("trimmed-00000").lacks("trimmed-00001");
    browser.get("/portal/events/trimmed-00001").await.says("was erased").lacks("order.paid");
}

#[tokio::test]
async fn it_is_never_healthy_without_a_success_and_each_row_says_why() {
    let world = World::with_policy(json!({"disableOnGone": true})).await;
    let (hook, browser) = (world.subscribe(Answer::HangUp).await, world.sign_in(ACCOUNT, json!({})).await);
    browser.get("/portal").await.says("Untested");
    hook.call("ping", json!({})).await.expect(202);
    world.settle().await;
    browser.get("/portal").await.says("Failing").lacks("Healthy");
    browser.get("/portal/deliveries").await.says("the connection ended without a valid HTTP answer").lacks("None");

    hook.answer(200);
    world.publish("a").await;
    browser.get("/portal").await.says("Healthy");
    hook.answer(500);
    world.publish("a").await;
    browser
        .get(&hook.path.replace("v1", "portal"))
        .await
        .says("Unless an attempt succeeds first, it can be turned off from");
    hook.answer(410);
    world.publish("a").await;
    browser.get("/portal").await.says("That is because its endpoint answered 410 Gone");
}

#[tokio::test]
async fn a_selection_retries_what_waits_and_cancels_only_that() {
    let world = World::with_policy(json!({"retryDelays": [3600, 3600]})).await;
    let (hook, browser) = (world.subscribe(200).await, world.sign_in(ACCOUNT, json!({})).await);
    world.publish("arrived").await;
    hook.answer(500);
    let waiting = world.publish_many(ACCOUNT, "e", 2).await;
    world.settle().await;
    hook.take();
    let log = hook.log().await;
    let page = browser.get(&format!("/portal/selection?all={}", each(&log, "id").join(","))).await;
    browser.press(page.says("2 waiting1 arrived"), "Retry 2 now", &[]).await;
    world.settle().await;
    assert_eq!(hook.take_ids(), waiting);

    browser.submit("/portal/resend", &[("did", text(&log[0]["id"]))]).await;
    world.settle().await;
    assert_eq!((hook.take().len(), hook.log().await.len()), (1, 3));
    browser.press(&page, "Cancel 2 waiting deliveries", &[]).await.says("Now canceled: 1 delivery of these.");
    assert_eq!(each(&hook.log().await, "status"), ["failed", "failed", "delivered"]);
}

#[tokio::test]
async fn canceling_what_is_being_resent_counts_the_later_deliveries() {
    let world = World::with_policy(json!({"retryDelays": [600]})).await;
    let (hook, browser) = (world.subscribe(500).await, world.sign_in(ACCOUNT, json!({})).await);
    world.publish_many(ACCOUNT, "e", 2).await;
    world.advance(minutes(20)).await;
    let failed = hook.log().await;
    hook.replay(json!({})).await;
    browser.get("/portal/deliveries?status=failed").await.says("Being resent");
    let page = browser.get(&format!("/portal/selection?all={}", each(&failed, "id").join(","))).await;
    browser.press(&page, "Cancel 2 waiting deliveries", &[]).await.says("Now canceled: 2 deliveries");
    assert_eq!(hook.log_of("pending").await.len(), 0);
}

#[tokio::test]
async fn a_failing_subscription_on_a_later_page_is_named_on_the_first() {
    let world = Setup::new(&[("SUREHOOK_MAX_SUBSCRIPTIONS", "30")]).start().await;
    let hook = world.subscribe_with(Endpoint::answering(500).await, json!({"id": "z"})).await;
    for number in 0..25 {
        world
            .post("/v1/webhooks", json!({"id": format!("s{number}"), "url": hook.url(), "events": ["none"]}))
            .await
            .expect(201);
    }
    world.publish("a").await;
    let browser = world.sign_in(ACCOUNT, json!({})).await;
    let first = browser.get("/portal").await;
    browser.get(&first.says("on other pages of this list: z").link("Next")).await.says("Failing").lacks("other pages");

    world.patch(&hook.path, json!({"url": format!("{}/new", hook.url())})).await.expect(200);
    browser.get("/portal/webhooks/z").await.says("That was at its earlier URL");
}
