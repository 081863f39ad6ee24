//! `surehook doctor` with only a URL and a key. `tests/deploy` gives it stacks.

use surehook_tests::*;

use crate::running::{Finished, Running, against};

/// Whatever it finds, it must leave the accounts as they were.
async fn doctor(api: &Client, flags: &str) -> Finished {
    let before = api.list("/v1/accounts").await;
    let finished = Finished::of(against(&api.url, format!("doctor {flags}").trim()), b"").await;
    assert_eq!(api.list("/v1/accounts").await, before, "{}", finished.out);
    finished
}

async fn dev(args: &[&str]) -> (Client, impl Sized + use<>) {
    let data = tempfile::TempDir::new().unwrap();
    let (running, api) = Running::dev(data.path(), args).await;
    (api, (running, data))
}

#[tokio::test]
async fn it_passes_on_dev_beside_another_run_and_leaves_the_customers_alone() {
    let (api, _dev) = dev(&[]).await;
    api.put("/v1/accounts/acme", json!({})).await.expect(201);
    let run = || Finished::of(against(&api.url, "doctor --json"), b"");
    for finished in <[_; 2]>::from(tokio::join!(run(), run())) {
        finished.says(0, "");
        let lines = finished.out.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let mut found: Vec<String> = lines.map(|one| format!("{} {}", text(&one["check"]), one["status"])).collect();
        found.sort();
        let checks = ["API", "clean-up", "first attempt", "redelivery", "sweep"];
        assert_eq!(found, checks.map(|check| format!("{check} \"ok\"")));
    }
    assert_eq!(api.list("/v1/accounts").await.len(), 1);
    assert!(api.list("/v1/deliveries").await.is_empty());
}

#[tokio::test]
async fn it_tells_what_a_given_endpoint_did() {
    let (api, _dev) = dev(&[]).await;
    let endpoint = Endpoint::answering(204).await;
    let flags = format!("--endpoint {}", endpoint.url());
    doctor(&api, &flags).await.says(0, "answered 204");
    let types: Vec<Value> = endpoint.take().iter().map(|request| request.json()["type"].clone()).collect();
    assert_eq!(types, ["surehook.doctor"; 2]);

    endpoint.answer(405);
    doctor(&api, &flags).await.says(1, "the attempt failed: the endpoint answered 405");
    endpoint.answer(Answer::HangUp);
    doctor(&api, &flags).await.says(1, "the attempt got no answer");
    doctor(&api, "--endpoint ftp://127.0.0.1/").await.says(1, "fix: pass --endpoint");
}

#[tokio::test]
async fn a_wrong_key_or_address_is_named() {
    let world = World::new().await;
    let reader = world.post("/v1/admin/keys", json!({"scope": "read"})).await.expect(201);
    for key in ["wrong", &world.local.publish_key, text(&reader["key"])] {
        doctor(&world, &format!("--key {key}")).await.says(3, "fix: set SUREHOOK_KEY to the admin key");
    }
    doctor(&world, &format!("--api-url {}/v1", world.url)).await.says(4, "fix: set SUREHOOK_URL");
    let crashing = Endpoint::answering(502).await;
    doctor(&world, &format!("--api-url {}", crashing.url())).await.says(5, "fix: search the API function's log");
}

#[tokio::test]
async fn a_sender_and_a_sweeper_that_do_not_run_are_named_and_nothing_is_left_once_they_do() {
    // It sweeps only when its clock is moved.
    let world = World::new().await;
    world.pause_sender(true);
    let finished = doctor(&world, "--wait 1s").await;
    finished.says(1, "the sender is not running for first attempts");
    finished.says(1, "the sweeper ran no job in 1 s");
    finished.says(1, "2 of the checks failed");

    assert!(world.table_holds("surehook-doctor"));
    world.pause_sender(false);
    world.advance(hours(3)).await;
    assert!(!json!(world.erasable_items()).to_string().contains("surehook-doctor"));
    assert!(!world.table_holds("surehook.doctor"));
}

#[tokio::test]
async fn a_hold_is_named() {
    let (api, _dev) = dev(&[]).await;
    Client::new(&api.url).with_key(ADMIN_KEY).post("/v1/admin/holds", json!({})).await.expect(201);
    doctor(&api, "").await.says(1, "a hold keeps it from starting");
}

#[tokio::test]
async fn a_catalog_that_refuses_its_type_gets_a_ping_until_the_type_is_registered() {
    let (api, _dev) = dev(&["--event-types", "known"]).await;
    let finished = doctor(&api, "").await;
    finished.says(0, "a ping is sent instead");
    assert!(api.list("/v1/event-types").await.is_empty());

    let fix = finished.out.split("run: surehook ").nth(1).unwrap().lines().next().unwrap();
    Finished::of(against(&api.url, fix), b"").await.says(0, "");
    assert!(!doctor(&api, "").await.out.contains("ping"));
}

#[tokio::test]
async fn a_signal_ends_it_only_once_its_account_is_removed() {
    let world = World::new().await;
    world.pause_sender(true);
    for signal in ["INT", "TERM", "HUP"] {
        let mut running = Running::start(against(&world.url, "doctor"));
        running.prints("takes the admin key").await;
        assert_eq!(world.list("/v1/accounts").await.len(), 2);
        assert_eq!(running.signal(signal).await, Some(1));
        assert_eq!(world.list("/v1/accounts").await.len(), 1);
    }
}
