//! What goes over the wire, and what each kind of answer leads to.

use std::time::Duration;

use surehook_core::render::signing::hmac_sha256;
use surehook_tests::*;
use tokio::net::{TcpListener, TcpSocket};

const AWKWARD: &str = r#"{"z":1,"a":1.10, "id":8202522731445525542,"é":"\u00e9\ud83d\ude00","z":1e999}"#;

#[tokio::test]
async fn an_attempt_carries_the_event_and_both_signatures() {
    let world = World::new().await;
    let hook = world.subscribe(204).await;
    let id = world.publish("order.paid").await;

    let request = &hook.received()[0];
    let body = format!(r#"{{"id":"{id}","type":"order.paid","timestamp":"{}","data":{{"n":1}}}}"#, world.now());
    assert_eq!(request.body, body);
    assert_eq!(request.header("content-type"), "application/json");
    assert!(request.verifies_with(&hook.secret));
    let at = request.header("webhook-timestamp");
    let mac = hmac_sha256(hook.secret.as_bytes(), &[format!("{at}.{body}").as_bytes()]);
    let signature = format!("t={at},v1={}", hex::encode(mac));
    for (name, value) in [("Event-Id", id.as_str()), ("Timestamp", at), ("Signature", &signature)] {
        assert!(request.headers.contains(&(format!("X-Surehook-{name}"), value.to_owned())), "{name}");
    }

    let row = hook.newest().await;
    let expected = json!({
        "id": row["id"], "webhookId": hook.id, "eventId": id, "event": "order.paid", "trigger": "publish",
        "status": "delivered", "attempts": 1, "responseStatus": 204, "error": null, "nextAttemptAt": null,
        "createdAt": world.now().to_string(), "deliveredAt": world.now().to_string(),
        "durationMs": hook.attempts().await[0]["durationMs"],
        "lastError": null, "canceled": false, "held": false, "resolvedBy": null,
    });
    assert_eq!(row, expected);
}

#[tokio::test]
async fn the_brand_names_the_headers() {
    let world = Setup::new(&[("SUREHOOK_BRAND", "Acme-Pay")]).start().await;
    let hook = world.subscribe(200).await;
    let id = world.publish("order.paid").await;
    assert!(hook.received()[0].headers.contains(&("X-Acme-Pay-Event-Id".into(), id)));
    assert_eq!(hook.received()[0].header("x-surehook-signature"), "");
}

#[tokio::test]
async fn data_is_the_same_bytes_on_send_retry_replay_and_in_the_feed() {
    let world = World::new().await;
    let hook = world.subscribe(500).await;
    let event = format!(r#"{{"data": {AWKWARD} ,"account":"acme","type":"a","id":"e1"}}"#);
    world.send("POST", "/v1/events", event).await.expect(202);
    world.advance(minutes(2)).await;
    world.post("/v1/webhooks/events/e1/replay", json!({})).await.expect(202);
    world.settle().await;

    let requests = hook.received();
    assert_eq!(requests.len(), 3);
    assert!(requests[0].body.ends_with(&format!(r#","data":{AWKWARD}}}"#)));
    assert_eq!(world.get("/v1/events/e1").await.text, requests[0].body);
    assert!(world.get("/v1/events").await.text.contains(&requests[0].body));
    assert!(requests.iter().all(|request| request.body == requests[0].body && request.verifies_with(&hook.secret)));
}

#[tokio::test]
async fn only_2xx_is_delivered_and_no_redirect_is_followed() {
    let world = World::new().await;
    let elsewhere = Endpoint::answering(200).await;
    for status in [200, 201, 299, 301, 302, 307, 308, 400, 401, 410, 429, 500, 503] {
        let hook = world.subscribe(Answer::header(status, "location", &elsewhere.url())).await;
        world.publish("order.paid").await;
        let row = hook.newest().await;
        assert_eq!(row["responseStatus"], status);
        assert_eq!(row["status"], if status < 300 { "delivered" } else { "pending" }, "{status}");
        assert_eq!(row["error"].as_str().is_some_and(|error| error.contains(&status.to_string())), status >= 300);
        world.delete(&hook.path).await.expect(204);
    }
    assert_eq!(elsewhere.count(), 0);
}

async fn error_of(world: &World, endpoint: Endpoint, url: &str) -> String {
    let hook = world.subscribe_with(endpoint, json!({"url": url})).await;
    world.publish("order.paid").await;
    let row = hook.newest().await;
    assert_eq!((text(&row["status"]), &row["attempts"], &row["responseStatus"]), ("pending", &json!(1), &Value::Null));
    world.delete(&hook.path).await.expect(204);
    text(&row["error"]).to_owned()
}

#[tokio::test]
async fn a_refused_or_broken_connection_says_so() {
    let world = World::new().await;
    // Bound but not listening, so that nothing else can take the port.
    let closed = TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("http://{}/", closed.local_addr().unwrap());
    assert!(error_of(&world, Endpoint::answering(200).await, &url).await.contains("connection refused"));

    let rude = Endpoint::answering(Answer::HangUp).await;
    let url = rude.url();
    assert!(error_of(&world, rude, &url).await.contains("without a valid HTTP answer"));
}

#[tokio::test]
async fn tls_goes_to_the_checked_address_and_verifies_the_certificate() {
    let world = World::new().await;
    world.dns.set("shop.test", &["127.0.0.1"]);
    let url = |endpoint: &Endpoint| format!("https://shop.test:{}/in?token=1", endpoint.port);
    for (tls, words) in [
        (Authority::named("Stranger").issue("shop.test", 2200), "not from a trusted authority"),
        (Authority::trusted().issue("other.test", 2200), "for another host name"),
        (Authority::trusted().issue("shop.test", 2020), "has expired"),
    ] {
        let endpoint = Endpoint::over_tls(200, tls).await;
        let url = url(&endpoint);
        let error = error_of(&world, endpoint, &url).await;
        assert!(error.starts_with("TLS error") && error.contains(words), "{error}");
    }

    let endpoint = Endpoint::over_tls(200, Authority::trusted().issue("shop.test", 2200)).await;
    let fields = json!({"url": url(&endpoint)});
    let hook = world.subscribe_with(endpoint, fields).await;
    world.publish("order.paid").await;
    assert_eq!(hook.newest().await["status"], "delivered");
    assert_eq!(hook.received()[0].path, "/in?token=1");
    assert_eq!(hook.received()[0].header("host"), format!("shop.test:{}", hook.port));
}

#[tokio::test]
async fn connecting_has_three_seconds_and_the_whole_attempt_ten() {
    let world = World::new().await;
    // It never starts the TLS handshake.
    let mute = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("https://{}/", mute.local_addr().unwrap());
    let unconnected = world.subscribe_with(Endpoint::answering(200).await, json!({"url": url})).await;
    let hanging = world.subscribe(Answer::Hang).await;
    world.publish("order.paid").await;

    for (hook, words, at_least) in
        [(unconnected, "timed out while connecting", 3000), (hanging, "no answer within 10s", 10_000)]
    {
        let attempt = &hook.attempts().await[0];
        assert!(text(&attempt["error"]).contains(words), "{attempt}");
        assert!(attempt["durationMs"].as_u64().unwrap() >= at_least, "{attempt}");
        assert_eq!(hook.newest().await["status"], "pending");
    }
}

#[tokio::test]
async fn a_huge_endless_or_trickling_body_is_cut_short() {
    let world = World::new().await;
    let huge = world.subscribe(Answer::body(200, &"x".repeat(5_000_000))).await;
    let endless = world.subscribe(Answer::Endless { size: 100, pause: Duration::ZERO }).await;
    let trickling = world.subscribe(Answer::Endless { size: 1, pause: Duration::from_millis(300) }).await;
    let wide = world.subscribe(Answer::body(200, &"€".repeat(1000))).await;
    world.publish("order.paid").await;
    world.advance(hours(1)).await;

    for (hook, kept) in [(huge, 1024..=1024), (endless, 1024..=1024), (trickling, 1..=40), (wide, 1023..=1023)] {
        let attempts = hook.attempts().await;
        assert_eq!((attempts.len(), hook.count()), (1, 1));
        assert!(kept.contains(&text(&attempts[0]["responseBody"]).len()), "{}", attempts[0]);
        assert_eq!(hook.newest().await["status"], "delivered");
    }
}

#[tokio::test]
async fn a_subscription_rests_after_a_time_out_and_no_attempt_is_lost() {
    let world = Setup::new(&[]).impatient().start().await;
    let hook = world.subscribe(Answer::Hang).await;
    world.publish("first").await;
    hook.answer(200);
    world.publish("second").await;
    world.advance(seconds(14)).await;
    assert_eq!((hook.count(), &hook.newest().await["attempts"]), (1, &json!(0)));

    world.advance(seconds(1)).await;
    let row = hook.newest().await;
    assert_eq!((text(&row["status"]), &row["attempts"]), ("delivered", &json!(1)));
}

#[tokio::test]
async fn a_time_out_beside_a_delivered_attempt_starts_no_rest() {
    let world = Setup::new(&[]).impatient().start().await;
    let hook = world.subscribe(200).await;
    hook.script(|request| if request.body.contains("slow") { Answer::Hang } else { 200.into() });
    // Apart, so that they are in different batches.
    world.publish_many(ACCOUNT, "slow", 1).await;
    eventually("the slow one has begun", async || hook.count() == 1).await;
    world.publish("beside").await;
    world.publish("after").await;
    assert_eq!(each(&hook.log().await, "status"), ["delivered", "delivered", "pending"]);
}

#[tokio::test]
async fn a_policy_sets_its_own_time_out() {
    // A second of a policy's is 150 ms here.
    let world = Setup::new(&[]).impatient().start().await;
    let (patient, slow) = (world.other_account("patient").await, Answer::from(200).after(seconds(2)));
    world.put("/v1/accounts/patient", json!({"policy": {"timeout": 30}})).await.expect(200);
    world.set_policy(json!({"timeout": 2})).await;
    let (waited_for, hanging) = (patient.subscribe(slow).await, world.subscribe(Answer::Hang).await);
    world.publish_many("patient", "e", 1).await;
    world.publish("order.paid").await;

    assert_eq!(waited_for.newest().await["status"], "delivered");
    assert!(text(&hanging.newest().await["error"]).contains("no answer within 300ms"));
    for timeout in [0, 31] {
        world.put("/v1/accounts/acme", json!({"policy": {"timeout": timeout}})).await.refused(422, "from 1 to 30");
    }
}
