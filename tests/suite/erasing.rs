//! Erasing events: their data is then nowhere in the table.

mod everywhere;

use surehook_local::tap::Fault;
use surehook_tests::*;

const NAME: &str = "Erika Mustermann";
const TAG: &str = "user:erika";

/// Long enough to be compressed for real.
fn personal(account: &str) -> Value {
    json!({"account": account, "type": "user.updated", "tags": [TAG, "also:erika"], "data": vec![NAME; 30]})
}

async fn echoing(client: &Client, status: u16) -> Hook {
    let hook = client.subscribe(status).await;
    hook.script(move |request| Answer::body(status, &request.body));
    hook
}

fn is_gone(world: &World) -> bool {
    let traces = [NAME, ":erika", "tagDigests"];
    !traces.iter().any(|trace| world.table_holds(trace)) && world.items_with("listed").is_empty()
}

#[tokio::test]
async fn its_data_is_nowhere_even_if_an_attempt_was_under_way() {
    for status in [200, 500] {
        let world = World::new().await;
        let (delivered, waiting, slow) =
            (echoing(&world, 200).await, echoing(&world, 500).await, echoing(&world, 500).await);
        let id = world.publish_like(personal(ACCOUNT), "e", 1).await.remove(0);
        world.settle().await;
        delivered.steer(&delivered.newest().await, "redeliver").await.expect(202);
        world.settle().await;
        let gate = Gate::default();
        let held = gate.clone();
        slow.script(move |request| held.holding(Answer::body(status, &request.body)));
        slow.steer(&slow.newest().await, "retry").await.expect(202);
        eventually("the attempt is under way", async || slow.count() == 2).await;
        assert!(world.table_holds(NAME) && world.table_holds(TAG));

        world.delete(&format!("/v1/events/{id}")).await.expect(204);
        assert!(is_gone(&world));
        gate.open();
        world.advance(days(2)).await;
        assert!(is_gone(&world));
        let statuses: Vec<_> = slow.attempts().await.iter().map(|attempt| attempt["responseStatus"].clone()).collect();
        assert_eq!((json!(statuses), waiting.count(), slow.count()), (json!([500, status]), 1, 2));
        assert_eq!(each(&delivered.log().await, "status"), ["delivered", "delivered"]);

        world.delete(&format!("/v1/events/{id}")).await.expect(204);
        world.publish_like(personal(ACCOUNT), "e", 1).await;
        assert!(is_gone(&world));
    }
}

#[tokio::test]
async fn a_person_is_erased_by_tag_in_every_account_even_after_a_recall_or_past_retention() {
    let world = World::with_policy(json!({"retention": 3600})).await;
    let _hooks = [echoing(&world, 200).await, echoing(&world.other_account("other").await, 500).await];
    let kept = world.publish_like(json!({"account": "other", "type": "a", "data": "Max Mustermann"}), "kept", 1).await;
    world.publish_like(personal(ACCOUNT), "e", 120).await;
    world.publish_like(personal("other"), "e", 3).await;
    world.advance(hours(2)).await;
    // This takes the id of one that is past retention, and still stored.
    world.publish_like(json!({"account": ACCOUNT, "type": "a"}), "e", 1).await;
    world.run_job("recalls", json!({"account": "other", "eventIds": ["e-00000"]})).await;

    let job = world.run_job("recalls", json!({"since": "2020-01-01", "tag": TAG, "erase": true})).await;
    world.advance(minutes(2)).await;
    assert!(job["matched"] == 123 && is_gone(&world), "{job}");
    world.get("/v1/events/e-00000").await.expect(200);
    assert_eq!(
        world.for_account("other").get(&format!("/v1/events/{}", kept[0])).await.expect(200)["data"],
        "Max Mustermann"
    );
}

