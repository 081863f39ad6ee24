//! Creating messages, what is sent, and expunging.

use futures::future::join_all;
use surehook_local::tap::Fault;
use surehook_tests::*;

#[tokio::test]
async fn the_payload_alone_is_sent_under_the_messages_id_on_svixs_schedule() {
    let world = World::new().await;
    let app = world.new_app("shop").await;
    let endpoint = app.endpoint(500, json!({})).await;
    let body = r#"{"eventType": "a", "eventId": "order.1", "data": {"b":  1.50, "a": 1}}"#;
    let id =
        world.with_key(&world.local.publish_key).app("shop").send("POST", "/msg", body).await.expect(202)["id"].take();
    world.advance(days(2)).await;
    for request in endpoint.received() {
        assert_eq!((request.body.as_str(), request.header("svix-id")), (r#"{"b":  1.50, "a": 1}"#, text(&id)));
        assert!(request.verifies_with(&endpoint.secret));
    }
    let times: Vec<Time> =
        app.walk("/attempt/msg/order.1").await.iter().rev().map(|one| time(&one["timestamp"])).collect();
    let waits: Vec<u64> = times.windows(2).map(|pair| pair[1].since(pair[0]).as_secs()).collect();
    assert_eq!(waits, [5, 300, 1800, 7200, 18_000, 36_000, 36_000]);
}

#[tokio::test]
async fn what_surehook_does_not_do_is_refused_and_nothing_is_sent() {
    let world = World::new().await;
    let app = world.app(ACCOUNT);
    for (fields, words) in [
        (json!({"deliverAt": "2030-01-01T00:00:00Z"}), "deliverAt"),
        (json!({"transformationsParams": {"other": 1}}), "transformationsParams"),
        (
            json!({"transformationsParams": {"rawPayload": "a", "headers": {"host": "b"}}}),
            r#""transformationsParams","headers"]"#,
        ),
        (json!({"transformationsParams": {"headers": {"Content-Type": "a/b"}}}), "rawPayload"),
        (json!({"payloadRetentionPeriod": 90}), "policy"),
        (json!({"payloadRetentionHours": 0}), "payloadRetentionHours"),
        (json!({"payload": [1]}), "payload"),
        (json!({"eventId": "msg_1"}), r#"["body","eventId"]"#),
        (json!({"tags": ["a", "b", "c", "d", "e", "f"]}), "tags"),
    ] {
        app.try_message(fields).await.fails(422, words);
    }
    assert_eq!(app.walk("/msg").await.len(), 0);
    app.message(json!({"deliverAt": null, "channels": null, "tags": null, "transformationsParams": {}})).await;
}

#[tokio::test]
async fn an_application_is_made_on_the_way_by_the_admin_key_alone() {
    let world = World::new().await;
    let fields = json!({"application": {"name": "New", "uid": "new"}});
    world.app("new").try_message(json!({})).await.fails(404, "no application new");
    world.app("other").try_message(fields.clone()).await.fails(422, "same as in the path");
    world.with_key(&world.local.publish_key).app("new").try_message(fields.clone()).await.fails(403, "admin key");
    let app = world.app("new");
    join_all((0..5).map(|_| app.message(fields.clone()))).await;
    assert_eq!((app.walk("/msg").await.len(), world.svix().walk("/app").await.len()), (5, 2));
}

#[tokio::test]
async fn channels_decide_who_gets_a_message_and_a_raw_body_goes_as_it_is() {
    let world = World::new().await;
    let app = world.new_app("shop").await;
    let (all, eu) = (app.endpoint(200, json!({})).await, app.endpoint(200, json!({"channels": ["eu", "uk"]})).await);
    let raw = json!({"rawPayload": "<a>é</a>", "headers": {"content-type": "text/xml"}});
    let id = app.message(json!({"channels": ["eu"], "payload": {}, "transformationsParams": raw})).await;
    app.message(json!({"channels": ["us"]})).await;
    app.message(json!({})).await;
    world.settle().await;
    let request = eu.take().pop().unwrap();
    assert_eq!(
        (all.count(), request.header("svix-id"), request.body.as_str(), request.header("content-type")),
        (3, id.as_str(), "<a>é</a>", "text/xml")
    );
    assert_eq!(app.get(&format!("/msg/{id}")).await.expect(200)["payload"], json!({"raw": "<a>é</a>"}));
    world
        .for_account(&app.id)
        .post(&format!("/v1/webhooks/{}/replay", eu.id), json!({"since": "2020-01-01", "include": ["delivered"]}))
        .await
        .expect(202);
    world.settle().await;
    assert_eq!(eu.take_ids(), [id]);
}

#[tokio::test]
async fn an_event_id_is_taken_once_for_as_long_as_its_message_is_kept() {
    let world = World::new().await;
    let app = world.new_app("shop").await;
    let endpoint = app.endpoint(200, json!({})).await;
    let create = async |number: u32| {
        let fields = json!({"eventId": "once", "payload": {"n": number % 2}, "payloadRetentionPeriod": 5});
        app.keyed(&format!("k{number}")).try_message(fields).await
    };
    let replies = join_all((0..10).map(create)).await;
    assert_eq!(replies.iter().map(|reply| reply.status).sum::<u16>(), 202 + 9 * 409);
    let winner = replies.iter().position(|reply| reply.status == 202).unwrap();
    let repeated = app.keyed(&format!("k{winner}")).try_message(json!({"eventId": "once", "eventType": "other"})).await;
    assert_eq!(repeated.expect(202), replies[winner].json);
    world.advance(days(4)).await;
    create(20).await.fails(409, "eventId once");
    assert_eq!(endpoint.take().pop().unwrap().json(), replies[winner].json["payload"]);

    world.advance(days(1)).await;
    app.get("/msg/once").await.fails(404, "no message");
    assert_ne!(create(21).await.expect(202)["id"], replies[winner].json["id"]);
}

#[tokio::test]
async fn a_repeated_key_takes_no_second_event_id_and_sends_nothing_even_past_its_messages_retention() {
    let world = World::new().await;
    let app = world.new_app("shop").await;
    let endpoint = app.endpoint(200, json!({})).await;
    let first = app.keyed("k").message(json!({"eventId": "one", "payloadRetentionHours": 1})).await;
    assert_eq!(app.keyed("k").message(json!({"eventId": "two"})).await, first);
    let second = app.keyed("l").message(json!({"eventId": "two"})).await;
    world.advance(hours(2)).await;
    assert_eq!(app.keyed("k").message(json!({"eventId": "one"})).await, first);

    // This one dies after its claim, and is repeated with another eventId.
    world.faults.kill("api", 2, Fault::Before);
    app.keyed("m").try_message(json!({"eventId": "three"})).await.fails(500, "server_error");
    world.faults.clear();
    let fourth = app.keyed("m").message(json!({"eventId": "four"})).await;
    app.get("/msg/three").await.fails(404, "no message");
    let third = app.message(json!({"eventId": "three"})).await;
    world.settle().await;
    let mut sent = endpoint.take_ids();
    sent.sort();
    assert_eq!(sent, [first, second, fourth, third]);
}

#[tokio::test]
async fn wherever_a_create_dies_a_repeat_under_either_key_has_it_sent_once() {
    let world = World::new().await;
    let app = world.new_app("shop").await;
    let endpoint = app.endpoint(200, json!({})).await;
    for (survives, fault, same_key) in
        (0..5).flat_map(|n| [Fault::Before, Fault::After].map(|fault| [(n, fault, true), (n, fault, false)])).flatten()
    {
        let name = format!("{survives}-{same_key}-{}", endpoint.count());
        let died = world.faults.kill("api", survives, fault);
        app.keyed(&name).try_message(json!({"eventId": name})).await;
        assert!(*died.lock().unwrap());
        world.faults.clear();
        let before = endpoint.count();
        let key = if same_key { name.clone() } else { format!("other-{name}") };
        let status = app.keyed(&key).try_message(json!({"eventId": name, "payload": {"changed": true}})).await.status;
        assert!(status == 202 || (status == 409 && !same_key), "{name}: {status}");
        world.advance(minutes(4)).await;
        assert_eq!((endpoint.count(), &app.page("/msg", "").await["data"][0]["eventId"]), (before + 1, &json!(name)));
    }
}

#[tokio::test]
async fn a_message_costs_one_write_more_than_a_publish_and_an_event_id_another() {
    let world = World::new().await;
    let app = world.new_app("shop").await;
    let _endpoint = app.endpoint(200, json!({})).await;
    let written = async || {
        world.settle().await;
        world.usage("writeUnits").await
    };
    world.publish_many(&app.id, "books-the-hour", 1).await;
    let start = written().await;
    world.publish_many(&app.id, "e", 1).await;
    let own = written().await;
    app.keyed("a").message(json!({})).await;
    let plain = written().await;
    app.keyed("b").message(json!({"eventId": "b"})).await;
    assert_eq!([own - start, plain - own, written().await - plain], [4.0, 5.0, 6.0]);
}

#[tokio::test]
async fn an_expunged_message_stays_listed_and_nothing_of_its_content_is_stored_or_sent() {
    let world = World::new().await;
    let app = world.new_app("shop").await;
    let endpoint = app.endpoint(Answer::body(500, "echo of private"), json!({})).await;
    let private = |name: &str| json!({"eventId": name, "payload": {"a": "private"}, "tags": ["private.tag"]});
    let id = app.message(private("one")).await;
    app.message(private("two")).await;
    app.message(private("three")).await;
    world.settle().await;
    for _ in 0..2 {
        app.delete("/msg/one/content").await.expect(204);
    }
    app.post(&format!("/msg/one{}/resend", endpoint.path), json!({})).await.fails(400, "missing_payload");
    let results = app.post("/msg/bulk-expunge", json!({"ids": [id, "two", "none"]})).await.expect(200);
    assert_eq!(results["results"], json!({&id: "expunged", "two": "expunged", "none": "not-found"}));
    let task = app.post("/msg/expunge-all-contents", json!({})).await.expect(202);
    world.settle().await;
    world.advance(hours(1)).await;
    let task = world.svix().get(&format!("/background-task/{}", text(&task["id"]))).await.expect(200);
    assert_eq!((&task["status"], &task["data"]["messagesPurged"]), (&json!("finished"), &json!(1)));

    assert_eq!(
        Vec::from_iter(app.walk("/msg").await.iter().map(|one| &one["payload"])),
        [&json!({"expired": true}); 3]
    );
    assert_eq!(each(&app.walk(&format!("/attempt{}", endpoint.path)).await, "response"), ["EXPUNGED"; 3]);
    assert_eq!(
        each(&app.walk(&format!("{}/msg?expanded_statuses=true", endpoint.path)).await, "statusText"),
        ["canceled"; 3]
    );
    assert!(!world.table_holds("private") && endpoint.count() == 3);
    app.try_message(private("one")).await.fails(409, "eventId");
}

#[tokio::test]
async fn an_expunged_answer_stays_gone_through_the_retries_that_follow() {
    let world = World::new().await;
    let app = world.new_app("shop").await;
    let endpoint = app.endpoint(Answer::body(500, "private"), json!({})).await;
    let id = app.message(json!({})).await;
    world.settle().await;
    endpoint.answer(Answer::body(500, "public"));
    let path = format!("/msg/{id}/attempt/{}", text(&app.walk(&format!("/attempt/msg/{id}")).await[0]["id"]));
    world.pause_sender(true);
    world.advance(seconds(5)).await;
    app.delete(&format!("{path}/content")).await.fails(409, "under way");
    world.pause_sender(false);
    world.settle().await;
    app.delete(&format!("{path}/content")).await.expect(204);
    world.advance(minutes(6)).await;
    assert_eq!(each(&app.walk(&format!("/attempt/msg/{id}")).await, "response"), ["public", "public", "EXPUNGED"]);
    assert!(app.get(&path).await.expect(200)["response"] == "EXPUNGED" && !world.table_holds("private"));
}
