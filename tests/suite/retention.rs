//! Retention that is lowered and then raised.

use surehook_tests::*;

const DAY: u64 = 86_400;

async fn is_truncated_since(world: &World, since: Time) -> bool {
    world.get(&format!("/v1/events?updated_since={since}")).await.expect(200)["truncated"] == true
}

#[tokio::test]
async fn the_feed_admits_what_a_shorter_retention_took_even_once_no_trace_is_left() {
    let world = World::new().await;
    let before = world.now();
    world.advance(hours(1)).await;
    world.set_policy(json!({"retention": DAY})).await;
    world.publish("order.paid").await;
    world.advance(hours(1)).await;
    world.set_policy("full").await;
    let after = world.advance(hours(1)).await;
    assert!(!is_truncated_since(&world, before).await);

    for wait in [days(1), days(20)] {
        world.advance(wait).await;
        assert!(is_truncated_since(&world, before).await && !is_truncated_since(&world, after).await);
    }
    assert!(world.items_with("position").is_empty(), "the feed's entry has expired");
}

#[tokio::test]
async fn the_feed_admits_it_too_when_the_stacks_default_changed() {
    let mut world = World::new().await;
    let since = world.now();
    for policy in [r#"{"retention": 86400}"#, "full"] {
        world.setup.options.settings.policy = policy.parse().unwrap();
        // Not `restart`, which would also save the account.
        world.local.stop().await;
        world.local = surehook_local::Local::start(world.setup.options.clone()).await.unwrap();
        world.api.url = world.local.url.clone();
        world.publish("order.paid").await;
        world.advance(days(10)).await;
    }
    assert!(is_truncated_since(&world, since).await);
}

#[tokio::test]
async fn the_feed_admits_it_for_an_account_whose_earlier_retentions_were_not_stored() {
    let world = World::with_policy(json!({"retention": DAY})).await;
    let since = world.now();
    world.publish("order.paid").await;
    world.advance(days(2)).await;
    world.set_policy("full").await;
    world.rewrite_items("retentions", |account| _ = account.as_object_mut().unwrap().remove("retentions"));
    assert!(is_truncated_since(&world, since).await);
}

#[tokio::test]
async fn what_failed_under_a_shorter_retention_is_replayed_for_as_long_as_its_event_is_kept() {
    for end in ["its last attempt", "a pause", "a trim"] {
        let policy = json!({"retryDelays": [3600], "disableAfter": 100 * DAY});
        let world = World::with_policy(policy.clone()).await;
        let hook = world.subscribe(500).await;
        let ids = world.publish_many(ACCOUNT, "e", 2).await;
        world.advance(minutes(5)).await;

        let mut lowered = policy;
        (lowered["retention"], lowered["maxWaiting"]) = (DAY.into(), (end == "a trim").then_some(1).into());
        world.set_policy(lowered).await;
        hook.set_active(end != "a pause").await;
        world.advance(days(3)).await;
        assert!(hook.log().await.is_empty());

        world.set_policy("full").await;
        hook.set_active(true).await;
        hook.answer(200);
        assert_eq!(hook.replay(json!({})).await, ids, "ended by {end}");
    }
}

#[tokio::test]
async fn what_a_shorter_retention_hides_is_removed_14_days_after_its_new_end() {
    let world = World::with_policy(json!({"retryDelays": [5, 5], "retention": 90 * DAY})).await;
    let hook = world.subscribe(Answer::body(502, &error_page("Erika"))).await;
    let personal = json!({"account": ACCOUNT, "type": "a", "data": "Erika", "tags": ["t"]});
    let ids = world.publish_like(personal, "e", 130).await;
    let since = world.advance(minutes(1)).await - hours(1);
    hook.steer(&hook.newest().await, "redeliver").await.expect(202);
    world.advance(hours(1)).await;

    world.set_policy(json!({"retention": DAY})).await;
    world.advance(days(13)).await;
    hook.answer(200);
    // This takes the id of one that is to be removed.
    world.publish_like(json!({"account": ACCOUNT, "type": "a", "data": "Max"}), "e", 1).await;
    assert!(world.table_holds("Erika"));
    world.advance(days(3)).await;
    assert!(!world.table_holds("Erika") && world.table_holds("Max"));
    let left = ["listed", "answers", "delivery", "lines", "wake"].map(|attribute| world.items_with(attribute).len());
    assert_eq!(left, [0, 0, 0, 0, 1], "the new event's row stays for three days, to be counted");

    world.advance(days(2)).await;
    assert_eq!([world.items_with("due").len(), world.items_with("wake").len()], [0, 0], "the purge is over");
    world.set_policy("full").await;
    world.get(&format!("/v1/events/{}", ids[1])).await.expect(404);
    assert!(is_truncated_since(&world, since).await);
}

#[tokio::test]
async fn a_shorter_default_removes_the_events_of_an_account_that_is_never_used_again() {
    let mut world = World::new().await;
    world.other_account("idle").await;
    world.publish_like(json!({"account": "idle", "type": "a", "data": "Erika"}), "e", 1).await;
    world.setup.options.settings.policy = r#"{"retention": 86400}"#.parse().unwrap();
    let world = world.restart().await;
    world.advance(days(17)).await;
    assert!(!world.table_holds("Erika"));
}

#[tokio::test]
async fn a_message_loses_its_payload_within_a_day_of_its_own_end_unless_a_delivery_waits() {
    let world = World::new().await;
    let app = world.new_app("shop").await;
    world.put(&format!("/v1/accounts/{}", app.id), json!({"policy": {"retryDelays": [3 * DAY]}})).await.expect(200);
    let endpoint = app.endpoint(200, json!({})).await;
    endpoint.script(|request| Answer::body(if request.body.contains("Erika") { 200 } else { 500 }, &request.body));
    for (name, hours) in [("Erika", Some(1)), ("Max", Some(1)), ("Ana", None)] {
        app.message(json!({"payload": {"name": name}, "payloadRetentionHours": hours})).await;
    }
    let stored = || ["Erika", "Max", "Ana"].map(|name| world.table_holds(name));
    world.advance(hours(25)).await;
    assert_eq!(stored(), [false, true, true]);

    endpoint.take();
    world.advance(days(3)).await;
    assert!(endpoint.take().iter().any(|request| request.body.contains("Max")));
    assert_eq!(stored(), [false, false, true]);
}

#[tokio::test]
async fn a_canceled_row_loses_the_channels_of_a_short_lived_message_when_that_is_removed() {
    let world = World::new().await;
    let app = world.new_app("shop").await;
    app.endpoint(500, json!({})).await;
    app.message(json!({"channels": ["of-erika"], "payloadRetentionHours": 1})).await;
    world.settle().await;
    let account = world.for_account(&app.id);
    let row = account.list("/v1/deliveries").await.remove(0);
    account.post(&format!("/v1/deliveries/{}/cancel", text(&row["id"])), json!({})).await.expect(200);
    world.advance(days(16)).await;
    assert!(!world.table_holds("of-erika"));
}
