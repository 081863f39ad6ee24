//! The commands that manage accounts, subscriptions and the log.

use surehook_tests::*;

use crate::running::{Finished, Running, against};

async fn run(world: &World, line: &str) -> Finished {
    Finished::of(against(&world.url, line), b"").await
}

async fn json_of(world: &World, line: &str) -> Value {
    let finished = run(world, &format!("{line} --json")).await;
    finished.says(0, "");
    serde_json::from_str(&finished.out).unwrap()
}

#[tokio::test]
async fn accounts_and_keys_are_managed() {
    let world = World::new().await;
    let account = json_of(&world, "accounts put beta --name Beta --admin-email a@b.test --policy compact").await;
    assert_eq!(
        (&account["adminEmails"], &account["effectivePolicy"]["keepFinished"]),
        (&json!(["a@b.test"]), &json!(100))
    );
    assert_eq!(json_of(&world, "accounts put beta --policy full").await["name"], "Beta");
    assert_eq!(each(json_of(&world, "accounts list").await.as_array().unwrap(), "id"), ["acme", "beta"]);
    run(&world, "accounts portal beta").await.says(0, "/portal/enter?token=shp_");

    let key = json_of(&world, "keys create --read-only --user ana").await;
    run(&world, "keys list").await.says(0, "ana   read");
    let list = format!("webhooks list --key {}", text(&key["key"]));
    run(&world, &list).await.says(0, "failingSince");
    run(&world, &format!("keys revoke {}", text(&key["id"]))).await.says(0, "deleted");
    run(&world, &list).await.says(3, "revoked");

    run(&world, "accounts delete beta").await.says(2, "--yes");
    run(&world, "accounts delete beta --yes").await.says(0, "deleted beta");
    run(&world, "accounts get beta").await.says(4, "there is no account beta");
}

