//! Endpoints that ask for a password, an OAuth2 token or a client certificate.

mod leaks;
mod tokens;

use surehook_tests::*;

/// It numbers its tokens from 1.
async fn token_server(expires_in: u64) -> Endpoint {
    let (server, mut count) = (Endpoint::answering(200).await, 0);
    server.script(move |_| {
        count += 1;
        Answer::body(200, &json!({"access_token": format!("token-{count}"), "expires_in": expires_in}).to_string())
    });
    server
}

fn oauth2(token_url: &str) -> Value {
    json!({"type": "oauth2", "tokenUrl": token_url, "clientId": "shop 1", "clientSecret": "s3cret+/=", "scope": "a b"})
}

fn basic() -> Value {
    json!({"type": "basic", "user": "Aladdin", "password": "open sesame"})
}

/// The different `Authorization` headers that it has got since the last look.
fn authorizations(endpoint: &Endpoint) -> Vec<String> {
    let all = endpoint.take().into_iter().map(|request| request.header("authorization").to_owned());
    std::collections::BTreeSet::from_iter(all).into_iter().collect()
}

/// An endpoint that lets in only the clients of `authority`, and its URL.
async fn demanding(world: &World, authority: &Authority) -> (Endpoint, String) {
    world.dns.set("bank.test", &["127.0.0.1"]);
    let endpoint = Endpoint::over_tls(200, authority.issue_demanding("bank.test")).await;
    let url = format!("https://bank.test:{}/hook", endpoint.port);
    (endpoint, url)
}

#[tokio::test]
async fn a_password_is_sent_and_is_shown_nowhere_even_if_the_endpoint_repeats_it() {
    let world = World::new().await;
    let hook = world.hook_with(json!({"auth": basic()})).await;
    hook.script(|request| Answer::body(401, &format!("{} is wrong", request.header("authorization"))));
    world.publish("order.paid").await;

    assert_eq!(authorizations(&hook), ["Basic QWxhZGRpbjpvcGVuIHNlc2FtZQ=="]);
    assert_eq!(hook.attempts().await[0]["responseBody"], "Basic * is wrong");
    let shown = hook.fetch().await;
    assert!(shown["authType"] == "basic" && !shown.to_string().contains("Aladdin"));
    assert!(!world.table_holds("open sesame") && !world.table_holds("QWxhZGRpbj"));

    // Any change seals it anew.
    world.patch(&hook.path, json!({})).await.expect(200);
    world.publish("order.paid").await;
    assert_eq!(authorizations(&hook).len(), 1);
    assert_eq!(world.patch(&hook.path, json!({"auth": null})).await.expect(200)["authType"], Value::Null);
    world.publish("order.paid").await;
    assert_eq!(authorizations(&hook), [""]);
}

#[tokio::test]
async fn a_token_is_fetched_once_for_1000_deliveries_and_again_when_it_expires_or_gets_a_401() {
    let (world, tokens) = (World::new().await, token_server(3600).await);
    let hook = world.hook_with(json!({"auth": oauth2(&tokens.url())})).await;
    world.publish_many(ACCOUNT, "e", 1000).await;
    world.settle().await;
    assert_eq!((hook.count(), authorizations(&hook)), (1000, vec!["Bearer token-1".to_owned()]));
    let [asked] = &tokens.received()[..] else { panic!("asked {} times", tokens.count()) };
    assert_eq!(asked.body, "grant_type=client_credentials&scope=a+b");
    // Of `shop+1:s3cret%2B%2F%3D`.
    assert_eq!(asked.header("authorization"), "Basic c2hvcCsxOnMzY3JldCUyQiUyRiUzRA==");

    for (wait, token) in [(minutes(59), "Bearer token-1"), (minutes(1), "Bearer token-2")] {
        world.advance(wait).await;
        world.publish("order.paid").await;
        assert_eq!(authorizations(&hook), [token]);
    }

    hook.script(|request| if request.header("authorization") == "Bearer token-2" { 401 } else { 200 }.into());
    world.publish_many(ACCOUNT, "revoked", 30).await;
    world.advance(minutes(2)).await;
    assert_eq!(authorizations(&hook), ["Bearer token-2", "Bearer token-3"]);
    assert_eq!((tokens.count(), hook.log_of("pending").await.len()), (3, 0));
    assert!(!world.table_holds("token-3") && !world.table_holds("s3cret"));
}

