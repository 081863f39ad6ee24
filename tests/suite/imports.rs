//! The route that imports subscriptions. Nothing is published, so nothing is dialled.

use surehook_local::Fault;
use surehook_tests::*;

fn row(account: &str, path: &str) -> Value {
    json!({"account": account, "url": format!("http://127.0.0.1:9/{path}")})
}

fn with(mut row: Value, field: &str, value: impl Into<Value>) -> Value {
    row[field] = value.into();
    row
}

/// For each row: whether it was created, or the status of its refusal.
async fn import(api: &Client, rows: &[Value], dry_run: bool) -> Value {
    let answer = api.post("/v1/admin/imports", json!({"rows": rows, "dryRun": dry_run})).await.expect(200);
    let outcome = |one: &Value| one.get("created").unwrap_or(&one["error"]["status"]).clone();
    answer["data"].as_array().unwrap().iter().map(outcome).collect()
}

#[tokio::test]
async fn a_dry_run_refuses_what_the_import_refuses_and_writes_nothing() {
    let world = Setup::new(&[("SUREHOOK_MAX_SUBSCRIPTIONS", "2")]).start().await;
    let private = with(row("lost", ""), "url", "https://10.0.0.1/");
    let rows = [
        with(row("new", "a"), "id", "shop"),
        private.clone(),
        with(row("new", "b"), "id", "shop"),
        with(row("new", "c"), "secret", "needs a signature"),
        row("new", "d"),
        row("new", "d"),
        row("new", "e"),
        private,
        row("no spaces", "a"),
    ];
    let (expected, items) = (json!([true, 422, 409, 422, true, false, 409, 422, 422]), world.usage("items").await);
    assert_eq!((import(&world, &rows, true).await, world.usage("items").await), (expected.clone(), items));
    assert_eq!(import(&world.with("idempotency-key", "k"), &rows, false).await, expected);

    assert_eq!(each(&world.list("/v1/accounts").await, "id"), ["acme", "new"]);
    assert_eq!(import(&world, &rows, false).await, json!([false, 422, 409, 422, false, false, 409, 422, 422]));
    world.post("/v1/admin/imports", json!({"rows": vec![row("new", "a"); 101]})).await.refused(422, "at most 100");
}

#[tokio::test]
async fn it_gives_an_account_the_settings_that_it_lacks_and_overwrites_nothing() {
    let world = World::new().await;
    let settings = |row| with(with(row, "accountName", "Name"), "policy", "compact");
    let own = with(with(row(ACCOUNT, "a"), "id", "shop"), "secret", SECRET);
    let rows = [row("new", "a"), with(settings(row("new", "b")), "adminEmails", ["a@b.test"]), settings(own)];
    world.put("/v1/accounts/acme", json!({"name": "Own"})).await.expect(200);
    assert_eq!(import(&world, &rows[..1], false).await, json!([true]));
    assert_eq!(import(&world, &rows, false).await, json!([false, true, true]));
    let shown = |account: Value| json!([account["name"], account["policy"], account["adminEmails"]]);
    assert_eq!(shown(world.get("/v1/accounts/new").await.json), json!(["Name", "compact", ["a@b.test"]]));
    assert_eq!(shown(world.get("/v1/accounts/acme").await.json), json!(["Own", "compact", []]));

    let rotated = world.post("/v1/webhooks/shop/rotate-secret", json!({})).await.expect(200);
    world.patch("/v1/webhooks/shop", json!({"active": false, "url": "http://127.0.0.1:9/moved"})).await.expect(200);
    let again = world.post("/v1/admin/imports", json!({"rows": rows})).await.expect(200);
    assert_eq!(
        again["data"][2],
        json!({"id": "shop", "created": false, "accountCreated": false, "differs": ["active", "secret", "url", "accountName"]})
    );
    assert_eq!(world.get("/v1/webhooks/shop/secret").await.json, rotated);
}

#[tokio::test]
async fn a_repeat_completes_an_import_that_died_at_any_write() {
    let world = World::new().await;
    for (number, fault) in [Fault::Before, Fault::After].into_iter().enumerate() {
        for survives in 0..4 {
            let account = format!("a{number}-{survives}");
            let rows = [
                with(row(&account, "a"), "events", ["a"]),
                with(row(&account, "a"), "events", ["b"]),
                row(&account, "b"),
            ];
            let died = world.faults.kill("api", survives, fault);
            assert!(import(&world, &rows, false).await[2] == 503 && *died.lock().unwrap());
            world.faults.clear();
            assert!(import(&world, &rows, false).await.as_array().unwrap().iter().all(Value::is_boolean));
            assert_eq!(world.for_account(&account).list("/v1/webhooks").await.len(), 3);
        }
    }
}
