//! Warnings before harm: a subscription keeps failing, its certificate is about to expire, or it falls behind.

use surehook_local::tap::Fault;
use surehook_store::clock::Deadline;
use surehook_tests::*;

fn warnings(told: &Hook) -> Vec<Value> {
    let notices = told.take().into_iter().map(|request| request.json());
    notices.filter(|notice| notice["type"] == "webhook.warning").map(|mut notice| notice["data"].take()).collect()
}

#[tokio::test]
async fn a_subscription_that_still_fails_a_third_of_the_way_gets_one_warning_each_time() {
    let (world, told) = World::with_notices().await;
    let hook = world.subscribe(500).await;
    for outage in 1..=2 {
        let began = world.now();
        hook.answer(500);
        world.publish("order.paid").await;
        world.advance(hours(24) - minutes(1)).await;
        assert_eq!((warnings(&told).len(), world.emails().len()), (0, outage - 1));

        world.advance(minutes(3)).await;
        let warning = warnings(&told).remove(0);
        assert_eq!((&warning["reason"], &warning["webhookId"]), (&json!("failing"), &json!(hook.id)));
        assert_eq!((time(&warning["failingSince"]), time(&warning["disablesAt"])), (began, began + hours(72)));
        world.publish("order.paid").await;
        world.set_policy("default").await;
        world.advance(hours(10)).await;
        assert_eq!((warnings(&told).len(), world.emails().len()), (0, outage));

        hook.answer(200);
        world.advance(days(2)).await;
    }
    assert!(world.emails().iter().all(|email| email.contains("keeps failing") && email.contains("answered 500")));
}

#[tokio::test]
async fn a_failure_long_ago_gets_a_warning_only_if_it_can_turn_the_subscription_off_or_another_follows() {
    for (disable_when, early_warnings) in [("stillFailing", 0), ("noSuccess", 1)] {
        let world = World::with_policy(json!({"retryDelays": [], "disableWhen": disable_when})).await;
        let _hook = world.subscribe(500).await;
        world.publish("order.paid").await;
        world.advance(hours(30)).await;
        assert_eq!(world.emails().len(), early_warnings);
        for _ in 0..2 {
            world.publish("order.paid").await;
            world.advance(minutes(2)).await;
            assert_eq!(world.emails().len(), 1, "{disable_when}");
        }
    }
}

#[tokio::test]
async fn no_warning_comes_after_a_recovery_a_pause_or_for_time_under_a_hold() {
    let world = World::new().await;
    let (mended, paused) = (world.subscribe(500).await, world.subscribe(500).await);
    let other = world.other_account("globex").await;
    let _held = other.subscribe(500).await;
    world.publish_many("globex", "e", 1).await;
    world.publish("order.paid").await;
    let hold = world.hold(json!({"account": "globex"})).await;
    world.advance(hours(12)).await;
    mended.answer(200);
    paused.set_active(false).await;
    world.advance(hours(18)).await;
    world.lift(&hold).await;
    let warned = || world.emails().iter().filter(|email| email.contains("keeps failing")).count();
    world.advance(hours(23)).await;
    assert_eq!(warned(), 0);
    world.advance(hours(2)).await;
    assert_eq!(warned(), 1);
}

#[tokio::test]
async fn a_warnings_email_is_tried_again_and_overlapping_sweeps_send_it_once() {
    let world = World::with_policy(json!({"disableAfter": 30_000})).await;
    let _hook = world.subscribe(500).await;
    world.publish("order.paid").await;
    world.faults.set(|call| (call.operation == "SendEmail").then_some(Fault::Before));
    world.advance(seconds(10_060)).await;
    world.faults.clear();
    assert_eq!(world.emails().len(), 0);

    let [one, other] = [(); 2].map(|()| world.another_sweeper(200));
    tokio::join!(one.sweep(Deadline::after(seconds(50))), other.sweep(Deadline::after(seconds(50))));
    world.advance(hours(1)).await;
    assert_eq!(world.emails().len(), 1);
}

