//! The receiver. `tests/clients` signs with each vendor's own library.

use base64::prelude::{BASE64_STANDARD, Engine};
use futures::future::join_all;
use surehook_core::signing::hmac_sha256;
use surehook_core::sources::parse_sources;
use surehook_local::Fault;
use surehook_store::clock::{Clock, SystemClock};
use surehook_tests::*;

/// Shorter than a secret for sending may be.
const SHORT: &str = "whsec_c2hvcnQ=";

fn sources() -> Value {
    json!({
        "shop": {"scheme": "standard", "secrets": [SECRET, format!(" {SHORT}\n")]},
        "bank": {"scheme": "standard", "secrets": [SECRET]},
        "acme": {"scheme": "branded", "brand": "Acme", "secrets": ["plain"]},
    })
}

#[tokio::test]
async fn an_event_is_handed_off_once_for_each_source_within_35_days() {
    let world = World::receiving(sources()).await;
    let deliver = async |source: &str, secret: &str| world.deliver(source, secret, "#1", "{ \"a\": 1.10 }").await;
    assert_eq!(deliver("shop", SECRET).await.expect(200), json!({"duplicate": false}));
    let expected = json!({
        "v": 1, "source": "shop", "eventId": "#1", "via": "webhook", "receivedAt": world.now().to_string(),
        "body": "{ \"a\": 1.10 }",
    });
    assert_eq!(world.work().await, [expected]);
    assert_eq!(deliver("bank", SECRET).await.expect(200)["duplicate"], false);
    deliver("bank", SHORT).await.refused(401, "no signature matches");
    deliver("nobody", SECRET).await.refused(404, "source");

    world.advance(days(35) - seconds(1)).await;
    assert_eq!(deliver("shop", SHORT).await.expect(200), json!({"duplicate": true}));
    world.advance(seconds(1)).await;
    assert_eq!(deliver("shop", SHORT).await.expect(200)["duplicate"], false);
    assert_eq!(world.restart().await.work().await.len(), 3);
}

#[tokio::test]
async fn fifty_racing_copies_give_one_work_message() {
    let world = World::receiving(sources()).await;
    let replies = join_all((0..50).map(|_| world.deliver("shop", SECRET, "e1", "{}"))).await;
    assert!(replies.iter().all(|reply| [200, 503].contains(&reply.status)));
    assert_eq!(replies.iter().filter(|reply| reply.json["duplicate"] == false).count(), 1);
    assert_eq!(world.work_ids().await, ["e1"]);
}

#[tokio::test]
async fn a_hand_off_that_dies_before_or_after_any_step_loses_nothing() {
    let world = World::receiving(sources()).await;
    // The steps are the claim, the send and marking it done.
    for (survives, fault, first_status, copies) in [
        (0, Fault::Before, 503, 1),
        (0, Fault::After, 503, 1),
        (1, Fault::Before, 503, 1),
        (1, Fault::After, 503, 2),
        (2, Fault::Before, 200, 1),
        (2, Fault::After, 200, 1),
    ] {
        let id = format!("{survives}-{fault:?}");
        let on_queue = async || world.work_ids().await.iter().filter(|other| **other == id).count();
        world.faults.kill("receiver", survives, fault);
        let mut status = world.deliver("shop", SECRET, &id, "{}").await.status;
        assert_eq!(status, first_status, "{id}");
        world.faults.clear();
        for _ in 0..2 {
            if status != 200 {
                status = world.deliver("shop", SECRET, &id, "{}").await.status;
            }
            assert!(status == 503 || on_queue().await > 0, "{id} got a false 200");
            world.advance(minutes(1)).await;
        }
        assert_eq!((status, on_queue().await), (200, copies), "{id}");
    }
}

#[tokio::test]
async fn when_the_queue_is_down_the_answer_is_503_and_the_retry_need_not_wait() {
    let world = World::receiving(sources()).await;
    world.faults.set(|call| (call.operation == "SendMessageBatch").then_some(Fault::Before));
    world.deliver("shop", SECRET, "e1", "{}").await.refused(503, "try it again");
    world.faults.clear();
    assert_eq!(world.deliver("shop", SECRET, "e1", "{}").await.expect(200)["duplicate"], false);
}