#[tokio::test]
async fn an_outage_is_seen_and_mended() {
    let (world, endpoint) = (
        World::with_policy(json!({"retryDelays": [60]})).await,
        Endpoint::answering(Answer::body(500, "\x1b[2Jdown")).await,
    );
    let create = format!("webhooks create {} --id shop --events a.*,b -H X-Key:1 --rate-limit 50", endpoint.url());
    assert_eq!(json_of(&world, &create).await["events"], json!(["a.*", "b"]));
    let updated = json_of(&world, "webhooks update shop --description Shop --clear rateLimit").await;
    assert_eq!((&updated["rateLimit"], &updated["headerNames"]), (&Value::Null, &json!(["X-Key"])));
    let following = Running::start(against(&world.url, "deliveries --follow"));

    run(&world, r#"publish a.paid {"n":1.10} --id first"#).await.says(0, "published first");
    run(&world, "clock 2m").await.says(0, "now");
    following.prints("failed     a.paid first -> shop, attempts 2: the endpoint answered 500").await;
    let failed = json_of(&world, "deliveries --status failed --since 2020-01-01").await;
    run(&world, &format!("deliveries {}", text(&failed[0]["id"]))).await.says(0, "  [2Jdown");
    assert!(endpoint.take()[0].body.ends_with(r#"{"n":1.10}}"#));

    run(&world, "webhooks pause shop").await.says(0, "user");
    run(&world, "publish b --id second").await.says(0, "published");
    run(&world, "deliveries --event-id second").await.says(0, "not sent to shop");
    run(&world, "replay shop --since 1d").await.says(1, "is off");
    endpoint.answer(200);
    run(&world, "webhooks resume shop").await.says(0, "true");
    assert_eq!(json_of(&world, "replay shop --since 1d --no-wait").await["status"], "running");
    world.settle().await;
    assert_eq!(endpoint.take_ids(), ["first", "second"]);

    run(&world, "reseal").await.says(0, "resealed 1");
    let secret = json_of(&world, "webhooks rotate shop --grace 0s").await;
    run(&world, "replay --event-id second").await.says(0, "pending");
    run(&world, &format!("replay --delivery {}", text(&failed[0]["id"]))).await.says(0, "replay");
    run(&world, "webhooks ping shop").await.says(0, "ping");
    world.settle().await;
    assert_eq!(endpoint.take().iter().filter(|request| request.verifies_with(text(&secret["secret"]))).count(), 3);
    assert_eq!(json_of(&world, "deliveries --event-id first -n 2").await.as_array().unwrap().len(), 2);
    run(&world, "webhooks delete shop").await.says(0, "deleted shop");
}

#[tokio::test]
async fn formats_secrets_and_credentials_have_flags() {
    let (world, endpoint, folder) = (World::new().await, Endpoint::answering(200).await, tempfile::tempdir().unwrap());
    let tls = Authority::named("Private").client();
    let [ca, certificate, key] = ["ca", "certificate", "key"].map(|name| {
        std::fs::write(folder.path().join(name), format!("\u{feff}{}", text(&tls[name]).replace('\n', "\r\n")))
            .unwrap();
        folder.path().join(name).display().to_string()
    });
    run(&world, r#"accounts put acme --format {"preset":"bare","signature":"github"}"#).await.says(0, "github");
    let auth = r#"--auth {"type":"basic","user":"me","password":"pw"}"#;
    let files = format!("--ca {ca} --certificate {certificate} --certificate-key {key}");
    let made =
        json_of(&world, &format!("webhooks create {} --id shop --secret old-secret {auth} {files}", endpoint.url()))
            .await;
    assert_eq!(json!([made["authType"], made["tlsFields"]]), json!(["basic", ["ca", "certificate", "key"]]));
    run(&world, "webhooks secret shop").await.says(0, "old-secret");

    run(&world, "webhooks rotate shop").await.says(0, "the old secret alone signs X-Hub-Signature-256 until");

    run(&world, "publish a <a/> --content-type application/xml").await.says(0, "published");
    world.settle().await;
    let request = endpoint.take().remove(0);
    assert_eq!([request.header("content-type"), &request.body], ["application/xml", "<a/>"]);

    let changed = json_of(&world, "webhooks update shop --format svix --clear auth --clear tls").await;
    assert_eq!(json!([changed["format"], changed["authType"], changed["tlsFields"]]), json!(["svix", null, []]));
    run(&world, "webhooks rotate shop --key-type ed25519").await.says(0, "whpk_");
    let refused = run(&world, "webhooks update shop --auth me:hunter2").await;
    assert!(refused.code == 2 && !refused.err.contains("hunter2"), "{}", refused.err);
}

#[tokio::test]
async fn a_bulk_replay_is_waited_for() {
    let data = tempfile::TempDir::new().unwrap();
    let (_running, api) = Running::dev(data.path(), &[]).await;
    api.put("/v1/accounts/acme", json!({})).await.expect(201);
    let ids = api.publish_many(ACCOUNT, "e", 2).await.join(",");
    let hook = api.subscribe(200).await;
    let finished =
        Finished::of(against(&api.url, &format!("replay {} --event-id {ids},unknown --json", hook.id)), b"").await;
    finished.says(1, "past retention");
    assert_eq!(serde_json::from_str::<Value>(&finished.out).unwrap()["queued"], 2);
}

#[tokio::test]
async fn each_kind_of_failure_has_its_exit_code() {
    let (world, broken) = (World::new().await, Endpoint::answering(Answer::HangUp).await);
    run(&world, "webhooks create ftp://x").await.says(1, "url: must start with https://");
    run(&world, "publish a {broken").await.says(2, "invalid value");
    run(&world, "clock soon").await.says(2, "such as 90s");
    run(&world, "accounts list --api-url localhost").await.says(2, "SUREHOOK_URL");
    Finished::of(against(&broken.url(), "accounts list"), b"").await.says(5, "could not reach the API");
    run(&world, "completions bash").await.says(0, "deliveries");
}

#[tokio::test]
async fn links_are_made_and_ended_and_the_brand_is_set() {
    let world = World::new().await;
    run(&world, "branding --name Initech --color #0b6e4f").await.says(0, "Initech");
    run(&world, "branding --logo Cargo.toml").await.says(1, "is not a PNG");
    run(&world, "branding --clear color").await.says(0, "Initech");
    assert_eq!(world.get("/v1/admin/branding").await.json, json!({"name": "Initech", "logo": null, "color": null}));

    run(&world, "portal --time-zone Europe/Berlin").await.says(0, "/operator/enter?token=");
    run(&world, "accounts portal acme --embed-origin app.example.com").await.says(2, "must be one origin");
    let browser = world.sign_in(ACCOUNT, json!({})).await;
    run(&world, "accounts portal acme --end-all").await.says(0, "ended");
    browser.get("/portal").await.shows(401, "was ended");
}
