//! What the pages say is missing, and the button that brings it.

use surehook_local::tap::Fault;
use surehook_tests::*;

pub(super) const SHOP: &str = "/portal/webhooks/shop";

pub(super) async fn shop(policy: Value, answer: u16) -> (World, Hook, Browser) {
    let world = World::with_policy(policy).await;
    let hook = world.subscribe_with(Endpoint::answering(answer).await, json!({"id": "shop"})).await;
    let browser = world.sign_in(ACCOUNT, json!({"lifetimeSeconds": 604_800})).await;
    (world, hook, browser)
}

pub(super) async fn publish(world: &World, prefix: &str, count: usize) -> Vec<String> {
    let ids = world.publish_many(ACCOUNT, prefix, count).await;
    world.advance(minutes(1)).await;
    ids
}

#[tokio::test]
async fn failures_before_a_quiet_spell_are_missing_too() {
    let (world, hook, _) = shop(json!("compact"), 503).await;
    let mut ids = publish(&world, "a", 8).await;
    world.advance(hours(11 + 60)).await;
    for round in 0..19 {
        ids.extend(publish(&world, &format!("b{round:02}"), 8).await);
        world.advance(hours(4)).await;
    }
    let browser = world.sign_in(ACCOUNT, json!({})).await;
    browser.get("/portal/deliveries").await.says("shop was turned off").says("160 missing, 0 waiting for a retry");
    let operator = world.sign_in_as_operator(json!({})).await;
    operator.get("/operator").await.says("160 missing, 0 waiting for a retry");

    hook.answer(200);
    hook.take();
    let page = browser.press(browser.get("/portal").await.says("160 missing"), "Re-enable", &[]).await;
    browser.press(page.says("shop Untested").lacks("Failing").says("160 missing, 0 waiting"), "Recover", &[]).await;
    world.advance(minutes(2)).await;
    assert_eq!(hook.take_ids(), ids);
    browser.get(SHOP).await.says("Healthy").lacks("missing");
    browser.get("/portal/replays").await.says("160 events to shop").says("All delivered");
}

#[tokio::test]
async fn events_that_failed_together_are_missing_although_it_is_healthy() {
    let (world, hook, browser) = shop(json!({}), 503).await;
    let ids = publish(&world, "e", 20).await;
    world.advance(hours(46)).await;
    hook.answer(200);
    publish(&world, "good", 1).await;
    hook.take();
    let list = browser.get("/portal").await;
    browser.press(list.says("Healthy").says("20 missing, 0 waiting for a retry"), "Recover", &[]).await;
    assert!(browser.get(SHOP).await.says("They are being recovered").form("Recover").is_none());
    world.settle().await;
    assert_eq!(hook.take_ids(), ids);
}

#[tokio::test]
async fn after_a_weekend_one_button_sends_what_is_missing_and_what_waits() {
    let (world, hook, browser) = shop(json!({}), 503).await;
    let mut ids = Vec::new();
    for number in 0..128 {
        world.advance(minutes(if number == 0 { 0 } else { 30 })).await;
        ids.extend(world.publish_many(ACCOUNT, &format!("e{number:03}"), 1).await);
    }
    world.advance(minutes(70)).await;
    hook.answer(200);
    browser.press(&browser.get(SHOP).await, "Send a ping", &[]).await;
    world.settle().await;
    hook.take();
    let by_time = browser.get(&format!("{SHOP}/replay")).await;
    by_time.says("0 events to resend").says("41 missing, 87 waiting for a retry");

    let some = browser.get(&format!("{SHOP}/replay?since=2020-01-01&include=failed")).await;
    browser.press(&some, "Resend 41 events", &[]).await;
    world.settle().await;
    let resend = browser.get(&browser.get("/portal/replays").await.link("41 events to shop")).await;
    browser.press(resend.says("All delivered").says("0 missing, 87 waiting for a retry"), "Recover", &[]).await;
    world.settle().await;
    assert_eq!(hook.take_ids(), ids);
    let recovery = browser.get(&browser.get("/portal/replays").await.link("87 events to shop")).await;
    recovery.says("All delivered").says("87 had been waiting for a retry").says("87 delivered").lacks("missing");
}

#[tokio::test]
async fn a_pause_says_what_it_closes_and_a_dismissal_takes_only_what_its_page_showed() {
    let (world, hook, browser) = shop(json!({"retryDelays": [7200]}), 500).await;
    publish(&world, "waiting", 3).await;
    let asking = browser.get(&format!("{SHOP}/pause")).await;
    asking.says("3 deliveries are waiting").says("A pause closes what is waiting");
    let paused = browser.press(&asking, "Pause", &[]).await;
    assert!(paused.says("It is paused").says("3 missing, 0 waiting").form("Recover").is_none());

    world.advance(seconds(1)).await;
    let later = publish(&world, "missed", 2).await;
    browser.press(&paused, "Dismiss", &[]).await.says("2 missing, 0 waiting");
    hook.answer(200);
    hook.take();
    browser.press(&browser.press(&browser.get(SHOP).await, "Re-enable", &[]).await, "Recover", &[]).await;
    world.settle().await;
    assert_eq!(hook.take_ids(), later);
}