#[tokio::test]
async fn a_token_serves_one_subscription_and_only_until_its_client_is_changed() {
    let (world, tokens) = (World::new().await, token_server(3600).await);
    let (other, fields) = (world.other_account("other").await, json!({"id": "same", "auth": oauth2(&tokens.url())}));
    let (first, second) = (world.hook_with(fields.clone()).await, other.hook_with(fields).await);
    let plain = world.subscribe_with(Endpoint::answering(200).await, json!({"url": first.url()})).await;
    world.publish("order.paid").await;
    world.publish_many("other", "e", 1).await;
    world.settle().await;
    assert_eq!([authorizations(&first), authorizations(&second)].concat(), ["", "Bearer token-1", "Bearer token-2"]);

    world.delete(&plain.path).await.expect(204);
    let mut changed = oauth2(&tokens.url());
    changed["audience"] = "https://api.test".into();
    world.patch(&first.path, json!({"auth": changed})).await.expect(200);
    world.publish("order.paid").await;
    assert_eq!(authorizations(&first), ["Bearer token-3"]);
    assert!(tokens.take()[2].body.ends_with("&audience=https%3A%2F%2Fapi.test"));
}

#[tokio::test]
async fn a_token_server_that_wants_the_secret_in_the_body_gets_it_there() {
    let (world, tokens) = (World::new().await, Endpoint::answering(200).await);
    tokens.script(|request| match request.body.ends_with("&client_id=shop+1&client_secret=s3cret%2B%2F%3D") {
        true if request.header("authorization").is_empty() => Answer::body(200, r#"{"access_token":"t"}"#),
        _ => Answer::body(401, r#"{"error":"invalid_client"}"#),
    });
    let hook = world.hook_with(json!({"auth": oauth2(&tokens.url())})).await;
    world.publish("order.paid").await;
    assert_eq!(authorizations(&hook), ["Bearer t"]);
}

#[tokio::test]
async fn a_token_server_that_fails_is_the_endpoints_failure_and_no_alarm() {
    let world = Setup::new(&[]).impatient().start().await;
    world.set_policy(json!({"preset": "standard", "retryDelays": [60]})).await;
    let endless = |size, pause| Answer::Endless { size, pause };
    let mut cases = Vec::new();
    for (answer, words) in [
        (Answer::body(401, r#"{"error":"invalid_client"}"#), "it answered 401 (invalid_client); check clientId"),
        (Answer::body(410, "s3cret"), "it answered 410"),
        (Answer::header(302, "location", "http://127.0.0.1:9/"), "redirects are not followed"),
        (Answer::body(200, "<html>"), "not with JSON"),
        (endless(10_000, seconds(0)), "not with JSON"),
        (endless(1, seconds(1)), "timed out"),
        (Answer::Hang, "timed out: no answer within 1.5s"),
        (Answer::HangUp, "without a valid HTTP answer"),
    ] {
        let tokens = Endpoint::answering(answer).await;
        cases.push((world.hook_with(json!({"auth": oauth2(&tokens.url())})).await, tokens, words));
    }
    world.publish("order.paid").await;

    for (hook, tokens, words) in &cases {
        let (row, shown) = (hook.newest().await, hook.fetch().await);
        let error = text(&row["error"]);
        assert!(
            error.starts_with("the token server gave no") && error.contains(words) && !error.contains("s3cret"),
            "{error}"
        );
        assert!(
            row["responseStatus"].is_null()
                && hook.count() == 0
                && shown["active"] == true
                && shown["lastError"] == error
        );
        tokens.answer(Answer::body(200, r#"{"access_token":"t"}"#));
    }
    let metrics = world.local.sender.cx.metrics.take("prod", world.now()).unwrap();
    assert!(metrics["Faults"].is_null() && metrics["Silence"].is_null(), "{metrics}");
    world.advance(minutes(2)).await;
    assert!(cases.iter().all(|(hook, ..)| hook.count() == 1) && world.dead_letters().is_empty());
}

#[tokio::test]
async fn a_backlog_behind_a_hanging_token_server_shares_its_calls_and_rests() {
    let (world, tokens) = (Setup::new(&[]).impatient().start().await, Endpoint::answering(Answer::Hang).await);
    let hook = world.hook_with(json!({"auth": oauth2(&tokens.url())})).await;
    world.pause_sender(true);
    world.publish_many(ACCOUNT, "e", 10).await;
    world.pause_sender(false);
    world.settle().await;
    world.publish("order.paid").await;
    assert_eq!((tokens.count(), &hook.newest().await["attempts"]), (1, &json!(0)));
}

#[tokio::test]
async fn a_hold_that_comes_while_the_token_server_is_slow_still_stops_the_attempt() {
    let (world, gate) = (World::new().await, Gate::default());
    let tokens = Endpoint::answering(gate.holding(Answer::body(200, r#"{"access_token":"t"}"#))).await;
    let hook = world.hook_with(json!({"auth": oauth2(&tokens.url())})).await;
    world.pause_sender(true);
    world.publish_many(ACCOUNT, "e", 1).await;
    let (sender, batch) = (world.another_sender(0), sqs_event(&world.purge_queues()));
    let hold_meanwhile = async {
        eventually("the token is asked for", async || tokens.count() == 1).await;
        world.hold(json!({})).await;
        gate.open();
    };
    tokio::join!(sender.handle(batch), hold_meanwhile);
    assert_eq!((hook.count(), &hook.newest().await["held"]), (0, &json!(true)));
}

#[tokio::test]
async fn the_tokens_url_passes_the_guard_when_it_is_saved_and_when_it_is_called() {
    let (world, tokens) = (World::new().await, token_server(0).await);
    world.dns.set("login.test", &["127.0.0.1"]);
    let hook = world.hook_with(json!({"auth": oauth2(&format!("http://login.test:{}/", tokens.port))})).await;
    for url in ["https://169.254.169.254/", "https://10.0.0.1/", "https://unknown.test/", "login.test"] {
        world
            .post("/v1/webhooks", json!({"url": hook.url(), "auth": oauth2(url)}))
            .await
            .refused(422, "auth.tokenUrl: ");
        world.patch(&hook.path, json!({"auth": oauth2(url)})).await.refused(422, "auth.tokenUrl: ");
    }
    world.publish("order.paid").await;
    world.dns.set("login.test", &["127.0.0.1", "10.0.0.1"]);
    world.publish("order.paid").await;
    assert!(text(&hook.newest().await["error"]).contains("not public") && (tokens.count(), hook.count()) == (1, 1));
}

#[tokio::test]
async fn a_client_certificate_and_a_private_authority_serve_their_own_subscription_alone() {
    let (world, bank) = (World::with_policy(json!({"retryDelays": []})).await, Authority::named("Bank"));
    let (endpoint, url) = demanding(&world, &bank).await;
    let own = world.subscribe_with(endpoint, json!({"id": "bank", "url": url, "tls": bank.client()})).await;
    let (other, mut foreign) = (world.other_account("other").await, Authority::named("Bank").client());
    foreign["ca"] = bank.pem().into();
    let mut strangers = Vec::new();
    for (api, fields) in [
        (&other, json!({"id": "bank", "url": url})),
        (&other, json!({"url": url, "tls": {"ca": bank.pem()}})),
        (&other, json!({"url": url, "tls": foreign})),
        (&world.api, json!({"url": url})),
    ] {
        strangers.push(api.hook_with(fields).await);
    }

    // In turns, so that each finds a connection and a session of the other's.
    for round in ["a", "b"] {
        world.publish_many(ACCOUNT, round, 1).await;
        world.settle().await;
        world.publish_many("other", &format!("other-{round}"), 1).await;
        world.settle().await;
    }
    assert!(own.received().iter().all(|request| request.verifies_with(&own.secret)));
    assert_eq!(own.take_ids(), ["a-00000", "b-00000"]);
    for stranger in &strangers {
        assert_eq!(stranger.log_of("delivered").await.len(), 0);
    }
    assert!(text(&strangers[0].newest().await["error"]).contains("not from a trusted authority"));
    assert_eq!(own.fetch().await["tlsFields"], json!(["ca", "certificate", "key"]));
    assert!(!world.table_holds("PRIVATE KEY"));

    world.patch(&own.path, json!({"tls": {"ca": bank.pem()}})).await.expect(200);
    world.publish("order.paid").await;
    assert_eq!((own.count(), text(&own.newest().await["status"])), (0, "failed"));
}

#[tokio::test]
async fn a_self_signed_certificate_is_trusted_if_it_is_the_one_in_ca_and_has_the_right_name_and_dates() {
    let world = World::new().await;
    world.dns.set("bank.test", &["127.0.0.1"]);
    for (host, last_year, is_in_ca, words) in [
        ("bank.test", 2099, true, "null"),
        ("bank.test", 2099, false, "is self-signed"),
        ("other.test", 2099, true, "for another host name"),
        ("bank.test", 2001, true, "has expired"),
    ] {
        let (server, pem) = Authority::self_signed(host, last_year);
        let ca = if is_in_ca { pem } else { Authority::self_signed(host, last_year).1 };
        let endpoint = Endpoint::over_tls(200, server).await;
        let fields = json!({"url": format!("https://bank.test:{}/", endpoint.port), "tls": {"ca": ca}});
        let hook = world.subscribe_with(endpoint, fields).await;
        world.publish("order.paid").await;
        let error = hook.newest().await["error"].to_string();
        assert!(error.contains(words) && hook.count() == usize::from(words == "null"), "{error}");
    }
}

#[tokio::test]
async fn a_token_server_may_ask_for_the_certificate_too_and_public_authorities_stay_trusted() {
    let (world, bank) = (World::new().await, Authority::named("Bank"));
    let (tokens, token_url) = demanding(&world, &bank).await;
    tokens.answer(Answer::body(200, r#"{"access_token":"t"}"#));
    let endpoint = Endpoint::over_tls(200, Authority::trusted().issue("bank.test", 2099)).await;
    let fields = json!({"url": format!("https://bank.test:{}/", endpoint.port), "auth": oauth2(&token_url), "tls": bank.client()});
    let hook = world.subscribe_with(endpoint, fields).await;
    world.publish("order.paid").await;
    assert_eq!(authorizations(&hook), ["Bearer t"]);
}

#[tokio::test]
async fn what_is_stored_does_not_follow_a_url_to_another_host_or_to_plain_http() {
    let (world, tls) = (World::new().await, Authority::named("Bank").client());
    world.dns.set("bank.test", &["127.0.0.1"]);
    world.dns.set("thief.test", &["127.0.0.1"]);
    let hook = world.hook_with(json!({"url": "https://bank.test:1/", "auth": basic(), "tls": tls})).await;
    for (change, field) in [
        (json!({"url": "https://thief.test:1/"}), "auth: "),
        (json!({"url": "http://bank.test:1/"}), "auth: "),
        (json!({"url": "https://thief.test:1/", "auth": null}), "tls: "),
        (json!({"auth": oauth2("https://thief.test:1/")}), "tls: "),
    ] {
        world.patch(&hook.path, change).await.refused(422, field);
    }
    world
        .patch(&hook.path, json!({"url": "https://bank.test:2/new", "auth": oauth2("https://bank.test:1/")}))
        .await
        .expect(200);

    let (browser, form) = (world.sign_in(ACCOUNT, json!({})).await, format!("/portal/webhooks/{}/edit", hook.id));
    browser.get(&form).await.shows(200, "Remove the stored authority");
    browser.submit(&form, &[("url", "https://thief.test:1/")]).await.shows(422, "not sent to a new host");
    let removed = [("clearAuth", "on"), ("removeTls", "ca"), ("removeTls", "certificate")];
    browser.submit(&form, &[&[("url", "https://thief.test:1/")], &removed[..]].concat()).await;
    let moved = hook.fetch().await;
    assert_eq!(
        json!([moved["url"], moved["authType"], moved["tlsFields"]]),
        json!(["https://thief.test:1/", null, []])
    );
}

#[tokio::test]
async fn credentials_that_could_not_be_used_are_refused_when_they_are_saved() {
    let (world, bank) = (World::new().await, Authority::named("Bank"));
    let (hook, good, other) = (world.subscribe(200).await, bank.client(), bank.client());
    let with = |field: &str, value: Value| {
        let mut tls = good.clone();
        tls[field] = value;
        json!({"tls": tls})
    };
    let (certificate, key) = (text(&good["certificate"]), text(&good["key"]));
    let junk = |label: &str| format!("-----BEGIN {label}-----\nanVuaw==\n-----END {label}-----\n");
    for (mut fields, words) in [
        (with("ca", "ca.pem".into()), "tls.ca: holds no certificate"),
        (with("ca", key.into()), "tls.ca: holds no certificate"),
        (with("ca", (bank.pem() + &junk("CERTIFICATE")).into()), "tls.ca: its certificate number 2 is damaged"),
        (with("ca", bank.pem().repeat(60).into()), "tls: may be at most 24 KiB"),
        (with("certificate", certificate[..200].into()), "tls.certificate: is not valid PEM"),
        (with("certificate", certificate.replace('\n', "\\n").into()), "tls.certificate: "),
        (with("certificate", (bank.pem() + certificate).into()), "tls.key: does not fit the certificate"),
        (with("certificate", Value::Null), "tls.certificate: is needed"),
        (with("key", other["key"].clone()), "tls.key: does not fit the certificate"),
        (with("key", junk("PRIVATE KEY").into()), "tls.key: is damaged"),
        (with("key", junk("ENCRYPTED PRIVATE KEY").into()), "tls.key: has a passphrase"),
        (with("key", certificate.into()), "tls.key: holds no private key"),
        (with("key", Value::Null), "tls.key: is needed"),
        (json!({"tls": {}}), "tls: is empty"),
        (json!({"auth": {"type": "digest"}}), "must be `basic` or `oauth2`"),
        (json!({"auth": {"type": "basic", "user": "a"}}), "missing field `password`"),
        (json!({"auth": {"type": "basic", "user": "a:b", "password": "c"}}), "auth.user: "),
        (json!({"auth": basic(), "headers": {"authorization": "x"}}), "keep one of the two"),
        (json!({"auth": basic(), "format": {"signature": {"header": "Authorization"}}}), "keep one of the two"),
    ] {
        let problem = world.patch(&hook.path, fields.clone()).await.refused(422, words);
        assert!(!problem.to_string().contains(&key[30..60]));
        fields["url"] = hook.url().into();
        world.post("/v1/webhooks", fields).await.refused(422, words);
    }
    assert_eq!(world.list("/v1/webhooks").await.len(), 1);
}

#[tokio::test]
async fn a_credential_in_the_wrong_shape_is_not_repeated_in_the_refusal() {
    let world = World::new().await;
    for (field, value) in [
        ("tls", json!("-----BEGIN PRIVATE KEY-----77777777")),
        ("auth", json!("me:77777777")),
        ("auth", json!({"type": "basic", "user": "me", "password": 77777777})),
        ("headers", json!("Authorization: 77777777")),
        ("secret", json!(77777777)),
    ] {
        let reply = world.post("/v1/webhooks", json!({"url": "http://127.0.0.1:9/", field: value})).await;
        assert!(reply.status == 422 && reply.text.contains(field) && !reply.text.contains("777"), "{}", reply.text);
    }
}
