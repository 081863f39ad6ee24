//! The parts of a large event go when its data does, and no crash leaves any behind.

use surehook_local::tap::Fault;
use surehook_tests::*;

const DAY: u64 = 86_400;
/// Takes two parts.
const BYTES: usize = 600_000;

fn event(name: &str) -> Value {
    static NOISE: std::sync::LazyLock<Value> = std::sync::LazyLock::new(|| large_data("", BYTES));
    json!({"account": ACCOUNT, "type": "a", "id": "e", "tags": ["t"], "data": {"name": name, "more": *NOISE}})
}

fn parts(world: &World) -> usize {
    world.items_with("pk").iter().filter(|item| text(&item["pk"]["S"]).starts_with("B#")).count()
}

#[tokio::test]
async fn a_publish_that_dies_at_any_write_is_completed_by_its_repeat_and_leaves_no_other_parts() {
    for fault in [Fault::Before, Fault::After] {
        let world = World::new().await;
        let hook = world.subscribe(200).await;
        for survives in 0.. {
            let mut event = event("Erika");
            event["id"] = format!("e{survives}").into();
            let died = world.faults.kill("api", survives, fault);
            world.post("/v1/events", event.clone()).await;
            world.faults.clear();
            assert!(!world.table_holds("Erika"), "parts are encrypted");
            world.post("/v1/events", event.clone()).await.expect(202);
            world.advance(minutes(4)).await;
            let sent = hook.take();
            assert!(sent.len() == 1 && sent[0].json()["data"] == event["data"], "after {survives} writes");
            assert_eq!(parts(&world), 2, "after {survives} writes");

            world.delete(&format!("/v1/events/e{survives}")).await.expect(204);
            assert_eq!(parts(&world), 0);
            if !*died.lock().unwrap() {
                assert!(survives > 5);
                break;
            }
        }
    }
}

#[tokio::test]
async fn a_publish_that_stalls_until_its_parts_are_swept_away_is_not_accepted() {
    let world = World::new().await;
    let gate = Gate::default();
    let has_come = world.faults.hold_first(&gate, None, |call| call.operation == "TransactWriteItems");
    let sweeping = async {
        has_come.opened().await;
        world.advance(minutes(4)).await;
        gate.open();
    };
    let (stalled, ()) = tokio::join!(world.post("/v1/events", event("Erika")), sweeping);
    assert_eq!((stalled.status, parts(&world), world.items_with("targets").len()), (503, 0, 0));
}

#[tokio::test]
async fn of_two_publishes_that_race_the_loser_takes_its_parts_back() {
    let world = World::new().await;
    let gate = Gate::default();
    let has_come = world.faults.hold_first(&gate, None, |call| call.operation == "TransactWriteItems");
    let overtaking = async {
        has_come.opened().await;
        world.post("/v1/events", event("Max")).await.expect(202);
        gate.open();
    };
    let (overtaken, ()) = tokio::join!(world.post("/v1/events", event("Erika")), overtaking);
    assert_eq!((overtaken.status, parts(&world)), (409, 2));
    assert_eq!(world.get("/v1/events/e").await.expect(200)["data"]["name"], "Max");
}

#[tokio::test]
async fn the_sweeper_deletes_the_parts_of_an_erasure_that_died() {
    let world = World::new().await;
    world.post("/v1/events", event("Erika")).await.expect(202);
    world.faults.kill("api", 1, Fault::Before);
    world.delete("/v1/events/e").await.expect(503);
    world.faults.clear();
    assert_eq!((parts(&world), world.items_with("parts").len()), (2, 0), "their key is gone");
    world.advance(minutes(2)).await;
    assert_eq!((parts(&world), world.items_with("due")), (0, world.items_with("byLog")), "only the count is owed");

    assert_eq!(world.post("/v1/events", event("Erika")).await.expect(202)["duplicate"], true);
    world.post("/v1/events", event("Max")).await.expect(409);
    assert_eq!(parts(&world), 0);
}

#[tokio::test]
async fn an_event_that_is_erased_while_a_sender_reads_its_parts_is_not_sent_and_is_no_fault() {
    let world = World::new().await;
    let hook = world.subscribe(200).await;
    let gate = Gate::default();
    let has_come = world.faults.hold_first(&gate, None, |call| call.function == "sender" && call.body.contains("\"B#"));
    world.post("/v1/events", event("Erika")).await.expect(202);
    has_come.opened().await;
    world.delete("/v1/events/e").await.expect(204);
    gate.open();
    world.settle().await;
    assert_eq!((hook.count(), &hook.newest().await["status"]), (0, &json!("failed")));
    assert!(world.purge_queues().is_empty());
}

#[tokio::test]
async fn a_superseded_event_keeps_its_own_parts_until_its_id_is_erased() {
    let world = World::with_policy(json!({"retention": 3600, "retryDelays": [7200]})).await;
    let hook = world.subscribe(500).await;
    world.post("/v1/events", event("Erika")).await.expect(202);
    world.advance(minutes(90)).await;
    hook.answer(200);
    assert_eq!(world.post("/v1/events", event("Max")).await.expect(202)["duplicate"], false);
    world.advance(hours(1)).await;
    assert_eq!(
        json!(hook.read_each(|request| request.json()["data"]["name"].take())),
        json!(["Erika", "Max", "Erika"])
    );
    assert_eq!(parts(&world), 4);
    world.delete("/v1/events/e").await.expect(204);
    assert_eq!(parts(&world), 0);
}

#[tokio::test]
async fn they_go_with_the_data_however_that_goes() {
    for way in ["by tag", "expunged", "short retention", "purge", "account"] {
        let world = World::with_policy(json!({"retention": 90 * DAY})).await;
        let app = world.app(ACCOUNT);
        let own_hours = (way == "short retention").then_some(1);
        let fields = json!({"payload": event("Erika")["data"], "tags": ["t"], "payloadRetentionHours": own_hours});
        let id = app.message(fields).await;
        world.advance(minutes(5)).await;
        assert_eq!(parts(&world), 2);
        match way {
            "by tag" => _ = world.run_job("recalls", json!({"since": "2020-01-01", "tag": "t", "erase": true})).await,
            "expunged" => _ = app.delete(&format!("/msg/{id}/content")).await.expect(204),
            "short retention" => _ = world.advance(hours(3)).await,
            "purge" => {
                world.set_policy(json!({"retention": DAY})).await;
                world.advance(days(17)).await;
            }
            _ => {
                world.delete(&format!("/v1/accounts/{ACCOUNT}")).await.expect(204);
                world.advance(minutes(5)).await;
            }
        }
        assert_eq!(parts(&world), 0, "{way}");
    }
}
