//! What a link opens, for how long, and what its pages say of it.

use surehook_tests::*;

/// Every route of the operator's pages, with `POST` where it has that.
const OPERATORS: [&str; 17] = [
    "GET ",
    "GET /search",
    "GET /holds",
    "POST /holds",
    "GET /jobs",
    "GET /recalls",
    "POST /recalls",
    "GET /replays",
    "POST /replays",
    "GET /types",
    "POST /new-type",
    "POST /types/a/edit",
    "POST /types/a/archive",
    "POST /holds/hld_0000000000000000/lift",
    "POST /jobs/job_1/confirm",
    "GET /accounts/acme",
    "POST /accounts/acme/new",
];

fn token_of(link: &str) -> &str {
    link.split_once('=').unwrap().1
}

#[tokio::test]
async fn an_accounts_link_opens_no_page_of_the_operators_and_no_link_opens_an_api() {
    let world = World::new().await;
    let owner = world.sign_in(ACCOUNT, json!({"embedOrigin": "https://app.example.com"})).await;
    let (plain, operator) = (world.sign_in(ACCOUNT, json!({})).await, world.sign_in_as_operator(json!({})).await);
    let (token, nobody) = (token_of(&owner.link), Client::new(&world.url));
    nobody.get(&format!("/portal/in/{token}/-")).await.shows(200, "Subscriptions");
    nobody.get(&format!("/operator/enter?token={token}")).await.shows(401, "Signed out");
    let disguised = nobody.with("cookie", &format!("surehook_operator={token}"));
    for (method, path) in OPERATORS.map(|route| route.split_once(' ').unwrap()) {
        let form = format!("formToken={}", owner.form_token);
        for (client, root) in
            [(&*plain, "/operator"), (&disguised, "/operator"), (&nobody, &format!("/operator/in/{token}/-"))]
        {
            client.send(method, &format!("{root}{path}"), form.clone()).await.shows(401, "Signed out");
        }
        let reply =
            operator.send(method, &format!("/operator{path}"), format!("formToken={}", operator.form_token)).await;
        assert!(![401, 403, 405].contains(&reply.status) && !reply.text.contains("no such page"), "{method} {path}");
    }
    for path in ["/portal/holds", "/portal/search", "/portal/accounts/acme"] {
        plain.get(path).await.shows(404, "no such page");
    }
    for path in ["/v1/admin/holds", "/v1/accounts", "/api/v1/app"] {
        world.with_key(token_of(&operator.link)).get(path).await.expect(401);
    }
    nobody.get(&format!("/portal/enter?token={}", token_of(&operator.link))).await.shows(401, "Signed out");
}

#[tokio::test]
async fn ending_links_stops_them_at_once_and_leaves_keys_and_later_links() {
    let world = World::new().await;
    world.other_account("other").await;
    let (key, app_token) = (
        world.key(ACCOUNT, json!({})).await,
        world.svix().post("/auth/app-portal-access/acme", json!({})).await.expect(200),
    );
    let (owner, other) = (world.sign_in(ACCOUNT, json!({})).await, world.sign_in("other", json!({})).await);
    let operator = world.sign_in_as_operator(json!({})).await;

    world.delete("/v1/accounts/acme/portal").await.expect(204);
    owner.get("/portal").await.shows(401, "was ended");
    owner.submit("/portal/new", &[]).await.shows(401, "was ended");
    Client::new(&owner.link).get("").await.shows(401, "was ended");
    world.with_key(text(&app_token["token"])).get("/api/v1/app/acme/endpoint").await.expect(401);
    key.get("/v1/me").await.expect(200);
    for (browser, path) in
        [(&other, "/portal"), (&operator, "/operator"), (&world.sign_in(ACCOUNT, json!({})).await, "/portal")]
    {
        browser.get(path).await.shows(200, "This link");
    }

    world.delete("/v1/admin/portal").await.expect(204);
    operator.get("/operator").await.shows(401, "was ended");
    world.sign_in_as_operator(json!({})).await.get("/operator").await.shows(200, "Who is failing");
    world.delete("/v1/accounts/none/portal").await.refused(404, "no account");
}

#[tokio::test]
async fn a_link_that_the_release_made_works_until_it_expires_or_is_ended() {
    for is_ended in [false, true] {
        let world = Setup::on_fixture("format-1-link").start().await;
        let browser = world
            .follow(&format!(
                "{}/portal/enter?token={}",
                world.url,
                token_of(text(&fixture_facts("format-1-link")["link"]))
            ))
            .await;
        world.advance(hours(23)).await;
        browser.press(&browser.get("/portal/webhooks/shop/pause").await, "Pause", &[]).await.says("shop Paused");
        match is_ended {
            true => _ = world.delete("/v1/accounts/acme/portal").await.expect(204),
            false => _ = world.advance(hours(1)).await,
        }
        browser.get("/portal").await.shows(401, "expired");
    }
}