#[tokio::test]
async fn erasing_an_id_takes_every_event_that_has_had_it() {
    let world = World::with_policy(json!({"retention": 60})).await;
    let _hook = echoing(&world, 500).await;
    for _ in 0..3 {
        world
            .post("/v1/events", json!({"account": ACCOUNT, "type": "a", "id": "batch", "data": NAME}))
            .await
            .expect(202);
        world.advance(minutes(2)).await;
    }
    world.operator().delete("/v1/events/batch").await.refused(403, "Surehook-Account");
    world.delete("/v1/events/batch").await.expect(204);
    assert!(is_gone(&world));
    world.delete("/v1/events/unknown").await.refused(404, "no event");
}

#[tokio::test]
async fn a_repeat_completes_an_erasure_that_died_at_any_write() {
    let world = World::new().await;
    let _hooks = [echoing(&world, 200).await, echoing(&world, 500).await];
    for survives in 0.. {
        let path = format!("/v1/events/{}", world.publish_like(personal(ACCOUNT), &format!("e{survives}"), 1).await[0]);
        world.settle().await;
        let died = world.faults.kill("api", survives, Fault::Before);
        let status = world.delete(&path).await.status;
        world.faults.clear();
        if !*died.lock().unwrap() {
            return assert!(status == 204 && survives > 4 && is_gone(&world));
        }
        assert_eq!(status, 503);
        world.delete(&path).await.expect(204);
        assert!(is_gone(&world), "{survives}");
    }
}

#[tokio::test]
async fn an_erasure_by_tag_that_dies_at_any_write_counts_each_event_once() {
    let world = World::new().await;
    for survives in 0.. {
        world.publish_like(personal(ACCOUNT), &format!("e{survives}"), 2).await;
        world.advance(minutes(1)).await;
        let path = world.start_job("recalls", json!({"since": "2020-01-01", "tag": TAG, "erase": true})).await;
        let died = world.faults.kill("sweeper", survives, Fault::Before);
        world.local.sweeper.sweep(surehook_store::clock::Deadline::after(minutes(1))).await;
        world.faults.clear();
        world.advance(minutes(2)).await;
        assert!(world.operator().get(&path).await.expect(200)["matched"] == 2 && is_gone(&world), "{survives}");
        if !*died.lock().unwrap() {
            return assert!(survives > 6);
        }
    }
}

#[tokio::test]
async fn the_answer_to_a_late_replay_goes_with_its_event_and_its_row_stays() {
    let world = World::new().await;
    let hook = echoing(&world, 200).await;
    world.publish_like(personal(ACCOUNT), "e", 1).await;
    world.advance(days(28)).await;
    hook.steer(&hook.newest().await, "redeliver").await.expect(202);
    world.advance(days(15)).await;
    assert!(text(&hook.attempts().await[0]["responseBody"]).contains(NAME));

    world.advance(days(3)).await;
    assert!(is_gone(&world));
    assert_eq!(each(&hook.log().await, "status"), ["delivered"]);
}

#[tokio::test]
async fn the_answer_to_a_late_replay_is_erased_although_its_event_is_past_retention() {
    for by_tag in [false, true] {
        let world = World::new().await;
        let hook = echoing(&world, 200).await;
        let id = world.publish_like(personal(ACCOUNT), "e", 1).await.remove(0);
        world.advance(days(28)).await;
        hook.steer(&hook.newest().await, "redeliver").await.expect(202);
        world.advance(days(7)).await;
        assert!(text(&hook.attempts().await[0]["responseBody"]).contains(NAME));

        if by_tag {
            world.start_job("recalls", json!({"since": "2020-01-01", "tag": TAG, "erase": true})).await;
        } else {
            world.delete(&format!("/v1/events/{id}")).await.expect(204);
        }
        world.advance(minutes(5)).await;
        assert!(is_gone(&world), "by tag: {by_tag}");
    }
}

/// The items that name the tenant, be it in a key or in a field.
/// Leaves out the entries of the audit log, which stay. It has their changes, which must go.
fn items_of(world: &World, tenant: &str) -> Vec<Value> {
    world.erasable_items().into_iter().filter(|item| item.to_string().contains(tenant)).collect()
}

fn only_tenant(world: &World) -> String {
    text(&world.items_with("adminEmails")[0]["tenant"]["S"]).to_owned()
}

