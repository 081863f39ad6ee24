//! What is owed after an outage, the count before a resend, and the result after it.

use surehook_local::Fault;
use surehook_tests::*;

const SHOP: &str = "/portal/webhooks/shop";
const RESEND: &str = "Resend failed and missed";

async fn shop(policy: Value, answer: u16) -> (World, Hook, Browser) {
    let world = World::with_policy(policy).await;
    let hook = world.subscribe_with(Endpoint::answering(answer).await, json!({"id": "shop"})).await;
    let browser = world.sign_in(ACCOUNT, json!({"lifetimeSeconds": 604_800})).await;
    (world, hook, browser)
}

async fn publish(world: &World, prefix: &str, count: usize) -> Vec<String> {
    let ids = world.publish_many(ACCOUNT, prefix, count).await;
    world.advance(minutes(1)).await;
    ids
}

#[tokio::test]
async fn a_short_pause_owes_what_it_closed_and_what_it_missed_and_no_older_failure() {
    for keep_finished in [None, Some(1)] {
        let (world, hook, browser) = shop(json!({"retryDelays": [7200], "keepFinished": keep_finished}), 500).await;
        publish(&world, "old", 2).await;
        world.advance(hours(3)).await;
        hook.answer(200);
        publish(&world, "well", 1).await;
        hook.answer(500);
        let waiting = publish(&world, "waiting", 3).await;
        hook.answer(200);
        publish(&world, "good", 1).await;
        world.advance(hours(1)).await;

        let asking = browser.get(&format!("{SHOP}/pause")).await;
        asking.says("3 deliveries are waiting").says("A pause closes what is waiting");
        assert_eq!(hook.fetch().await["active"], true);
        browser.press(&asking, "Pause", &[]).await.says("It is paused").says("3 events are owed");
        let missed = publish(&world, "missed", 2).await;
        world.advance(minutes(1)).await;

        let page = browser.press(&browser.get(SHOP).await, "Re-enable", &[]).await;
        hook.take();
        browser.press(page.says("5 events are owed"), RESEND, &[]).await;
        world.settle().await;
        assert_eq!(hook.take_ids(), [missed, waiting].concat(), "keepFinished {keep_finished:?}");
        browser.get(SHOP).await.lacks("owed");
    }
}

#[tokio::test]
async fn what_is_owed_stays_until_it_is_dismissed_or_an_api_replay_covers_it() {
    let (world, hook, browser) = shop(json!({}), 200).await;
    let outage = async |prefix| {
        hook.set_active(false).await;
        publish(&world, prefix, 2).await;
        hook.set_active(true).await;
        world.advance(minutes(1)).await;
        browser.get(SHOP).await
    };
    let first = outage("a").await;
    outage("b").await.says("4 events are owed");
    let page = browser.press(&first, "Dismiss", &[]).await;
    browser.press(page.says("4 events are owed"), "Dismiss", &[]).await.lacks("owed");
    browser.press(&first, RESEND, &[]).await.shows(409, "resent or dismissed");

    outage("c").await.says("2 events are owed");
    assert_eq!(hook.replay(json!({"type": "other"})).await.len(), 0);
    browser.get("/portal").await.says("shop: 2 events are owed");
    assert_eq!(hook.replay(json!({})).await.len(), 6);
    browser.get("/portal").await.lacks("owed");

    browser.submit(&format!("{SHOP}/pause"), &[]).await;
    browser.press(&browser.get(SHOP).await, "Re-enable", &[]).await.says("It is on again").lacks("owed");
}

#[tokio::test]
async fn an_earlier_pause_does_not_make_a_later_one_reach_back_and_other_resends_settle_it() {
    let (world, hook, browser) = shop(json!({"retryDelays": []}), 500).await;
    hook.set_active(false).await;
    hook.set_active(true).await;
    world.advance(days(1)).await;
    publish(&world, "between", 1).await;
    hook.answer(200);
    publish(&world, "good", 1).await;
    world.advance(days(1)).await;
    hook.set_active(false).await;
    let missed = publish(&world, "missed", 1).await;
    hook.set_active(true).await;
    browser.get(SHOP).await.says("1 event is owed").says("several times");

    assert_eq!(hook.replay(json!({"eventIds": missed})).await, missed);
    world.advance(minutes(1)).await;
    browser.get("/portal").await.lacks("owed");
    assert_eq!(world.items_with("outage")[0]["outage"]["M"]["wasResent"]["BOOL"], true);
}