#[tokio::test]
async fn a_link_lasts_up_to_a_week_and_refuses_what_a_page_could_not_use() {
    let world = World::new().await;
    for (field, value) in [
        ("lifetimeSeconds", json!(604_801)),
        ("timeZone", json!("Mars/Olympus")),
        ("theme", json!("blue")),
        ("returnUrl", json!("javascript:alert(1)")),
        ("embedOrigin", json!("https://*.example.com")),
    ] {
        for route in ["/v1/accounts/acme/portal", "/v1/admin/portal"] {
            world.post(route, json!({field: value})).await.refused(422, field);
        }
    }
    let browser =
        world.sign_in(ACCOUNT, json!({"lifetimeSeconds": 604_800, "returnUrl": "https://app.example.com/a"})).await;
    let page = browser.get("/portal").await;
    assert!(
        page.text.contains(r#"id="ending" hidden"#)
            && page.header("content-security-policy").ends_with("frame-ancestors 'none'")
    );
    world.advance(days(7) - minutes(4)).await;
    assert!(!browser.get("/portal").await.text.contains(r#"id="ending" hidden"#));
    world.advance(minutes(4)).await;
    browser.get("/portal").await.shows(401, r#"href="https://app.example.com/a""#);
}

#[tokio::test]
async fn every_page_shows_the_holds_that_cover_its_account_and_no_others() {
    let world = World::new().await;
    world.other_account("other").await;
    let (owner, operator) = (world.sign_in(ACCOUNT, json!({})).await, world.sign_in_as_operator(json!({})).await);
    world.hold(json!({"account": "other"})).await;
    owner.get("/portal").await.lacks("on hold");
    let hold = world.hold(json!({"type": "invoice.*"})).await;
    for path in ["", "/new", "/deliveries", "/events", "/replays", "/types", "/webhooks/none"] {
        owner.get(&format!("/portal{path}")).await.says("Sending is on holdinvoice.* events, since").lacks("other,");
    }
    operator.get("/operator/jobs").await.says("All events of other").says("invoice.* events of every account");
    world.lift(&hold).await;
    owner.get("/portal").await.lacks("on hold");
}

#[tokio::test]
async fn a_link_ends_with_the_portal_key_that_made_it() {
    let world = World::new().await;
    let mut made = Vec::new();
    for _ in 0..2 {
        let key = world.post("/v1/admin/keys", json!({"scope": "portal"})).await.expect(201);
        let link = world.with_key(text(&key["key"])).post("/v1/accounts/acme/portal", json!({})).await.expect(201);
        made.push((key, world.follow(text(&link["url"])).await));
    }
    let [(key, ended), (_, kept)] = &made[..] else { unreachable!() };
    ended.get("/portal").await.shows(200, "Subscriptions");
    world.delete(&format!("/v1/admin/keys/{}", text(&key["id"]))).await.expect(204);
    ended.get("/portal").await.shows(401, "Signed out");
    Client::new(&ended.link).get("").await.shows(401, "Signed out");
    kept.get("/portal").await.shows(200, "Subscriptions");
}

#[tokio::test]
async fn links_and_tokens_end_when_the_admin_key_that_made_them_is_dropped() {
    let mut world = World::new().await;
    let owner = world.sign_in(ACCOUNT, json!({})).await;
    let operator = world.sign_in_as_operator(json!({})).await;
    let token = world.app_token(ACCOUNT, json!({})).await.app(ACCOUNT);
    let key = world.key(ACCOUNT, json!({})).await;
    for (admin_keys, status) in [(format!("new-key {ADMIN_KEY}"), 200), ("new-key".to_owned(), 401)] {
        world.setup.options.admin_key = Some(admin_keys);
        world = world.restart().await;
        let replies = [owner.get("/portal").await, operator.get("/operator").await, token.get("/endpoint").await];
        assert_eq!(replies.map(|reply| reply.status), [status; 3]);
        key.get("/v1/me").await.expect(200);
    }
    let link = world.with_key("new-key").post("/v1/admin/portal", json!({})).await.expect(201);
    assert_eq!(world.follow(text(&link["url"])).await.get("/operator").await.status, 200);
}