#[tokio::test]
async fn an_account_that_is_deleted_during_an_attempt_leaves_nothing_of_its_logs() {
    let world = World::new().await;
    let (hook, gate, tenant) = (world.hook_with(json!({"rateLimit": 5})).await, Gate::default(), only_tenant(&world));
    let held = gate.clone();
    hook.script(move |_| held.holding(Answer::body(502, &error_page("it"))));
    world.publish_many(ACCOUNT, "e", 1).await;
    eventually("the attempt is under way", async || hook.count() == 1).await;

    world.delete(&format!("/v1/accounts/{ACCOUNT}")).await.expect(204);
    world.local.sweeper.sweep(surehook_store::clock::Deadline::after(minutes(1))).await;
    gate.open();
    eventually("the answer is stored", async || world.table_holds(&hook.url())).await;
    world.advance(minutes(5)).await;
    assert_eq!(items_of(&world, &tenant), Vec::<Value>::new());
}

#[tokio::test]
async fn deleting_an_account_takes_the_events_of_publishes_that_were_cut_off() {
    let world = World::new().await;
    let (_hook, tenant) = (world.subscribe(500).await, only_tenant(&world));
    let publish = |id: &str| json!({"account": ACCOUNT, "type": "a", "id": id, "data": NAME});
    world.publish("books.the.hour").await;
    for (id, survives) in [("with-a-row", 2), ("recalled", 1)] {
        world.faults.kill("api", survives, Fault::Before);
        world.post("/v1/events", publish(id)).await.expect(503);
    }
    world.faults.clear();
    world.run_job("recalls", json!({"account": ACCOUNT, "eventIds": ["recalled"]})).await;
    world.post("/v1/events", publish("recalled")).await.expect(202);

    world.delete(&format!("/v1/accounts/{ACCOUNT}")).await.expect(204);
    world.advance(minutes(5)).await;
    assert_eq!(items_of(&world, &tenant), Vec::<Value>::new());
}

#[tokio::test]
async fn a_sender_that_meets_a_deleted_accounts_row_first_does_not_strand_its_event() {
    let world = World::new().await;
    let (hook, tenant) = (world.subscribe(200).await, only_tenant(&world));
    // The hour, the event and the row are stored.
    world.faults.kill("api", 3, Fault::Before);
    world.post("/v1/events", json!({"account": ACCOUNT, "type": "a", "id": "cut-off", "data": NAME})).await.expect(503);
    world.faults.clear();
    world.pause_sender(true);
    world.advance(minutes(80)).await;
    assert!(world.messages_sent() > 0, "the sweeper has rescued the row");

    world.delete(&format!("/v1/accounts/{ACCOUNT}")).await.expect(204);
    world.pause_sender(false);
    world.settle().await;
    // By then the note that it was behind has expired too.
    world.advance(days(1)).await;
    assert_eq!(items_of(&world, &tenant), Vec::<Value>::new());
    assert_eq!(hook.take().len(), 0);
}

#[tokio::test]
async fn the_channels_of_an_expunged_message_go_with_an_erasure_by_tag_or_with_their_account() {
    for deletes_the_account in [false, true] {
        let world = World::new().await;
        let app = world.new_app("shop").await;
        let endpoint = app.endpoint(200, json!({})).await;
        let id = app.message(json!({"tags": [TAG, "also:erika"], "channels": ["of:erika"]})).await;
        world.settle().await;
        app.delete(&format!("/msg/{id}/content")).await.expect(204);
        assert!(world.table_holds("of:erika") && !world.table_holds(TAG));
        for list in ["/msg".to_owned(), format!("/attempt{}", endpoint.path), format!("{}/msg", endpoint.path)] {
            assert_eq!(app.walk(&format!("{list}?tag={TAG}")).await.len(), 0, "{list}");
        }

        if deletes_the_account {
            world.delete(&format!("/v1/accounts/{}", app.id)).await.expect(204);
        } else {
            world.start_job("recalls", json!({"since": "2020-01-01", "tag": TAG, "erase": true})).await;
        }
        world.advance(minutes(5)).await;
        assert!(is_gone(&world), "deletes the account: {deletes_the_account}");
    }
}

