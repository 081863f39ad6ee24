//! The failure clock, turning off and on, and the notices.

use surehook_local::tap::Fault;
use surehook_store::clock::Deadline;
use surehook_tests::*;

const WAS_OFF: &str = "not sent: the subscription was off; redeliver it if you need it";

/// Fails an event each day, which keeps the clock running under either rule.
async fn fail_daily(world: &World, count: u64) {
    for _ in 0..count {
        world.publish("order.paid").await;
        world.advance(days(1)).await;
    }
}

fn emails_about_turning_off(world: &World) -> Vec<String> {
    world.emails().into_iter().filter(|email| email.contains("was turned off")).collect()
}

async fn is_active(hook: &Hook) -> bool {
    hook.fetch().await["active"] == true
}

#[tokio::test]
async fn the_clock_starts_at_a_failed_attempt_and_a_delivered_one_clears_it() {
    for preset in ["compact", "full"] {
        let world = World::with_policy(preset).await;
        let hook = world.subscribe(500).await;
        hook.call("ping", json!({})).await.expect(202);
        world.advance(minutes(10)).await;
        assert_eq!((hook.count(), &hook.fetch().await["failingSince"]), (3, &Value::Null), "a ping starts no clock");

        let start = world.now();
        world.publish("order.paid").await;
        world.advance(hours(3)).await;
        assert_eq!(time(&hook.fetch().await["failingSince"]), start);

        hook.answer(200);
        hook.call("ping", json!({})).await.expect(202);
        world.settle().await;
        assert_eq!(hook.fetch().await["failingSince"], Value::Null);
        world.advance(days(10)).await;
        assert!(is_active(&hook).await);
    }
}

#[tokio::test]
async fn under_still_failing_one_failed_event_disables_nothing_nor_do_two_a_month_apart() {
    let world = World::with_policy("compact").await;
    let hook = world.subscribe(500).await;
    for _ in 0..2 {
        world.publish("order.paid").await;
        world.advance(minutes(10 * 60 + 36) + hours(48) - seconds(1)).await;
        assert!(hook.fetch().await["failingSince"].is_string());
        world.advance(seconds(1)).await;
        assert_eq!(hook.fetch().await["failingSince"], Value::Null, "the clock lapses");
        world.advance(days(28)).await;
        assert!(is_active(&hook).await);
    }
}

#[tokio::test]
async fn under_still_failing_it_takes_a_failed_attempt_after_disable_after() {
    for (preset, limit) in [("compact", 3), ("standard", 5)] {
        let world = World::with_policy(json!({"preset": preset, "retryDelays": []})).await;
        let hook = world.subscribe(500).await;
        fail_daily(&world, limit - 1).await;
        world.advance(days(1) - seconds(1)).await;
        world.publish("order.paid").await;
        world.advance(seconds(1)).await;
        assert!(is_active(&hook).await, "no attempt has failed late enough");
        world.publish("order.paid").await;
        assert!(!is_active(&hook).await, "{preset}");
    }
}

#[tokio::test]
async fn under_no_success_time_alone_turns_it_off_but_never_an_idle_one() {
    let world = World::with_policy("full").await;
    let failing = world.subscribe(500).await;
    world.publish("order.paid").await;
    let idle = world.subscribe_with(Endpoint::answering(200).await, json!({"events": ["other"]})).await;
    world.advance(hours(72) - seconds(1)).await;
    assert!(is_active(&failing).await);
    world.advance(seconds(1)).await;

    let shown = failing.fetch().await;
    assert_eq!(
        (&shown["active"], text(&shown["disabledBy"]), time(&shown["disabledAt"])),
        (&json!(false), "server", world.now())
    );
    let never_used = world.subscribe(500).await;
    world.advance(days(365)).await;
    assert!(is_active(&idle).await && is_active(&never_used).await);
}

#[tokio::test]
async fn a_changed_policy_applies_to_a_clock_that_is_running() {
    let world = World::new().await;
    let hook = world.subscribe(500).await;
    world.publish("order.paid").await;
    world.set_policy(json!({"disableAfter": 100 * 3600})).await;
    world.advance(hours(80)).await;
    assert!(is_active(&hook).await);
    world.set_policy(json!({"disableAfter": 3600})).await;
    world.settle().await;
    assert!(!is_active(&hook).await);
}

