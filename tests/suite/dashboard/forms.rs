//! What forms store, how they refuse, and that they act once.

use surehook_local::tap::Fault;
use surehook_tests::*;

#[tokio::test]
async fn a_refusal_is_at_its_field_in_the_pages_words_and_stores_nothing() {
    let (world, endpoint) = (World::new().await, Endpoint::answering(200).await);
    let (browser, url) = (world.sign_in(ACCOUNT, json!({})).await, endpoint.url());
    world.hook_with(json!({"id": "taken"})).await;
    for (field, value, words) in [
        ("filter", r#"{"/a": 1, "/a": 2}"#, "is there twice"),
        ("filter", "[1]", "must be a JSON object"),
        ("filter", "{'/a': 1}", "is not JSON at line 1"),
        ("headers", "X-Key: 1\r\nX-Key: 2", "X-Key is there twice"),
        ("headers", "X-Key: 1\r\nx-key: 2", "is there twice"),
        ("events", "invoice paid", "“invoice paid” must be an event type"),
        ("channels", "eu us", "“eu us” must be"),
        ("rateLimit", "1.5", "must be a whole number"),
        ("id", "taken", "is taken by another subscription"),
        ("url", "example.com", "URL: "),
        ("tls.ca", "a certificate", "paste the file's"),
        ("format.idHeader", "X Id", "must be a header's name"),
        ("format.signature.header", "X Sig", "must be a header's name"),
    ] {
        let page = browser.submit("/portal/new", &[(field, value), ("url", &url), ("description", "typed")]).await;
        page.says(words).lacks("Unprocessable").lacks("expected").lacks("null").lacks("`");
        let control = page.text.split('<').find(|tag| tag.contains(&format!(r#" name="{field}""#))).unwrap();
        assert!(control.contains(r#"aria-invalid="true""#) && page.text.contains(r#"value="typed""#), "{field}");
    }
    let both = browser.submit("/portal/new", &[("url", &url), ("events", "a b"), ("rateLimit", "0")]).await;
    assert_eq!(both.text.matches("aria-invalid").count(), 2);
    assert_eq!(world.list("/v1/webhooks").await.len(), 1);

    for twice in [r#""filter": {"/a": 1, "/a": 2}"#, r#""headers": {"X-Key": "1", "X-Key": "2"}"#] {
        world.send("POST", "/v1/webhooks", format!(r#"{{"url": "{url}", {twice}}}"#)).await.refused(422, "twice");
    }
}

#[tokio::test]
async fn a_refused_button_says_why_and_leads_back() {
    let world = World::new().await;
    let (hook, browser) = (world.hook_with(json!({"id": "shop"})).await, world.sign_in(ACCOUNT, json!({})).await);
    let page = browser.get("/portal/webhooks/shop").await;
    hook.set_active(false).await;
    let refused = browser.press(&page, "Send a ping", &[]).await;
    refused.says("That did not work").says("re-enable it first").lacks("active").lacks("Conflict");
    browser.get(&refused.link("Go back")).await.says("shop Paused");
    for path in ["/portal/deliveries/nonsense", "/portal/nonsense", "/portal/replays?id=1", "/portal/webhooks/%ff"] {
        let page = browser.get(path).await;
        page.says("Not found").says("This link ends").lacks("/v1").lacks("UTF").shows(404, "Back to subscriptions");
    }
}

#[tokio::test]
async fn a_form_sets_a_format_a_password_and_certificates_and_an_edit_keeps_them() {
    let (world, endpoint, bank) = (World::new().await, Endpoint::answering(200).await, Authority::named("Bank"));
    let (browser, url, tls) = (world.sign_in(ACCOUNT, json!({})).await, endpoint.url(), bank.client());
    let [certificate, key] = ["certificate", "key"].map(|name| text(&tls[name]).replace('\n', "\r\n"));
    let format = [("format", "bare"), ("format.typeHeader", "X-Type"), ("format.signature.header", "X-Sig")];
    let access = [
        ("auth", "basic"),
        ("auth.user", "me"),
        ("auth.password", " p@ss"),
        ("tls.certificate", &certificate),
        ("tls.key", &key),
    ];
    let fields = [&[("url", &*url), ("id", "shop"), ("keyType", "ed25519")][..], &format, &access].concat();
    browser.press(&browser.get("/portal/new").await, "Save", &fields).await.says("whpk_");

    let edit = browser.get("/portal/webhooks/shop/edit").await;
    assert!(!edit.text.contains("p@ss") && !edit.text.contains("BEGIN") && edit.text.contains(r#"value="X-Sig""#));
    browser.submit("/portal/webhooks/shop/edit", &[("url", &url), ("description", "new")]).await;
    world.publish("a").await;
    let request = endpoint.take().remove(0);
    assert_eq!(
        [&request.body, request.header("x-type"), request.header("authorization")],
        [r#"{"n":1}"#, "a", "Basic bWU6IHBAc3M="]
    );
    assert_eq!(request.header("x-sig").len(), 64);
    browser.get("/portal/webhooks/shop").await.says("Also signed in X-Sig").says("Client certificateStored");
}

#[tokio::test]
async fn each_old_secrets_end_is_shown_and_dropping_them_keeps_the_new_one() {
    let world = World::new().await;
    let (hook, browser) = (world.hook_with(json!({"id": "shop"})).await, world.sign_in(ACCOUNT, json!({})).await);
    browser.press(&browser.get("/portal/webhooks/shop").await, "Rotate", &[]).await;
    let (stale, first_ends_at) = (browser.get("/portal/webhooks/shop").await, world.now() + hours(24));
    world.advance(minutes(30)).await;
    let shown = browser.press(&stale, "Rotate", &[]).await.words();
    browser.press(&stale, "Stop using the old secret", &[]).await.says("Nothing was done");
    let page = browser.get("/portal/webhooks/shop").await;
    for end in [first_ends_at, world.now() + hours(24)] {
        assert!(page.says("2 old secrets still sign").text.contains(&end.to_string()));
    }
    browser.press(&page, "Stop using the old secrets", &[]).await.says("The old secret has stopped signing");
    world.publish("a").await;
    let request = hook.take().remove(0);
    assert!(
        request.verifies_with(&shown[shown.find("whsec_").unwrap()..][..50]) && !request.verifies_with(&hook.secret)
    );

    assert!(page.form("Show the secret").is_none());
    browser.submit("/portal/webhooks/shop/reveal", &[]).await.lacks("whsec_").shows(403, "rotate");
    world.set_policy(json!({"revealSecrets": true})).await;
    browser.press(&browser.get("/portal/webhooks/shop").await, "Show the secret", &[]).await.says("whsec_");
    assert!(!world.table_holds("whsec_"));
}

#[tokio::test]
async fn types_are_read_picked_and_tried_from_the_catalog() {
    let (world, endpoint) = (World::new().await, Endpoint::answering(200).await);
    for name in ["invoice.paid", "old"] {
        world
            .put(&format!("/v1/event-types/{name}"), json!({"description": "It is paid.", "examples": [{"n": 7}]}))
            .await
            .expect(201);
    }
    world.delete("/v1/event-types/old").await.expect(204);
    world
        .svix()
        .post("/event-type", json!({"name": "beta", "description": "d", "featureFlags": ["beta"]}))
        .await
        .expect(201);
    let browser = world.sign_in(ACCOUNT, json!({})).await;
    browser.get("/portal/types").await.says("invoice.paidIt is paid.").lacks("beta").lacks("old");
    browser.get("/portal/types/beta").await.shows(404, "no event type");

    let (form, url) = (browser.get("/portal/new").await, endpoint.url());
    assert!(form.text.contains(r#"type="checkbox" name="events" value="invoice.paid""#));
    browser
        .press(&form, "Save", &[("url", &url), ("id", "shop"), ("events", "invoice.paid"), ("events", "a.*, b")])
        .await;
    assert_eq!(world.get("/v1/webhooks/shop").await.json["events"], json!(["invoice.paid", "a.*", "b"]));
    browser.get("/portal/webhooks/shop").await.says("Check the event types");
    browser.get("/portal/types?q=IS+PAID").await.says("invoice.paid");
    browser.get("/portal/types?q=refund").await.says("No event type matches");
    let edit = browser.get("/portal/webhooks/shop/edit").await;
    browser.press(&edit, "Save", &[("url", &url)]).await.says("tick or type at least one");
    let edit = edit.text;
    assert!(edit.contains(r#"value="invoice.paid" checked"#) && edit.contains(r#"value="a.*, b""#));

    browser.press(&browser.get("/portal/types/invoice.paid").await, "Send to shop", &[]).await.says("as a test");
    world.settle().await;
    let request = endpoint.take().remove(0);
    assert_eq!((request.header("x-surehook-test"), &request.json()["data"]), ("true", &json!({"n": 7})));
}

#[tokio::test]
async fn a_form_that_dies_at_any_write_and_is_reloaded_is_done_once() {
    let settings = [
        ("SUREHOOK_CREATES_PER_HOUR", "500"),
        ("SUREHOOK_URL_CHECKS_PER_HOUR", "500"),
        ("SUREHOOK_REPLAYS_PER_HOUR", "500"),
    ];
    let (world, endpoint) = (Setup::new(&settings).start().await, Endpoint::answering(200).await);
    let (browser, url) = (world.sign_in(ACCOUNT, json!({"lifetimeSeconds": 86_400})).await, endpoint.url());
    for (survives, fault) in (0..8).flat_map(|survives| [(survives, Fault::Before), (survives, Fault::After)]) {
        let twice = async |path: &str, button: &str, typed: &[(&str, &str)]| {
            let form = browser.get(path).await.form(button).unwrap();
            world.faults.kill("api", survives, fault);
            browser.send_form(&form, typed).await;
            world.faults.clear();
            world.advance(minutes(3)).await;
            let page = browser.send_form(&form, typed).await;
            assert_eq!(page.status, 200, "{button} after {survives} writes: {}", page.words());
            world.advance(minutes(3)).await;
        };
        twice("/portal/new", "Save", &[("url", &url)]).await;
        let made = world.list("/v1/webhooks").await;
        assert_eq!(made.len(), 1);
        let (path, page) =
            (format!("/v1/webhooks/{}", text(&made[0]["id"])), format!("/portal/webhooks/{}", text(&made[0]["id"])));

        twice(&page, "Rotate", &[]).await;
        world.patch(&path, json!({"active": false})).await.expect(200);
        let event = world.publish("a").await;
        world.patch(&path, json!({"active": true})).await.expect(200);
        twice(&page, "Recover", &[]).await;
        twice(&format!("/portal/events/{event}"), "Send again", &[]).await;
        let signatures: Vec<_> =
            endpoint.take().iter().map(|got| got.header("webhook-signature").split(' ').count()).collect();
        assert_eq!(signatures, [2, 2], "after {survives} writes");
        twice(&format!("{page}/delete"), "Delete", &[]).await;
    }
}

#[tokio::test]
async fn a_named_signature_is_shown_and_outlives_an_edit_of_its_format() {
    let world = World::new().await;
    let hook = world.hook_with(json!({"id": "shop", "format": {"preset": "bare", "signature": "github"}})).await;
    let browser = world.sign_in(ACCOUNT, json!({})).await;
    browser.get("/portal/webhooks/shop").await.says("Also signed in X-Hub-Signature-256");
    browser.save(&browser.get("/portal/webhooks/shop/edit").await, &[("format.userAgent", "Mine")]).await;
    assert_eq!(hook.fetch().await["format"], json!({"preset": "bare", "signature": "github", "userAgent": "Mine"}));
}

#[tokio::test]
async fn one_header_one_certificate_or_one_password_is_changed_and_the_rest_stays() {
    let (world, bank) = (World::new().await, Authority::named("Bank"));
    let endpoint = Endpoint::over_tls(200, bank.issue_demanding("bank.test")).await;
    world.dns.set("bank.test", &["127.0.0.1"]);
    let url = format!("https://bank.test:{}/hook", endpoint.port);
    let (mut tls, renewed) = (Authority::named("Expired").client(), bank.client());
    tls["ca"] = json!(bank.pem());
    let auth = json!({"type": "basic", "user": "me", "password": "old"});
    let fields =
        json!({"id": "shop", "url": url, "tls": tls, "auth": auth, "headers": {"X-A": "1", "X-B": "2", "X-C": "3"}});
    let (hook, browser) = (world.subscribe_with(endpoint, fields).await, world.sign_in(ACCOUNT, json!({})).await);
    let save =
        async |typed: &[(&str, &str)]| browser.save(&browser.get("/portal/webhooks/shop/edit").await, typed).await;

    save(&[("tls.certificate", text(&renewed["certificate"]))]).await.says("Its private key: does not fit");
    save(&[("tls.certificate", text(&renewed["certificate"])), ("tls.key", text(&renewed["key"]))]).await.says("saved");
    save(&[("headers", "X-D: 4\r\nx-b: new"), ("removeHeader", "X-C")]).await.says("saved");
    save(&[("auth", "basic"), ("auth.password", "new")]).await.says("saved");
    world.publish("a").await;
    let request = hook.take().remove(0);
    let sent = ["x-a", "x-b", "x-c", "x-d", "authorization"].map(|name| request.header(name));
    assert_eq!(sent, ["1", "new", "", "4", "Basic bWU6bmV3"]);

    // What stays cannot be read back, so it must not follow a new URL.
    let moved =
        save(&[("url", &format!("{url}/mine")), ("headers", "X-E: 5"), ("auth", "basic"), ("auth.user", "you")]).await;
    assert_eq!(moved.words().matches("must be entered again or removed").count(), 2 * 3);
    save(&[("removeTls", "certificate")]).await.says("saved");
    assert_eq!(hook.fetch().await["tlsFields"], json!(["ca"]));
}

#[tokio::test]
async fn the_accounts_rate_limit_is_shown_as_the_one_in_force() {
    let world = World::new().await;
    world.put(&format!("/v1/accounts/{ACCOUNT}"), json!({"rateLimit": 7})).await.expect(200);
    let (_hook, browser) = (world.hook_with(json!({"id": "shop"})).await, world.sign_in(ACCOUNT, json!({})).await);
    browser.get("/portal/webhooks/shop").await.says("Rate limit7 a second, as for the account");
    for form in ["/portal/new", "/portal/webhooks/shop/edit"] {
        browser.get(form).await.says("your account's limit applies: 7 a second").lacks("no limit");
    }
}

#[tokio::test]
async fn every_mistake_in_a_form_is_named_at_once_in_the_readers_words() {
    let world = Setup::new(&[("SUREHOOK_EVENT_TYPES", "known")]).start().await;
    let (_hook, browser) = (world.hook_with(json!({"id": "shop"})).await, world.sign_in(ACCOUNT, json!({})).await);
    let marked = |page: &Reply| {
        for word in ["`", "expected", "invalid type", "relative URL", "missing field", "null", "timestampHeader"] {
            page.lacks(word);
        }
        let controls = page.text.split('<').filter(|tag| tag.contains(r#"aria-invalid="true""#));
        Vec::from_iter(
            controls.map(|tag| tag.split(r#" name=""#).nth(1).unwrap().split('"').next().unwrap().to_owned()),
        )
    };
    let wrong = [
        ("url", "example.com"),
        ("id", "shop"),
        ("events", "not.registered"),
        ("filter", r#"{"a": 1}"#),
        ("rateLimit", "many"),
        ("headers", "Host: mine"),
        ("auth.tokenUrl", "token"),
        ("auth.clientId", ""),
        ("auth.clientSecret", ""),
        ("tls.ca", "an authority"),
        ("tls.certificate", "a certificate"),
        ("tls.key", "a key"),
        ("format.idHeader", "Host"),
        ("format.typeHeader", "X Type"),
        ("format.userAgent", "Zoë"),
        ("format.signature.header", ""),
        ("format.signature.value", "{nothing}"),
        ("format.signature.content", "{timestamp} alone"),
    ];
    let typed = [&wrong[..], &[("auth", "oauth2"), ("format", "bare")]].concat();
    let names = wrong.map(|(name, _)| name);
    assert_eq!(marked(&browser.save(&browser.get("/portal/new").await, &typed).await), names);
    let edited = browser.save(&browser.get("/portal/webhooks/shop/edit").await, &typed).await;
    assert_eq!(marked(&edited), Vec::from_iter(names.into_iter().filter(|name| *name != "id")));

    let filters = browser.get("/portal/deliveries?event=a+b&since=soon&until=later").await;
    assert_eq!(marked(&filters), ["event", "since", "until"]);
    let operator = world.sign_in_as_operator(json!({})).await;
    let typed = [("account", "nobody"), ("since", "soon"), ("until", "later"), ("type", "a b"), ("tag", "a b")];
    for (path, fields) in [("recalls", 5), ("replays", 4), ("holds", 2)] {
        assert_eq!(marked(&operator.submit(&format!("/operator/{path}"), &typed).await).len(), fields, "{path}");
    }
    let typed = [("name", "a b"), ("examples", "{}"), ("schema", r#"{"type": 1}"#)];
    assert_eq!(operator.submit("/operator/new-type", &typed).await.text.matches("aria-invalid").count(), 3);
}