#[tokio::test]
async fn a_message_that_is_erased_while_it_is_being_published_leaves_no_channel() {
    let (world, gate) = (World::new().await, Gate::default());
    let app = world.new_app("shop").await;
    world.faults.hold(&gate, |call| call.body.contains("\"F#") && call.body.contains("of:erika"));
    let erase = async {
        eventually("the event is stored", async || world.table_holds("of:erika")).await;
        let event = world.items_with("targets").remove(0);
        let id = text(&event["pk"]["S"]).rsplit('#').next().unwrap();
        world.for_account(&app.id).delete(&format!("/v1/events/{id}")).await.expect(204);
        gate.open();
    };
    tokio::join!(app.message(json!({"channels": ["of:erika"]})), erase);
    assert!(is_gone(&world));
}

#[tokio::test]
async fn a_repeat_that_races_an_erasure_brings_back_no_tag() {
    let (world, gate) = (World::new().await, Gate::default());
    let mut event = personal(ACCOUNT);
    event["id"] = json!("e");
    world.faults.set(|call| call.body.contains("\"F#").then_some(Fault::Before));
    assert!(world.post("/v1/events", event.clone()).await.status >= 500);

    // The repeat has read the event by the time that it looks for its pointers.
    let is_held = world.faults.hold_first(&gate, None, |call| call.operation == "Query" && call.body.contains("row#"));
    let erase = async {
        is_held.opened().await;
        world.for_account(ACCOUNT).delete("/v1/events/e").await.expect(204);
        gate.open();
    };
    tokio::join!(world.post("/v1/events", event), erase).0.expect(202);
    assert!(is_gone(&world));
}

#[tokio::test]
async fn an_erasure_by_tag_that_is_canceled_during_a_slice_leaves_no_list() {
    let (world, gate) = (World::new().await, Gate::default());
    world.publish_like(personal(ACCOUNT), "e", 3).await;
    world.advance(minutes(5)).await;
    world.faults.hold(&gate, |call| call.function == "sweeper" && call.body.contains("toUntag"));
    let job = world.start_job("recalls", json!({"since": "2020-01-01", "tag": TAG, "erase": true})).await;
    let cancel = async {
        eventually("the events are erased", async || !world.table_holds(NAME)).await;
        world.operator().post(&format!("{job}/cancel"), json!({})).await.expect(200);
        gate.open();
    };
    tokio::join!(world.settle(), cancel);
    assert_eq!(world.items_with("listed").len(), 0);
}

#[tokio::test]
async fn an_account_that_is_deleted_halfway_through_an_erasure_by_tag_leaves_no_list() {
    let world = World::new().await;
    world.publish_like(personal(ACCOUNT), "e", 3).await;
    world.advance(minutes(5)).await;
    world.faults.set(|call| call.body.contains("toUntag").then_some(Fault::Before));
    world.start_job("recalls", json!({"since": "2020-01-01", "tag": TAG, "erase": true})).await;
    world.advance(minutes(1)).await;
    assert!(!world.table_holds(NAME) && world.items_with("listed").len() == 3);

    world.delete(&format!("/v1/accounts/{ACCOUNT}")).await.expect(204);
    world.faults.clear();
    world.advance(minutes(5)).await;
    assert!(is_gone(&world));
}

#[tokio::test]
async fn an_erasure_by_tag_finds_an_event_whose_own_erasure_died() {
    for (survives, fault) in (0..4).flat_map(|survives| [(survives, Fault::Before), (survives, Fault::After)]) {
        let world = World::new().await;
        let event =
            json!({"account": ACCOUNT, "type": "a", "id": "e", "data": "Helena", "tags": ["user:1", "order:2"]});
        world.post("/v1/events", event).await.expect(202);
        world.faults.kill("api", survives, fault);
        world.delete("/v1/events/e").await;
        world.faults.clear();
        world.run_job("recalls", json!({"since": "2020-01-01", "tag": "user:1", "erase": true})).await;
        assert!(!world.table_holds("Helena") && !world.table_holds("order:2"), "after {survives} writes");
    }
}
