//! A mistake in the sources leaves each source's last good version in force.

use std::sync::{Arc, Mutex};
use surehook_service::inbound;

use aws_config::{BehaviorVersion, Region};
use surehook_aws::lambda::Lambda;
use surehook_local::tap::Fault;
use surehook_reconciler::Reconciler;
use surehook_service::inbound::inbox::Inbox;
use surehook_service::settings::environment::Environment;
use surehook_store::clock::Deadline;
use surehook_store::metrics::Metrics;
use surehook_tests::*;

const OTHER_SECRET: &str = "whsec_b3RoZXI=";
const STRAY_COMMA: &str = r#"{"shop": {"scheme": "standard", "secrets": ["whsec_b3RoZXI="],}}"#;

fn source(secret: &str) -> Value {
    json!({"scheme": "standard", "secrets": [secret]})
}

fn write_sources(world: &World, text: &str) {
    std::fs::write(world.setup.options.sources.as_ref().unwrap(), text).unwrap();
}

#[tokio::test]
async fn broken_json_changes_nothing_even_after_a_restart() {
    let feed = Endpoint::answering(Answer::body(200, r#"{"data": [{"id": "polled"}], "nextCursor": null}"#)).await;
    let mut world = World::receiving(json!({"shop": source(SECRET), "audit": {"poll": {"url": feed.url()}}})).await;
    world.deliver("shop", SECRET, "e0", "{}").await.expect(200);
    for (id, broken) in [("e1", STRAY_COMMA), ("e2", ""), ("e3", "[]")] {
        write_sources(&world, broken);
        world.deliver("shop", SECRET, id, "{}").await.expect(200);
        world = world.restart().await;
        assert_eq!(world.deliver("shop", SECRET, id, "{}").await.expect(200)["duplicate"], true);
    }
    world.deliver("new", SECRET, "e4", "{}").await.expect(503);
    world.settle().await;
    assert_eq!(world.work_ids().await, ["e0", "e1", "e2", "e3", "polled"]);
    let error = world.list("/v1/sources").await[1]["error"].to_string();
    assert!(error.contains("must be an object") && error.contains("last good version stays in force"), "{error}");

    world.set_sources(&json!({"shop": source(OTHER_SECRET)}));
    world.deliver("shop", SECRET, "e5", "{}").await.expect(401);
    assert_eq!(world.list("/v1/sources").await[0]["error"], Value::Null);
}

#[tokio::test]
async fn a_source_with_a_mistake_stays_as_it_was_while_the_others_change() {
    let world = World::receiving(json!({"shop": source(SECRET), "bank": source(SECRET), "gone": source(SECRET)})).await;
    world.settle().await;
    let slip = json!({"scheme": "standard", "secret": OTHER_SECRET});
    world.set_sources(&json!({"shop": slip, "bank": source(OTHER_SECRET)}));
    world.settle().await;
    for text in [json!({"shop": slip, "bank": slip, "gone": slip}).to_string(), STRAY_COMMA.into()] {
        write_sources(&world, &text);
        world.deliver("shop", SECRET, "e", "{}").await.expect(200);
        world.deliver("bank", OTHER_SECRET, "e", "{}").await.expect(200);
        world.deliver("bank", SECRET, "e", "{}").await.expect(401);
        world.deliver("gone", SECRET, "e", "{}").await.expect(503);
    }
}

#[tokio::test]
async fn a_running_receiver_keeps_its_sources_though_it_cannot_look_up_their_versions() {
    let world = World::receiving(json!({"shop": source(SECRET)})).await;
    world.faults.set(|call| call.body.contains(r#""S":"sources""#).then_some(Fault::Before));
    world.deliver("shop", SECRET, "e1", "{}").await.expect(200);
    write_sources(&world, STRAY_COMMA);
    world.deliver("shop", SECRET, "e2", "{}").await.expect(200);
}

#[tokio::test]
async fn on_aws_a_cold_start_reads_the_good_version_from_secrets_manager_and_counts_for_the_alarm() {
    let versions = Arc::new(Mutex::new(vec![json!({"shop": source(SECRET)}).to_string()]));
    let (secrets_manager, stored) = (Endpoint::answering(500).await, versions.clone());
    secrets_manager.script(move |request| {
        let stored = stored.lock().unwrap();
        let index = request.json()["VersionId"].as_str().map_or(stored.len() - 1, |id| id.parse().unwrap());
        Answer::body(200, &json!({"VersionId": index.to_string(), "SecretString": stored[index]}).to_string())
    });
    let config = aws_config::defaults(BehaviorVersion::latest()).test_credentials().region(Region::new("us-east-1"));
    let config = config.endpoint_url(secrets_manager.url()).load().await;
    let lambda = Lambda::new(Environment(&|_| Some("sources".into())), config).unwrap();

    let world = World::new().await;
    let cx = &world.local.sender.cx;
    let cold_start = async || {
        let (queue, metrics) = (cx.queues.first.clone(), Metrics::default());
        let sources = lambda.secret("SUREHOOK_SOURCES_SECRET").unwrap();
        let inbox = Inbox::new(cx.table.clone(), queue.clone(), sources, cx.clock.clone(), metrics.clone());
        Reconciler::new(inbox.clone(), queue).unwrap().poll(Deadline::after(minutes(1))).await.unwrap();
        assert!(matches!(inbound::sources::get(&inbox, &"shop".parse().unwrap(), minutes(5)).await, Ok(Some(Ok(_)))));
        metrics.take("stack", world.now()).map(|line| line["SourcesBroken"].clone())
    };
    assert_eq!(cold_start().await, None);
    for _ in 0..2 {
        versions.lock().unwrap().push(STRAY_COMMA.into());
        assert_eq!(cold_start().await, Some(json!(1)));
    }
    assert!(!world.table_holds(SECRET));
}
