//! The straight path: signing in, the forms, the log and the limits.

use surehook_tests::*;

#[tokio::test]
async fn a_link_opens_the_dashboard_alone_and_for_its_lifetime() {
    let world = Setup::new(&[("SUREHOOK_BRAND", "Initech")]).start().await;
    let browser = world.sign_in(ACCOUNT, json!({"lifetimeSeconds": 600})).await;
    let page = browser.get("/portal").await;
    page.shows(200, "Subscriptions · Initech");
    assert!(page.header("content-security-policy").starts_with("default-src 'none'"));
    assert!(Client::new(&browser.link).get("").await.header("set-cookie").contains("HttpOnly; SameSite=Lax"));
    world.with_key(browser.link.split_once('=').unwrap().1).get("/v1/me").await.refused(401, "unknown");
    let key = world.post("/v1/accounts/acme/keys", json!({})).await.expect(201);
    world.get(&format!("/portal/enter?token={}", text(&key["key"]))).await.shows(401, "expired");
    assert_eq!(world.list("/v1/accounts/acme/keys").await.len(), 1);

    world.advance(minutes(10)).await;
    browser.get("/portal").await.shows(401, "expired");
    Client::new(&browser.link).get("").await.shows(401, "expired");

    let browser = world.sign_in(ACCOUNT, json!({})).await;
    world.delete("/v1/accounts/acme").await.expect(204);
    world.other_account(ACCOUNT).await;
    browser.get("/portal").await.shows(401, "Signed out");
}

#[tokio::test]
async fn a_form_needs_its_token_the_right_to_write_and_room_in_the_limits() {
    let world = Setup::new(&[("SUREHOOK_PINGS_PER_HOUR", "1")]).start().await;
    let hook = world.subscribe(200).await;
    let (page, ping) = (format!("/portal/webhooks/{}", hook.id), format!("/portal/webhooks/{}/ping", hook.id));
    let (first, second) = (world.sign_in(ACCOUNT, json!({})).await, world.sign_in(ACCOUNT, json!({})).await);
    let reader = world.sign_in(ACCOUNT, json!({"scope": "read"})).await;

    first.send("POST", &ping, "").await.shows(403, "another site");
    first.send("POST", &ping, format!("formToken={}", second.form_token)).await.shows(403, "another site");
    reader.submit(&ping, &[]).await.shows(403, "scope is read");
    assert!(!reader.get(&page).await.text.contains("<button"));
    for form in ["/portal/new", &format!("{page}/edit")] {
        first.get(form).await.shows(200, &first.form_token);
        reader.get(form).await.shows(403, "can only read");
    }
    assert_eq!(first.submit(&ping, &[]).await.status, 303);
    second.submit(&ping, &[]).await.shows(429, "1 pings an hour");
    assert_eq!(hook.log().await.len(), 1);
}

#[tokio::test]
async fn the_address_of_a_button_opens_as_a_page_and_does_nothing() {
    let world = Setup::new(&[]).start().await;
    let hook = world.subscribe(200).await;
    let browser = world.sign_in(ACCOUNT, json!({})).await;

    let page = browser.get(&format!("/portal/webhooks/{}/ping", hook.id)).await;
    page.shows(405, "Back to subscriptions");
    assert_eq!(page.header("allow"), "POST");
    assert!(hook.log().await.is_empty());
}