#[tokio::test]
async fn an_outage_that_ends_before_it_is_turned_off_owes_what_failed_for_good() {
    let (world, hook, browser) = shop(json!({"preset": "compact", "keepFinished": 2}), 503).await;
    let mut ids = Vec::new();
    for number in 0..4 {
        ids.extend(publish(&world, &format!("e{number}"), 1).await);
        world.advance(hours(12)).await;
    }
    hook.answer(200);
    publish(&world, "good", 1).await;
    hook.take();
    browser.press(browser.get(SHOP).await.says("Healthy").says("4 events are owed"), RESEND, &[]).await;
    world.settle().await;
    assert_eq!(hook.take_ids(), ids);
}

#[tokio::test]
async fn what_is_resent_while_the_endpoint_is_still_down_is_owed_again() {
    for delays in [json!([]), json!([60, 3600])] {
        let (world, hook, browser) = shop(json!({"retryDelays": delays}), 503).await;
        hook.set_active(false).await;
        let ids = publish(&world, "e", 3).await;
        world.advance(days(2)).await;
        hook.set_active(true).await;
        browser.press(&browser.get(SHOP).await, RESEND, &[]).await;
        world.advance(hours(2)).await;
        hook.answer(200);
        publish(&world, "good", 1).await;
        hook.take();
        browser.get("/portal").await.says("Healthy").says("shop: 3 events are owed");
        browser.get("/portal/replays").await.says("Failing");
        browser.press(&browser.get(SHOP).await, RESEND, &[]).await;
        world.settle().await;
        assert_eq!(hook.take_ids(), ids);
        browser.get("/portal").await.lacks("owed");
    }
}

#[tokio::test]
async fn a_resend_that_fails_says_so_and_a_second_outage_owes_its_events_again() {
    let (world, hook, browser) = shop(json!({"preset": "full", "retryDelays": [600], "disableAfter": 3600}), 503).await;
    hook.set_active(false).await;
    let ids = publish(&world, "e", 3).await;
    world.advance(days(1)).await;
    hook.set_active(true).await;
    browser.press(&browser.get(SHOP).await, RESEND, &[]).await.says("Sending");
    browser.get(SHOP).await.says("It is catching up");
    world.settle().await;
    let progress = browser.get("/portal/replays").await.link("3 events to shop");
    browser.get(&progress).await.says("shop Failing").says("0 delivered3 failed, will retry").says("answered 503");
    world.advance(hours(2)).await;
    browser.get(&progress).await.says("3 failed for good").lacks("All delivered");

    hook.answer(200);
    hook.take();
    let page = browser.press(&browser.get("/portal").await, "Re-enable", &[]).await;
    browser.press(page.says("3 events are owed"), RESEND, &[]).await;
    world.settle().await;
    assert_eq!(hook.take_ids(), ids);
    let log = browser.get("/portal/deliveries?status=failed").await;
    assert_eq!(log.words().matches("Resolved").count(), 3);
}

#[tokio::test]
async fn more_than_a_page_can_count_is_said_to_be_so_and_is_counted_and_sent_whole() {
    let (world, hook, browser) = shop(json!({}), 200).await;
    hook.set_active(false).await;
    publish(&world, "e", 2100).await;
    hook.set_active(true).await;
    let page = browser.get(SHOP).await;
    browser.press(page.says("At least "), "Count them all first", &[]).await.says("The count starts");
    world.settle().await;
    let job = text(&world.list("/v1/jobs").await[0]["id"]).to_owned();
    let counted = browser.get(&format!("{SHOP}/replay?owed=1&counted={job}")).await;
    assert_eq!(hook.count(), 0);

    browser.press(&counted, "Resend 2,100 events", &[]).await;
    world.settle().await;
    let progress = browser.get(&browser.get("/portal/replays").await.link("2,100 events to shop")).await;
    progress.says("These figures cover the first 2,000").lacks("All delivered");
    browser.get(&progress.link("Count on")).await.says("All delivered").says("2,100 delivered");
    assert_eq!(hook.count(), 2100);
}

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
}

