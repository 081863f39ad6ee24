//! What stands in for AWS on a laptop: its queues and its schedule.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use surehook_tests::*;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

#[tokio::test]
async fn a_burst_does_not_wait_for_one_slow_attempt() {
    // First attempts have one queue, and replays the other.
    for is_replay in [false, true] {
        let mut setup = Setup::new(&[]);
        setup.options.egress.usual_timeout = hours(1);
        let world = setup.start().await;
        let (hook, _) = world.subscribe_after_missing(101).await;
        hook.answer(Answer::Hang);
        match is_replay {
            true => world.post("/v1/webhooks/events/e-00000/replay", json!({})).await.expect(202),
            false => hook.call("ping", json!({})).await.expect(202),
        };
        eventually("it hangs", async || hook.take().len() == 1).await;

        hook.answer(200);
        if is_replay {
            hook.start_replay(json!({})).await;
            world.local.sweeper.sweep(surehook_store::clock::Deadline::after(minutes(1))).await;
        } else {
            world.pause_sender(true);
            world.publish_many(ACCOUNT, "burst", 100).await;
            world.pause_sender(false);
        }
        eventually("the burst arrives", async || hook.count() == 100).await;
    }
}

#[tokio::test]
async fn the_clock_is_not_moved_under_a_poll() {
    let (gate, page) = (Gate::default(), json!({"data": [{"id": "a"}, {"id": "b"}]}));
    let feed = Endpoint::answering(gate.holding(Answer::body(200, &page.to_string()))).await;
    let mut setup = Setup::new(&[]).receiving(&json!({"up": {"poll": {"url": feed.url()}}}));
    setup.options.frozen_at = None;
    let world = setup.start().await;
    eventually("the first poll is under way", async || feed.count() == 1).await;
    let began = world.now();
    tokio::join!(world.advance(hours(1)), async {
        // Time for a clock that did not wait to move.
        tokio::time::sleep(Duration::from_millis(300)).await;
        assert!(world.now() < began + minutes(4));
        gate.open();
    });
    assert_eq!(world.work_ids().await, ["a", "b"]);
}

#[tokio::test]
async fn the_health_check_fails_while_the_table_cannot_be_written_and_writes_seldom() {
    let world = World::new().await;
    let writes = world.faults.count(|call| call.operation == "PutItem");
    for _ in 0..5 {
        world.get("/healthz").await.expect(200);
    }
    assert_eq!(writes(), 1);

    world.faults.set(|call| (call.operation == "PutItem").then_some(surehook_local::tap::Fault::Before));
    world.advance(seconds(3)).await;
    world.get("/healthz").await.refused(503, "written");
    world.faults.clear();
    world.advance(seconds(3)).await;
    world.get("/healthz").await.expect(200);
}

/// A browser does this to the first of two clicks.
#[tokio::test]
async fn a_call_runs_to_its_end_though_its_caller_hangs_up() {
    let world = World::new().await;
    let hook = world.subscribe(200).await;
    let (hung_up, is_waking) = (Gate::default(), Arc::new(AtomicBool::new(false)));
    let (gate, flag) = (hung_up.clone(), is_waking.clone());
    world.faults.set_async(move |call| {
        let (is_send, gate) = (call.operation == "SendMessageBatch", gate.clone());
        flag.fetch_or(is_send, Ordering::Relaxed);
        Box::pin(async move {
            if is_send {
                gate.opened().await;
            }
            None
        })
    });

    let body = json!({"account": ACCOUNT, "type": "order.paid", "data": 1}).to_string();
    let head = format!("Host: surehook\r\nAuthorization: Bearer {ADMIN_KEY}\r\nContent-Length: {}", body.len());
    let mut caller = TcpStream::connect(world.local.url.trim_start_matches("http://")).await.unwrap();
    caller.write_all(format!("POST /v1/events HTTP/1.1\r\n{head}\r\n\r\n{body}").as_bytes()).await.unwrap();
    eventually("its row is written", async || is_waking.load(Ordering::Relaxed)).await;
    caller.shutdown().await.unwrap();
    assert_eq!(caller.read(&mut [0]).await.unwrap(), 0, "the server has dropped the connection");

    hung_up.open();
    // The clock stands still, so no sweep comes to the rescue.
    eventually("it arrives", async || hook.count() == 1).await;
}
