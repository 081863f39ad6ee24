//! `surehook dev`.

use std::collections::HashSet;

use surehook_tests::*;
use tempfile::TempDir;

use crate::running::{Finished, Running, against, dev};

#[tokio::test]
async fn the_demo_shows_a_retry_succeed_and_can_be_run_again() {
    let data = TempDir::new().unwrap();
    for _ in 0..2 {
        let running = Running::start(dev(data.path(), &["--demo"]));
        running.prints("demo/flaky, attempt 2").await;
        let output = running.output();
        let line = |words: &str| output.lines().find(|line| line.contains(words)).unwrap();
        assert!(line("demo/healthy, attempt 1").contains("delivered"));
        assert!(line("demo/flaky, attempt 1").contains("retry in 3 s"));
        assert!(line("demo/flaky, attempt 2").contains("delivered"));

        let api =
            Client::new(&running.word_after("listening on").await).with_key(&running.word_after("admin key").await);
        api.get("/v1/accounts/demo").await.expect(200);
        let link = running.word_after("for a day:").await;
        assert_eq!(Client::new(&link).get("").await.header("location"), "/portal");
        running.kill().await;
    }
}

#[tokio::test]
async fn after_kill_9_every_accepted_event_arrives_and_the_clock_holds() {
    let data = TempDir::new().unwrap();
    let (running, api) = Running::dev(data.path(), &[]).await;
    api.put("/v1/accounts/acme", json!({})).await.expect(201);
    let moved = api.advance(days(3)).await;
    let (hanging, failing) = (api.subscribe(Answer::Hang).await, api.subscribe(500).await);
    let ids: HashSet<String> = api.publish_many(ACCOUNT, "e", 200).await.into_iter().collect();
    running.kill().await;

    for hook in [&hanging, &failing] {
        hook.answer(200);
        hook.take();
    }
    let (_running, api) = Running::dev(data.path(), &[]).await;
    assert!(api.advance(minutes(5)).await >= moved + minutes(5));
    for hook in [&hanging, &failing] {
        assert!(hook.received().iter().all(|request| request.verifies_with(&hook.secret)));
        assert_eq!(hook.take_ids().into_iter().collect::<HashSet<_>>(), ids);
    }
}

#[tokio::test]
async fn a_start_that_cannot_work_says_why() {
    let (data, fresh) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let (_running, api) = Running::dev(data.path(), &[]).await;
    let busy = api.url.trim_start_matches("http://");
    let mut bad_setting = dev(fresh.path(), &[]);
    bad_setting.env("SUREHOOK_PINGS_PER_HOUR", "many");
    for (mut command, words) in [
        (dev(data.path(), &[]), "is in use by another `surehook dev`"),
        (dev(fresh.path(), &["--listen", busy]), "pick another address with --listen"),
        (dev(&data.path().join("keys.json"), &[]), "pick another with --data"),
        (dev(fresh.path(), &["--policy", "gentle"]), "expected one of `default`, `compact`"),
        (dev(fresh.path(), &["--brand", "A B"]), "header names"),
        (dev(fresh.path(), &["--admin-key", ""]), "--admin-key must be"),
        (bad_setting, "SUREHOOK_PINGS_PER_HOUR is \"many\""),
    ] {
        let output = command.output().await.unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        assert!(!output.status.success() && said.contains(words), "{said}");
    }
}

#[tokio::test]
async fn flags_set_the_policy_and_the_url_rules() {
    let data = TempDir::new().unwrap();
    let (_running, api) = Running::dev(data.path(), &["--strict-urls", "--policy", "compact"]).await;
    assert_eq!(api.put("/v1/accounts/acme", json!({})).await.expect(201)["effectivePolicy"]["keepFinished"], 100);
    api.post("/v1/webhooks", json!({"url": "https://127.0.0.1/"})).await.refused(422, "not public");
}

#[tokio::test]
async fn a_folder_that_has_lost_its_table_is_not_opened_as_new() {
    let data = TempDir::new().unwrap();
    let (running, api) = Running::dev(data.path(), &[]).await;
    api.put("/v1/accounts/acme", json!({})).await.expect(201);
    running.kill().await;
    let table = data.path().join("table.sqlite");
    let whole = std::fs::read(&table).unwrap();

    for lose in [|table| std::fs::write(table, ""), std::fs::remove_file] {
        lose(&table).unwrap();
        Finished::of(dev(data.path(), &[]), b"").await.says(1, "table.sqlite is empty or missing");
    }
    std::fs::write(&table, whole).unwrap();
    let (_running, api) = Running::dev(data.path(), &[]).await;
    api.get("/v1/accounts/acme").await.expect(200);
}

#[tokio::test]
async fn it_goes_on_serving_when_a_call_of_its_own_fails_at_the_start() {
    let data = TempDir::new().unwrap();
    // The demo's event type is not registered, so its last call is refused.
    let (mut running, api) = Running::dev(data.path(), &["--demo", "--event-types", "known"]).await;
    running.prints("the demo has stopped").await;
    api.delete("/v1/accounts/demo").await.expect(204);
    assert_eq!(running.signal("INT").await, Some(0));
}

#[tokio::test]
async fn it_goes_on_serving_when_it_cannot_make_its_first_links() {
    let world = World::new().await;
    world.rewrite_items("adminEmails", |account| account["v"] = json!({"N": "99"}));
    let World { local, setup, .. } = world;
    local.stop().await;
    let (mut running, api) = Running::dev(&setup.options.data, &[]).await;
    running.prints("no links were made").await;
    api.get("/healthz").await.expect(200);
    assert_eq!(running.signal("INT").await, Some(0));
}

#[tokio::test]
async fn an_age_counts_back_from_the_moved_clock() {
    let world = World::new().await;
    let _hook = world.subscribe(200).await;
    let early = world.publish("a").await;
    world.advance(days(3)).await;
    let late = world.publish("a").await;
    let listed = Finished::of(against(&world.url, "deliveries --since 1d"), b"").await;
    listed.says(0, &late);
    assert!(!listed.out.contains(&early), "{}", listed.out);
}