#[tokio::test]
async fn a_subscription_that_the_release_turned_off_is_owed_its_events() {
    let (world, endpoint) = (Setup::on_fixture("format-1-ailing").start().await, Endpoint::answering(200).await);
    world.for_account("strict").patch("/v1/webhooks/down", json!({"url": endpoint.url()})).await.expect(200);
    let browser = world.sign_in("strict", json!({})).await;
    let page = browser.press(&browser.get("/portal").await, "Re-enable", &[]).await;
    browser.press(page.says("1 event is owed"), RESEND, &[]).await;
    world.settle().await;
    assert_eq!(endpoint.count(), 1);
}

#[tokio::test]
async fn no_event_is_missed_after_a_resend_though_the_call_that_turned_it_on_died() {
    for is_by_api in [false, true] {
        let (world, hook, browser) = shop(json!({}), 200).await;
        hook.set_active(false).await;
        let missed = world.publish_many(ACCOUNT, "missed", 1).await;
        // Publishers go on remembering it as paused.
        world.faults.kill("api", 1, Fault::Before);
        world.patch(&hook.path, json!({"active": true})).await.expect(503);
        world.faults.clear();

        if is_by_api {
            hook.start_replay(json!({})).await;
        } else {
            browser.press(&browser.get(SHOP).await, RESEND, &[]).await;
        }
        world.advance(seconds(5)).await;
        let next = world.publish_many(ACCOUNT, "next", 1).await;
        world.advance(minutes(1)).await;
        assert_eq!(hook.take_ids(), [missed, next].concat(), "by the API: {is_by_api}");
    }
}

#[tokio::test]
async fn a_replay_that_ends_before_publishers_know_it_is_on_leaves_nothing_out_of_what_is_owed() {
    for whose in ["the operator's", "of a past range", "a repeat"] {
        let (world, hook, browser) = shop(json!({}), 200).await;
        hook.set_active(false).await;
        let missed = world.publish_many(ACCOUNT, "missed", 1).await;
        // Publishers go on remembering it as paused.
        world.faults.set(|call| call.body.contains("subscriptionsStamp = ").then_some(Fault::Before));
        world.patch(&hook.path, json!({"active": true})).await.expect(503);
        let (path, turned_on_at) = (format!("{}/replay", hook.path), world.now());
        let keyed = async || world.with("idempotency-key", "k").post(&path, json!({"since": "2020-01-01"})).await;
        if whose == "a repeat" {
            keyed().await.expect(503);
        }
        world.faults.clear();
        if whose == "the operator's" {
            world.post("/v1/admin/replays", json!({"since": "2020-01-01"})).await.expect(202);
        }

        world.advance(seconds(5)).await;
        let next = world.publish_many(ACCOUNT, "next", 1).await;
        match whose {
            "of a past range" => _ = hook.start_replay(json!({"until": turned_on_at.to_string()})).await,
            "a repeat" => _ = keyed().await.expect(202),
            _ => (),
        }
        world.advance(minutes(5)).await;
        if whose != "a repeat" {
            browser.press(browser.get(SHOP).await.says("1 event is owed"), RESEND, &[]).await;
            world.settle().await;
        }
        assert_eq!(hook.take_ids(), [missed, next].concat(), "{whose}");
        browser.get(SHOP).await.lacks("owed");
    }
}

#[tokio::test]
async fn a_pause_owes_what_a_hold_had_kept_waiting_for_weeks() {
    let (world, hook, _) = shop(json!({}), 200).await;
    let hold = world.hold(json!({})).await;
    let held = publish(&world, "held", 3).await;
    world.advance(days(20)).await;
    hook.set_active(false).await;
    world.lift(&hold).await;
    hook.set_active(true).await;
    world.advance(minutes(1)).await;

    let browser = world.sign_in(ACCOUNT, json!({})).await;
    browser.press(browser.get(SHOP).await.says("3 events are owed"), RESEND, &[]).await;
    world.settle().await;
    assert_eq!(hook.take_ids(), held);
}