#[tokio::test]
async fn the_chart_and_the_filters_tell_failed_from_recovered_missing_and_retrying() {
    let (world, hook, browser) = shop(json!({"retryDelays": [3600]}), 500).await;
    let recovered = publish(&world, "recovered", 3).await;
    publish(&world, "failed", 2).await;
    world.advance(hours(2)).await;
    hook.set_active(false).await;
    publish(&world, "missed", 60).await;
    hook.set_active(true).await;
    hook.answer(200);
    hook.replay(json!({"eventIds": recovered})).await;
    hook.answer(500);
    publish(&world, "retrying", 1).await;

    browser.get(SHOP).await.says("3 delivered 3 recovered 1 pending 2 failed").says("62 missing, 1 waiting");
    let listed = async |status: &str| {
        let words = browser.get(&format!("/portal/deliveries?status={status}")).await.words();
        ["recovered-", "failed-", "missed-", "retrying-"].map(|prefix| words.matches(prefix).count())
    };
    assert_eq!(listed("failed").await, [0, 2, 0, 0]);
    assert_eq!(listed("recovered").await, [3, 0, 0, 0]);
    assert_eq!(listed("retrying").await, [0, 0, 0, 1]);
    assert_eq!(listed("missing").await, [0, 2, 48, 0]);
    let first = browser.get(&browser.get(SHOP).await.link("Missing events")).await;
    let rest = browser.get(&first.says("It failed").says("missed-00047").link("Next")).await;
    assert_eq!(rest.says("missed-00048").words().matches("It came while that was off").count(), 12);
    browser.get("/portal/deliveries?status=missing&event=other").await.lacks("missed-");
    browser.get("/portal/deliveries?status=missing&until=2020-01-01").await.says("No event is missing");
}

#[tokio::test]
async fn the_list_of_missing_events_goes_from_one_subscription_to_the_next() {
    let world = World::new().await;
    for id in ["a", "b", "c"] {
        world.hook_with(json!({"id": id, "active": id == "b"})).await;
    }
    publish(&world, "e", 50).await;
    let browser = world.sign_in(ACCOUNT, json!({})).await;
    let first = browser.get("/portal/deliveries?status=missing").await;
    let second = browser.get(&first.link("Next")).await;
    for (page, id) in [(&first, "a"), (&second, "c")] {
        assert_eq!(page.text.matches(&format!("/webhooks/{id}\">{id}<")).count(), 50);
    }
    second.lacks("Next");
}

#[tokio::test]
async fn a_subscription_that_the_release_turned_off_lacks_its_events() {
    let (world, endpoint) = (Setup::on_fixture("format-1-ailing").start().await, Endpoint::answering(200).await);
    world.for_account("strict").patch("/v1/webhooks/down", json!({"url": endpoint.url()})).await.expect(200);
    let browser = world.sign_in("strict", json!({})).await;
    let page = browser.press(&browser.get("/portal").await, "Re-enable", &[]).await;
    browser.press(page.says("1 missing"), "Recover", &[]).await;
    world.settle().await;
    assert_eq!(endpoint.count(), 1);
}

#[tokio::test]
async fn nothing_is_left_out_although_the_call_that_turned_it_on_died() {
    for way in ["recover", "replay", "the operator's replay"] {
        let (world, hook, browser) = shop(json!({}), 200).await;
        hook.set_active(false).await;
        let missed = world.publish_many(ACCOUNT, "missed", 1).await;
        // Publishers go on remembering it as paused.
        world.faults.set(|call| call.body.contains("subscriptionsStamp = ").then_some(Fault::Before));
        world.patch(&hook.path, json!({"active": true})).await.expect(503);
        world.faults.clear();

        match way {
            "recover" => _ = browser.press(&browser.get(SHOP).await, "Recover", &[]).await,
            "replay" => _ = hook.start_replay(json!({})).await,
            _ => _ = world.start_job("replays", json!({"since": "2020-01-01"})).await,
        }
        world.advance(seconds(5)).await;
        let next = world.publish_many(ACCOUNT, "next", 1).await;
        world.advance(minutes(15)).await;
        // The operator's tells no publisher.
        if way == "the operator's replay" {
            browser.press(browser.get(SHOP).await.says("1 missing"), "Recover", &[]).await;
            world.settle().await;
        }
        assert_eq!(hook.take_ids(), [missed, next].concat(), "{way}");
        browser.get(SHOP).await.lacks("missing");
    }
}