#[tokio::test]
async fn a_410_turns_it_off_under_standard_alone() {
    for (preset, stays_on) in [("standard", false), ("full", true), ("compact", true)] {
        let world = World::with_policy(preset).await;
        let hook = world.subscribe(410).await;
        world.publish("order.paid").await;
        world.advance(hours(1)).await;
        assert_eq!(
            (is_active(&hook).await, hook.count() > 1, world.emails().is_empty()),
            (stays_on, stays_on, stays_on)
        );
        assert!(stays_on || world.emails()[0].contains("410 Gone"));
    }
}

#[tokio::test]
async fn the_others_get_one_event_and_the_admins_one_email() {
    let world = World::with_policy("full").await;
    let fields = json!({"name": "<script>Acme</script>", "adminEmails": ["a@acme.test", "b@acme.test"]});
    world.put("/v1/accounts/acme", fields).await.expect(200);
    let dead = [world.subscribe(500).await, world.subscribe(503).await];
    let picky = json!({"events": ["other"], "filter": {"/never": 1}});
    let other = world.subscribe_with(Endpoint::answering(200).await, picky).await;
    let paused = world.subscribe(200).await;
    paused.set_active(false).await;
    let stranger = world.other_account("globex").await.subscribe(200).await;
    let start = world.now();
    world.publish("order.paid").await;
    world.advance(days(20)).await;

    let notices: Vec<Value> = other.received().iter().map(Received::json).collect();
    assert_eq!(each(&notices, "type"), ["webhook.disabled"; 2]);
    assert!(dead.iter().all(|hook| notices.iter().any(|notice| notice["data"]["id"] == hook.id.as_str())));
    assert_eq!((dead[0].log().await.len(), dead[1].log().await.len(), paused.count(), stranger.count()), (1, 1, 0, 0));
    let counts = json!({"total": 4, "active": 1, "disabled": 2});
    assert_eq!(world.get("/v1/me").await.expect(200), json!({"account": ACCOUNT, "webhooks": counts}));

    let emails = emails_about_turning_off(&world);
    let email = emails.iter().find(|email| email.contains(&dead[0].id)).unwrap();
    assert_eq!(emails.len(), 2);
    let (replay, since) = (format!("POST {}{}/recover", world.url, dead[0].path), start.to_string());
    for words in
        ["a@acme.test", "b@acme.test", "text/plain", "<script>Acme", &dead[0].url(), &since, "answered 500", &replay]
    {
        assert!(email.contains(words), "no {words} in {email}");
    }
    assert!(!email.contains("oncall@") && !email.contains(&dead[0].secret));
}

/// A subscription that the next sweep turns off, and one that is to hear of it.
async fn about_to_be_disabled(setup: Setup) -> (World, Hook, Hook) {
    let world = setup.start().await;
    let dead = world.subscribe(500).await;
    world.publish("order.paid").await;
    world.advance(seconds(30)).await;
    let other = world.subscribe(200).await;
    world.set_policy(json!({"preset": "full", "disableAfter": 10})).await;
    (world, dead, other)
}

#[tokio::test]
async fn failing_mail_is_retried_and_goes_to_the_operator_when_there_are_no_admins() {
    let (world, dead, other) = about_to_be_disabled(Setup::new(&[])).await;
    world.faults.set(|call| (call.operation == "SendEmail").then_some(Fault::Before));
    world.advance(hours(5)).await;
    assert!(!is_active(&dead).await && world.emails().is_empty());

    world.faults.clear();
    world.advance(days(2)).await;
    assert_eq!((world.emails().len(), other.count()), (1, 1));
    assert!(world.emails()[0].contains("oncall@operator.test"));
}

#[tokio::test]
async fn without_a_sender_address_it_is_turned_off_and_the_mail_waits() {
    let (mut world, dead, other) = about_to_be_disabled(Setup::new(&[("SUREHOOK_MAIL_FROM", "")])).await;
    world.advance(hours(5)).await;
    assert!(!is_active(&dead).await && world.emails().is_empty());

    world.setup.options.settings.mail_from = "hooks@operator.test".parse().ok();
    let world = world.restart().await;
    world.advance(days(1)).await;
    assert_eq!((world.emails().len(), other.count()), (1, 1));
}