#[tokio::test]
async fn a_client_certificate_gets_one_warning_14_days_ahead_and_so_does_the_one_that_replaces_it() {
    let (world, told) = World::with_notices().await;
    let [first, second] = [30, 90].map(|count| world.now() + days(count));
    let hook = world.hook_with(json!({"tls": Authority::trusted().client_until(first)})).await;
    assert_eq!(time(&hook.fetch().await["certificateExpiresAt"]), first);
    world.advance(days(16) - minutes(1)).await;
    assert_eq!((warnings(&told).len(), world.emails().len()), (0, 0));
    world.advance(minutes(3)).await;
    let warning = warnings(&told).remove(0);
    assert_eq!((&warning["reason"], time(&warning["certificateExpiresAt"])), (&json!("certificate"), first));

    world.patch(&hook.path, json!({"description": "the same certificate"})).await.expect(200);
    world.advance(days(1)).await;
    world.patch(&hook.path, json!({"tls": Authority::trusted().client_until(second)})).await.expect(200);
    world.advance(days(58)).await;
    assert_eq!((warnings(&told).len(), world.emails().len()), (0, 1));
    world.advance(days(30)).await;
    assert_eq!((warnings(&told).len(), world.emails().len()), (1, 2));
    assert!(world.emails().iter().all(|email| email.contains("needs renewing") && !email.contains("BEGIN")));
}

#[tokio::test]
async fn the_first_attempt_finds_the_expiry_of_a_certificate_that_the_release_stored() {
    let world = World::new().await;
    let hook = world.hook_with(json!({"tls": Authority::trusted().client_until(world.now() + days(20))})).await;
    world.rewrite_items("access", |item| {
        item["access"]["M"]["summary"]["M"].as_object_mut().unwrap().remove("certificateExpiresAt").unwrap();
    });
    assert!(hook.fetch().await["certificateExpiresAt"].is_null());
    world.publish("order.paid").await;
    world.advance(days(7)).await;
    assert_eq!((hook.count(), world.emails().len()), (1, 1));
}

async fn behind(world: &World) -> Vec<(String, u64)> {
    let listed = world.list("/v1/admin/webhooks?health=behind&limit=1").await;
    listed.iter().map(|one| (text(&one["id"]).to_owned(), one["behindSeconds"].as_u64().unwrap())).collect()
}

#[tokio::test]
async fn a_backlog_behind_a_rate_limit_is_listed_from_five_minutes_on_until_it_has_drained() {
    let world = World::new().await;
    let (slow, _prompt) = (world.hook_with(json!({"rateLimit": 1})).await, world.subscribe(200).await);
    world.publish_many(ACCOUNT, "e", 440).await;
    world.advance(seconds(290)).await;
    assert_eq!(behind(&world).await, []);

    world.advance(seconds(140)).await;
    let listed = behind(&world).await;
    assert!(listed.len() == 1 && listed[0].0 == slow.id && (370..=430).contains(&listed[0].1), "{listed:?}");
    world.sign_in_as_operator(json!({})).await.get("/operator").await.says("Behind").says("7 minutes late");
    let owner = world.sign_in(ACCOUNT, json!({})).await;
    owner.get(&format!("/portal/webhooks/{}", slow.id)).await.says("Its attempts start 7 minutes late");

    world.advance(minutes(6)).await;
    assert_eq!((slow.count(), behind(&world).await), (440, vec![]));
}

#[tokio::test]
async fn a_stalled_sender_shows_as_behind_and_a_hold_or_a_long_retry_does_not() {
    let world = World::with_policy(json!({"retryDelays": [1800, 60], "jitter": 0})).await;
    let hooks = [world.subscribe(500).await, world.subscribe(500).await];
    let hold = world.hold(json!({})).await;
    world.publish("order.paid").await;
    world.advance(minutes(20)).await;
    world.lift(&hold).await;
    assert_eq!((hooks[0].count(), behind(&world).await), (1, vec![]));
    world.advance(time(&hooks[0].newest().await["nextAttemptAt"]).since(world.now())).await;
    assert_eq!((hooks[0].count(), behind(&world).await), (2, vec![]));

    world.pause_sender(true);
    world.advance(minutes(9)).await;
    assert_eq!(behind(&world).await.len(), 2);
    hooks[0].set_active(false).await;
    assert_eq!(behind(&world).await[0].0, hooks[1].id);
}
