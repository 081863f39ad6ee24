//! The count before a bulk resend, and the result after it.

use surehook_tests::*;

use super::missing::{SHOP, publish, shop};

#[tokio::test]
async fn a_range_is_counted_before_it_is_resent() {
    let (world, hook, browser) = shop(json!({"retryDelays": [86_400]}), 500).await;
    publish(&world, "e", 3).await;
    hook.answer(200);
    hook.take();
    browser.get(&format!("{SHOP}/replay")).await.says("0 events to resend").says("3 others will be retried anyway");
    browser.get(&format!("{SHOP}/replay?since=2020-01-01T00:00&hasInclude=1")).await.says("tick at least one");
    let page = browser.get(&format!("{SHOP}/replay?since=2020-01-01T00:00&include=delivered")).await;
    world.advance(seconds(1)).await;
    publish(&world, "later", 1).await;
    browser.press(&page, "Resend 3 events", &[]).await;
    world.settle().await;
    assert_eq!((hook.count(), hook.log().await.len()), (4, 4));
    browser.get(&format!("{SHOP}/replay")).await.says("A resend to it was started at");
    browser.get("/portal/replays").await.says("All delivered");
}

#[tokio::test]
async fn more_than_a_page_can_count_is_counted_and_sent_whole_and_ends_as_delivered() {
    let (world, hook, browser) = shop(json!({}), 200).await;
    hook.set_active(false).await;
    publish(&world, "e", 3000).await;
    hook.set_active(true).await;
    let asked = format!("{SHOP}/replay?since=2020-01-01&include=missed");
    browser
        .press(browser.get(&asked).await.says("At least "), "Count them all first", &[])
        .await
        .says("The count starts");
    world.settle().await;
    let job = text(&world.list("/v1/jobs").await[0]["id"]).to_owned();
    let counted = browser.get(&format!("{asked}&counted={job}")).await;
    assert_eq!(hook.count(), 0);

    browser.press(&counted, "Resend 3,000 events", &[]).await;
    world.settle().await;
    let list = browser.get("/portal/replays").await;
    assert_eq!(list.says("Still counting").header("refresh"), "2");
    browser.get(&list.link("3,000 events to shop")).await.says("All delivered").says("3,000 delivered");
    assert_eq!(
        (browser.get("/portal/replays").await.says("All delivered").header("refresh"), hook.count()),
        ("", 3000)
    );
}

#[tokio::test]
async fn one_that_outgrows_the_log_still_says_how_each_delivery_ended() {
    let (world, hook, browser) =
        shop(json!({"preset": "compact", "retryDelays": [3600], "keepFinished": 3}), 500).await;
    hook.set_active(false).await;
    publish(&world, "missed", 150).await;
    hook.set_active(true).await;
    publish(&world, "waiting", 20).await;
    hook.script(|request| if request.header("webhook-id").ends_with('7') { 500.into() } else { 200.into() });
    browser.press(&browser.get(SHOP).await, "Recover", &[]).await;
    world.advance(hours(2)).await;
    assert_eq!(hook.log().await.len(), 3);
    let result = browser.get(&browser.get("/portal/replays").await.link("170 events to shop")).await;
    result.says("Partly failed").says("153 delivered0 failed, will retry17 failed for good").says("17 missing");
}

#[tokio::test]
async fn one_that_fails_says_so_and_keeps_its_warning_after_others() {
    let (world, hook, browser) = shop(json!({"retryDelays": [600]}), 503).await;
    hook.set_active(false).await;
    let ids = publish(&world, "e", 3).await;
    hook.set_active(true).await;
    browser.press(&browser.get(SHOP).await, "Recover", &[]).await.says("Sending");
    world.settle().await;
    let progress = browser.get("/portal/replays").await.link("3 events to shop");
    browser.get(&progress).await.says("shop Failing").says("0 delivered3 failed, will retry").says("answered 503");
    world.advance(hours(2)).await;
    browser.get(SHOP).await.says("3 missing");

    hook.answer(200);
    for id in ids {
        world.advance(seconds(1)).await;
        hook.replay(json!({"eventIds": [id]})).await;
    }
    let list = browser.get("/portal/replays").await.words();
    assert_eq!([list.matches("All delivered").count(), list.matches("Failed").count()], [3, 1]);
    browser.get(&progress).await.says("shop Failed").says("3 failed for good").lacks("missing");
}

#[tokio::test]
async fn one_that_an_earlier_format_ran_is_read_from_the_log() {
    let (world, hook, browser) = shop(json!({}), 200).await;
    let ids = publish(&world, "e", 3).await;
    hook.replay(json!({"eventIds": ids})).await;
    world.rewrite_items("receipts", |replay| _ = replay.as_object_mut().unwrap().remove("receipts"));
    world.rewrite_items("deliveries", |receipt| receipt["deliveries"] = json!({"L": []}));
    browser
        .get(&browser.get("/portal/replays").await.link("3 events to shop"))
        .await
        .says("All delivered")
        .says("3 delivered");
}

#[tokio::test]
async fn a_large_one_that_still_waits_hides_no_older_ones_warning() {
    let (world, hook, browser) = shop(json!({"retryDelays": []}), 500).await;
    hook.replay(json!({"eventIds": publish(&world, "old", 2).await})).await;
    hook.set_active(false).await;
    publish(&world, "e", 2700).await;
    hook.set_active(true).await;
    world.hold(json!({})).await;
    browser.press(&browser.get(SHOP).await, "Recover", &[]).await;
    world.settle().await;
    browser.get("/portal/replays").await.says("Sending").says("Failed").lacks("Still counting");
}