#[tokio::test]
async fn a_sweep_that_dies_anywhere_is_finished_by_the_next_without_a_second_event() {
    for fault in [Fault::Before, Fault::After] {
        for survives in 0.. {
            let (world, dead, other) = about_to_be_disabled(Setup::new(&[])).await;
            let died = world.faults.kill("sweeper", survives, fault);
            world.local.sweeper.sweep(Deadline::after(minutes(1))).await;
            world.faults.clear();
            world.advance(minutes(30)).await;
            assert!(!is_active(&dead).await);
            assert_eq!(other.count(), 1, "{fault:?} after {survives}");
            assert!((1..=2).contains(&world.emails().len()), "{fault:?} after {survives}");
            if !*died.lock().unwrap() {
                assert!(survives > 5 && world.emails().len() == 1);
                break;
            }
        }
    }
}

#[tokio::test]
async fn overlapping_sweeps_send_one_event_and_one_email() {
    let (world, _dead, other) = about_to_be_disabled(Setup::new(&[])).await;
    futures::future::join_all((0..4).map(|_| world.local.sweeper.sweep(Deadline::after(minutes(1))))).await;
    world.advance(hours(1)).await;
    assert_eq!((other.count(), world.emails().len()), (1, 1));
}

#[tokio::test]
async fn while_it_is_off_for_either_reason_nothing_is_queued_and_what_waited_is_closed() {
    for (preset, by) in [("full", "user"), ("compact", "user"), ("full", "server")] {
        let world = World::with_policy(json!({"preset": preset, "disableAfter": 3600})).await;
        let hook = world.subscribe(500).await;
        let waiting = world.publish("order.paid").await;
        world.advance(minutes(if by == "user" { 40 } else { 60 })).await;
        assert_eq!(hook.set_active(false).await["disabledBy"], by);
        hook.answer(200);
        hook.take();

        let row = hook.newest().await;
        assert_eq!(
            [&row["status"], &row["error"], &row["nextAttemptAt"]],
            [&json!("failed"), &json!(WAS_OFF), &Value::Null]
        );
        let missed = world.publish("order.paid").await;
        assert_eq!(
            world.get(&format!("/v1/events/{missed}/deliveries")).await.expect(200)["skipped"],
            json!([hook.id])
        );
        for refusal in [
            hook.call("ping", json!({})).await,
            hook.call(&format!("deliveries/{}/redeliver", text(&row["id"])), json!({})).await,
            hook.call("replay", json!({"since": "2020-01-01"})).await,
            world.post(&format!("/v1/webhooks/events/{waiting}/replay"), json!({"webhook": hook.id})).await,
        ] {
            assert_eq!(refusal.refused(409, "is off")["code"], "conflict");
        }

        // On again before the retry is due.
        let shown = hook.set_active(true).await;
        assert!(["disabledBy", "disabledAt", "failingSince"].iter().all(|field| shown[field].is_null()));
        world.advance(days(5)).await;
        assert_eq!((hook.count(), hook.log().await), (0, vec![row]));
        let fresh = world.publish("order.paid").await;
        assert_eq!(hook.take_ids(), [fresh]);
        assert_eq!(emails_about_turning_off(&world).len(), usize::from(by == "server"));
    }
}

#[tokio::test]
async fn by_default_one_refused_event_and_a_quiet_weekend_turn_nothing_off_but_a_dead_endpoint_does() {
    let world = World::new().await;
    let hook = world.subscribe(200).await;
    hook.script(|request| if request.body.contains("unknown.kind") { 400 } else { 200 }.into());
    world.publish("unknown.kind").await;
    world.advance(days(3) + hours(1)).await;
    hook.take();
    assert_eq!([world.publish("order.paid").await], hook.take_ids()[..]);

    hook.answer(500);
    for _ in 0..4 {
        world.publish("order.paid").await;
        world.advance(days(1)).await;
    }
    assert_eq!(hook.fetch().await["disabledBy"], "server");
}