#[tokio::test]
async fn a_body_of_260_kib_goes_through_whatever_its_characters() {
    let world = World::receiving(sources()).await;
    let full = |piece: &[u8]| piece.repeat(260 * 1024 / piece.len());
    let bodies = [
        (Vec::new(), true),
        (full(b"\""), true),
        (full("\u{ffff}\u{fffe}😀\0\r\n\u{feff}".as_bytes()), true),
        (full(b"\x01"), false),
        (full(b"\xff\xfe"), false),
    ];
    for (index, (body, is_text)) in bodies.into_iter().enumerate() {
        world.deliver("shop", SECRET, &index.to_string(), body.clone()).await.expect(200);
        let message = world.work().await.remove(index);
        let carried = if is_text {
            text(&message["body"]).into()
        } else {
            BASE64_STANDARD.decode(text(&message["bodyBase64"])).unwrap()
        };
        assert!(carried == body, "body {index}");
    }
    world.deliver("shop", SECRET, "big", vec![b'x'; 260 * 1024 + 1]).await.refused(413, "260 KiB");
}

#[tokio::test]
async fn branded_takes_its_id_from_the_signed_body_and_minds_the_time() {
    let world = World::receiving(sources()).await;
    let send = async |off: i64, id_header: &str, body: &str| {
        let at = SystemClock.now().unix_seconds() as i64 + off;
        let mac = hex::encode(hmac_sha256(b"plain", &[format!("{at}.{body}").as_bytes()]));
        let signed =
            world.with("x-acme-signature", &format!("t={at},v1=00,v1={mac}")).with("x-acme-event-id", id_header);
        signed.send("POST", "/in/acme", body).await
    };
    send(-290, "e1", r#"{"id":"e1"}"#).await.expect(200);
    send(290, "17", r#"{"id":17}"#).await.expect(200);
    send(-310, "e2", r#"{"id":"e2"}"#).await.refused(401, "check both clocks");
    send(310, "e2", r#"{"id":"e2"}"#).await.refused(401, "check both clocks");
    send(0, "e2", r#"{"id":"e1"}"#).await.refused(401, "differs from the body's id");
    send(0, "e2", "{}").await.refused(422, "the body's `id`");
    world.send("POST", "/in/acme", "{}").await.refused(401, "x-acme-signature is missing");
    assert_eq!(world.work_ids().await, ["17", "e1"]);
}

#[tokio::test]
async fn work_is_forwarded_to_a_local_handler_until_it_takes_it() {
    let handler = Endpoint::answering(500).await;
    let mut setup = Setup::new(&[]).receiving(&sources());
    setup.options.forward = handler.url().parse().ok();
    let world = setup.start().await;
    world.deliver("shop", SECRET, "e1", "{}").await.expect(200);
    eventually("it is forwarded", async || handler.count() > 0).await;
    assert_eq!(world.work().await, [handler.take()[0].json()]);

    handler.answer(204);
    world.settle().await;
    assert!(world.work().await.is_empty() && handler.count() > 0);
}

#[test]
fn bad_sources_name_the_place_and_repeat_no_secret() {
    let with_secret = |secret: &str| json!({"scheme": "standard", "secrets": [SECRET, secret]});
    for (source, words) in [
        (with_secret(""), "shop: secrets[1] is empty"),
        (with_secret("whsec_"), "shop: secrets[1] is empty"),
        (with_secret("whsec_!!!!"), "shop: secrets[1] is not base64"),
        (json!({"scheme": "standard", "secrets": SECRET}), "shop.secrets: must be a sequence"),
        (json!(SECRET), "shop: must be"),
        (json!({"scheme": "paypal", "secrets": [SECRET]}), "shop.scheme: unknown variant `paypal`"),
        (json!({"scheme": "github"}), "go together"),
        (json!({"scheme": "github", "secret": SECRET}), "unknown field `secret`"),
        (json!({"poll": {"url": "http://feed.test/", "token": SECRET}}), "https://"),
        (json!({"poll": {"url": "https://feed.test/", "token": format!("Bearer {SECRET}")}}), "poll.token"),
        (json!({"poll": {"url": "https://feed.test/", "items": "data"}}), "shop.poll.items: must be a JSON Pointer"),
    ] {
        let error = parse_sources(&json!({"shop": source}).to_string()).err().unwrap().to_string();
        assert!(error.contains(words) && !error.contains(SECRET), "{error}");
    }
}

#[tokio::test]
async fn a_sources_file_works_with_a_byte_order_mark_crlf_and_blank_lines() {
    let setup = Setup::new(&[]).receiving(&json!({}));
    let saved = format!("\u{feff}\n{:#}\n\n", sources()).replace('\n', "\r\n");
    std::fs::write(setup.options.sources.as_ref().unwrap(), saved).unwrap();
    setup.start().await.deliver("shop", SECRET, "e1", "{}").await.expect(200);
}
