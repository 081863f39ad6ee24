//! Untidy answers count, and each failure is put into an owner's words.

use surehook_tests::*;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

#[tokio::test]
async fn a_200_is_delivered_once_however_untidy_it_is() {
    let world = World::new().await;
    let raw = |text: &str| Answer::Raw(text.into());
    let answers = [
        Answer::untidy(200, "Set-Cookie: probe=ab\x01cd; path=/"),
        Answer::untidy(200, vec!["Set-Cookie: c=1"; 150].join("\r\n")),
        Answer::untidy(200, format!("Content-Security-Policy: {}", "a".repeat(90_000))),
        Answer::untidy(200, "X-Folded: a\r\n b"),
        Answer::untidy(200, "X-Spaced : a"),
        Answer::untidy(200, "X Odd(name): a"),
        Answer::untidy(200, b"X-Latin: caf\xe9"),
        raw("HTTP/1.1 200\ncontent-length: 0\n\n"),
        raw("HTTP/1.1 100 Continue\r\n\r\nHTTP/1.0 200 OK\r\ncontent-length: 0\r\n\r\n"),
        raw("HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\nzz\r\n"),
        raw("HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nlonger than it says"),
    ];
    let hooks = futures::future::join_all(answers.map(|answer| world.subscribe(answer))).await;
    world.publish("order.paid").await;
    world.advance(days(2)).await;
    for (index, hook) in hooks.iter().enumerate() {
        let row = hook.newest().await;
        assert_eq!((hook.count(), text(&row["status"])), (1, "delivered"), "{index}: {}", row["error"]);
    }
}

#[tokio::test]
async fn a_redirect_names_its_target() {
    let world = World::new().await;
    let moved = world.subscribe(Answer::header(308, "location", "/moved here/")).await;
    let far = world.subscribe(Answer::header(301, "location", &"a".repeat(9000))).await;
    world.publish("order.paid").await;
    let target = format!("308 and pointed to http://127.0.0.1:{}/moved%20here/; redirects are not", moved.port);
    assert!(text(&moved.newest().await["error"]).contains(&target));
    assert!(text(&far.newest().await["error"]).len() < 450);
}

#[tokio::test]
async fn each_failed_handshake_or_answer_names_its_cause() {
    let world = World::with_policy(json!({"retryDelays": []})).await;
    let alert = |code: u8| vec![21, 3, 3, 0, 2, 2, code];
    for (scheme, reply, words) in [
        // What OpenSSL says when it has only CBC ciphers.
        ("https", alert(40), "shares no cipher with us"),
        ("https", alert(70), "neither TLS 1.2 nor 1.3"),
        ("https", alert(112), "would not serve this host name"),
        ("https", alert(116), "asks for a client certificate"),
        ("https", alert(49), "the alert AccessDenied; its TLS log says why"),
        // A ServerHello that ends too soon, for which we have no advice.
        ("https", vec![22, 3, 3, 0, 5, 2, 0, 0, 1, 3], "received corrupt message"),
        ("https", b"HTTP/1.1 400 Bad Request\r\n\r\n".to_vec(), "not plain HTTP"),
        ("https", Vec::new(), "hung up during the handshake"),
        ("http", b"SSH-2.0-OpenSSH_9.2\r\n".to_vec(), "is not valid HTTP/1.1"),
    ] {
        let server = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("{scheme}://{}/", server.local_addr().unwrap());
        let hook = world.subscribe_with(Endpoint::answering(200).await, json!({"url": url})).await;
        tokio::join!(world.publish("order.paid"), async {
            let mut stream = server.accept().await.unwrap().0;
            stream.read_buf(&mut Vec::with_capacity(1 << 16)).await.unwrap();
            stream.write_all(&reply).await.unwrap();
            stream.shutdown().await.unwrap();
            _ = stream.read_to_end(&mut Vec::new()).await;
        });
        let row = hook.newest().await;
        assert!(text(&row["error"]).contains(words), "no {words:?} in {row}");
        world.delete(&hook.path).await.expect(204);
    }
}

/// A server sends the same alert when its renegotiation is declined.
#[tokio::test]
async fn a_handshake_failure_after_the_handshake_is_not_blamed_on_ciphers() {
    let world = World::new().await;
    world.dns.set("bank.test", &["127.0.0.1"]);
    let bank = Authority::named("Bank");
    let server = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("https://bank.test:{}/", server.local_addr().unwrap().port());
    let hook = world.hook_with(json!({"url": url, "tls": bank.client()})).await;
    tokio::join!(world.publish("order.paid"), async {
        let accepting = bank.issue_failing_late("bank.test").accept(server.accept().await.unwrap().0);
        let (_, mut stream) = accepting.into_fallible().await.unwrap_err();
        _ = stream.read_to_end(&mut Vec::new()).await;
    });
    let error = hook.newest().await["error"].to_string();
    assert!(error.contains("tried to renegotiate") && !error.contains("cipher"), "{error}");
}

#[tokio::test]
async fn a_retry_that_would_come_after_fourteen_days_is_not_shown_as_due() {
    let world = World::with_policy(json!({"retryDelays": [20 * 86_400], "disableAfter": 100 * 86_400})).await;
    let hook = world.subscribe(500).await;
    world.publish("order.paid").await;
    let row = hook.newest().await;
    assert_eq!((text(&row["status"]), &row["nextAttemptAt"]), ("pending", &Value::Null));
    let page = world.sign_in(ACCOUNT, json!({})).await.get(&format!("/portal/deliveries/{}", text(&row["id"]))).await;
    page.shows(200, "No further attempt");
    world.advance(days(21)).await;
    assert_eq!((hook.count(), text(&hook.newest().await["status"])), (1, "failed"));
}

#[tokio::test]
async fn a_broken_chunk_is_400_and_an_odd_source_404() {
    let world = World::receiving(json!({"up": {"scheme": "standard", "secrets": [SECRET]}})).await;
    for path in ["/v1/events", "/in/up"] {
        let mut stream = TcpStream::connect(world.url.trim_start_matches("http://")).await.unwrap();
        let head = format!("host: x\r\nauthorization: Bearer {ADMIN_KEY}\r\ntransfer-encoding: chunked");
        stream.write_all(format!("POST {path} HTTP/1.1\r\n{head}\r\n\r\nzz\r\n").as_bytes()).await.unwrap();
        let mut reply = String::new();
        stream.read_to_string(&mut reply).await.unwrap();
        assert!(reply.starts_with("HTTP/1.1 400") && reply.contains("unreadable_body"), "{reply}");
    }
    world.post("/in/%ff", json!({})).await.refused(404, "no source");
}
