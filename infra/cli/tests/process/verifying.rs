//! `surehook listen` and `surehook verify`.

use surehook_tests::*;

use crate::running::{Finished, Running, surehook};

#[tokio::test]
async fn listen_verifies_prints_and_fails_on_request() {
    let world = World::new().await;
    let listening =
        Running::start(surehook(&["listen", "--port", "0", "--secret", SECRET, "--fail", "503", "--fail-first", "1"]));
    let url = listening.word_after("listening on").await;
    world.post("/v1/webhooks", json!({"id": "right", "url": url, "secret": SECRET})).await.expect(201);
    world.post("/v1/webhooks", json!({"id": "wrong", "url": url})).await.expect(201);
    let id = world.publish("order.paid").await;
    world.advance(minutes(2)).await;

    for words in ["503 failed on purpose", "401 no signature matches", &format!("200 verified  {{\"id\":\"{id}\"")] {
        listening.prints(words).await;
    }
    assert_eq!(each(&world.list("/v1/deliveries?status=delivered").await, "webhookId"), ["right"]);
}

#[tokio::test]
async fn verify_says_why_a_signature_does_not_match() {
    let world = World::new().await;
    let hook = world.subscribe(200).await;
    world.publish("order.paid").await;
    let (request, file) = (hook.take().remove(0), tempfile::NamedTempFile::new().unwrap());
    let lines: String = request.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    std::fs::write(&file, format!("POST /hook HTTP/1.1\r\n{lines}")).unwrap();

    let (body, secret) = (request.body.as_str(), hook.secret.as_str());
    for (scheme, secret, body, code, words) in [
        ("standard", secret, body, 0, "the signature matches"),
        ("branded", secret, body, 0, "the signature matches"),
        ("standard", secret, &format!("{body}\n"), 1, "white space"),
        ("standard", secret, &body.replace(',', ", "), 1, "laid out anew"),
        ("standard", secret, &body.replace("paid", "void"), 1, "no signature matches"),
        ("standard", SECRET, body, 1, "no signature matches"),
        ("standard", "whsec_!!!!", body, 1, "the secret is not base64"),
        ("stripe", secret, body, 1, "stripe-signature is missing"),
    ] {
        let command =
            surehook(&["verify", "--scheme", scheme, "--secret", secret, "--headers", file.path().to_str().unwrap()]);
        Finished::of(command, body.as_bytes()).await.says(code, words);
    }
}

#[tokio::test]
async fn verify_reads_headers_as_people_save_them() {
    let world = World::new().await;
    let hook = world.subscribe(200).await;
    world.publish("order.paid").await;
    let (request, file) = (hook.take().remove(0), tempfile::NamedTempFile::new().unwrap());
    let verify = async |saved: &[u8]| {
        std::fs::write(&file, saved).unwrap();
        let command = surehook(&["verify", "--secret", &hook.secret, "--headers", file.path().to_str().unwrap()]);
        Finished::of(command, request.body.as_bytes()).await
    };

    let pairs = || request.headers.iter().cloned();
    let mut object: Value = pairs().collect();
    object["webhook-timestamp"] = request.header("webhook-timestamp").parse().unwrap();
    let named: Value = pairs().map(|(name, value)| json!({"name": name, "value": value})).collect();
    for saved in [
        format!("{object:#}"),
        json!({"version": "2.0", "headers": object, "body": "…"}).to_string(),
        pairs().map(|(name, value)| (name, vec![value])).collect::<Value>().to_string(),
        json!(request.headers).to_string(),
        json!({"log": {"entries": [{"request": {"headers": named}}]}}).to_string(),
        pairs().map(|(name, value)| format!("> {name}: {value}\n")).collect(),
    ] {
        verify(saved.as_bytes()).await.says(0, "the signature matches");
    }
    let utf16: Vec<u8> = format!("\u{feff}{object}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    verify(&utf16).await.says(0, "the signature matches");

    verify(b"{'webhook-id': 'a'}").await.says(1, "it begins as JSON, but is not JSON");
    verify(b"nothing of the kind").await.says(1, "it holds no header");
    verify(br#"{"HTTP_WEBHOOK_ID": "a"}"#).await.says(1, "The headers are: http_webhook_id");
}