#[tokio::test]
async fn a_subscription_is_created_edited_rotated_paused_and_deleted() {
    let (world, endpoint) = (World::new().await, Endpoint::answering(200).await);
    let (browser, url) = (world.sign_in(ACCOUNT, json!({})).await, endpoint.url());
    browser.get("/portal").await.shows(200, "No subscriptions yet");
    let refused = browser.submit("/portal/new", &[("url", &url), ("events", "a!"), ("description", "typed")]).await;
    refused.shows(422, "“a!” must be");
    refused.shows(422, r#"value="typed""#);
    let fields =
        [("url", &*url), ("id", "shop"), ("events", "a.*, b"), ("headers", "X-Key: hush\r\n"), ("rateLimit", "5")];
    browser.submit("/portal/new", &fields).await.shows(200, "whsec_");

    let (here, stored) = ("/portal/webhooks/shop", async || world.get("/v1/webhooks/shop").await.json);
    let act = async |action: &str, fields: &[(&str, &str)]| browser.submit(&format!("{here}/{action}"), fields).await;
    assert!(!browser.get(&format!("{here}/edit")).await.text.contains("hush"));
    act("edit", &[("url", &url), ("filter", r#"{"/n": 1}"#), ("events", ""), ("rateLimit", "")]).await;
    let edited = stored().await;
    assert_eq!(
        json!([edited["events"], edited["filter"], edited["headerNames"], edited["rateLimit"]]),
        json!([["*"], {"/n": 1}, ["X-Key"], null])
    );

    let rotated = act("rotate", &[("leaked", "on")]).await.text;
    world.publish("a").await;
    let request = endpoint.take().remove(0);
    assert!(request.verifies_with(&rotated[rotated.find("whsec_").unwrap()..][..50]));
    assert!(!request.header("webhook-signature").contains(' '));

    act("edit", &[("url", &url), ("removeHeader", "X-Key")]).await;
    act("pause", &[]).await;
    assert_eq!((&stored().await["headerNames"], &stored().await["disabledBy"]), (&json!([]), &json!("user")));
    act("delete", &[]).await;
    browser.get(here).await.shows(404, "no subscription shop");
}

#[tokio::test]
async fn the_log_is_filtered_paged_and_resent_from() {
    let world = World::new().await;
    let (hook, browser) = (world.subscribe(200).await, world.sign_in(ACCOUNT, json!({})).await);
    world.publish_many(ACCOUNT, "e", 60).await;
    world.settle().await;
    let (log, page) = (hook.log().await, async |query: &str| browser.get(&format!("/portal/deliveries?{query}")).await);
    let listed = async |query: &str| page(query).await.text.matches(r#"name="did""#).count();

    let older = format!("status=delivered&cursor={}", text(&log[49]["id"]));
    page("status=delivered&event=").await.shows(200, &older.replace('&', "&amp;"));
    assert_eq!(
        [listed("event=order.*&since=2020-01-01T00:00").await, listed(&older).await, listed("eventId=e-00007").await],
        [50, 10, 1]
    );
    for query in ["status=failed", "event=other", "until=2020-01-01T00:00"] {
        page(query).await.shows(200, "No delivery matches");
    }
    page("eventId=unknown").await.shows(200, "no event unknown");

    hook.take();
    let pick = |index: usize| ("did", text(&log[index]["id"]));
    browser.submit("/portal/resend", &[]).await.shows(422, "tick");
    browser.submit("/portal/resend", &[pick(0)]).await;
    let progress = browser.submit("/portal/resend", &[pick(1), pick(2)]).await;
    assert_eq!(browser.get(progress.header("location")).await.header("refresh"), "2");
    world.settle().await;
    browser.get(progress.header("location")).await.shows(200, "<strong>2</strong> events queued");
    assert_eq!(hook.take_ids(), ["e-00057", "e-00058", "e-00059"]);
}

#[tokio::test]
async fn a_page_reads_no_more_from_a_longer_log() {
    let world = World::new().await;
    let (hook, browser) = (world.subscribe(200).await, world.sign_in(ACCOUNT, json!({})).await);
    world.pause_sender(true);
    let mut costs = Vec::new();
    for (prefix, count) in [("a", 300), ("b", 900)] {
        world.publish_many(ACCOUNT, prefix, count).await;
        let before = world.usage("readUnits").await;
        for path in ["/portal/deliveries", &format!("/portal/webhooks/{}", hook.id)] {
            browser.get(path).await.shows(200, "200 pending");
        }
        costs.push(world.usage("readUnits").await - before);
    }
    assert_eq!(costs[0], costs[1]);
}

#[tokio::test]
async fn a_selection_that_runs_into_the_limit_says_what_was_started() {
    let world = Setup::new(&[("SUREHOOK_REPLAYS_PER_HOUR", "1")]).start().await;
    let (_hooks, browser) =
        ([world.subscribe(200).await, world.subscribe(200).await], world.sign_in(ACCOUNT, json!({})).await);
    world.publish("a").await;
    let log = world.list("/v1/deliveries").await;
    let sent = browser.submit("/portal/resend", &[("did", text(&log[0]["id"])), ("did", text(&log[1]["id"]))]).await;
    browser.get(sent.header("location")).await.shows(200, "Only the subscriptions below");
}
