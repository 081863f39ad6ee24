//! Asking for counts: ranges, steps, pages, who may, and Svix's routes over the same counts.

use surehook_core::counts::hour::Hour;
use surehook_core::value::time::Rfc3339;
use surehook_tests::*;

/// A world in the first hour of a month, and the start of that month.
async fn at_the_turn_of_a_month() -> (World, Time) {
    let world = World::new().await;
    let month = Hour::of(world.now() + days(1)).first_of_next_month().start();
    world.advance((month - hours(2)).since(world.now())).await;
    (world, month)
}

fn range(since: Time, until: Time) -> String {
    format!("since={since}&until={until}")
}

#[tokio::test]
async fn a_range_leaves_out_its_end_so_that_two_bills_share_no_hour() {
    let (world, month) = at_the_turn_of_a_month().await;
    let _hook = world.subscribe(200).await;
    for (hour, events) in [1, 2, 4, 8].into_iter().enumerate() {
        world.publish_many(ACCOUNT, &format!("e{hour}"), events).await;
        world.advance(hours(1)).await;
    }
    world.advance(minutes(20)).await;

    assert_eq!(world.usage_lines(&range(month - days(20), month)).await, ["acme 3 3 3"]);
    assert_eq!(world.usage_lines(&format!("until={month}")).await, ["acme 3 3 3"]);
    assert_eq!(world.usage_lines("").await, ["acme 12 12 12"]);
    assert_eq!(world.usage_lines(&range(month - hours(1), month + hours(1))).await, ["acme 6 6 6"]);

    for path in ["/v1/metrics", "/v1/admin/metrics"] {
        let deliveries = async |query: String| {
            let series = world.get(&format!("{path}?{query}")).await.expect(200);
            Vec::from_iter(series["data"].as_array().unwrap().iter().map(|point| point["deliveries"].as_u64().unwrap()))
        };
        assert_eq!(deliveries(range(month - minutes(150), month + minutes(61))).await, [0, 1, 2, 4, 8]);
        assert_eq!(deliveries(range(month - hours(1), month + days(9)) + "&step=day").await, [3, 12]);
        assert_eq!(deliveries(range(month + days(1), month + days(9))).await, [0; 0]);
    }
}

#[tokio::test]
async fn usage_pages_through_accounts_of_several_months_and_leaves_out_the_idle() {
    let (world, month) = at_the_turn_of_a_month().await;
    for account in ["a", "a-b", "a_", "b", "idle", "z"] {
        world.other_account(account).await;
    }
    for (prefix, accounts) in [("old", ["a", "a_", "z"]), ("new", ["a", "a-b", "b"])] {
        for account in accounts {
            world.publish_many(account, prefix, 1).await;
        }
        world.advance(hours(2)).await;
    }
    for limit in [1, 2, 50] {
        let lines = world.usage_lines(&format!("since={}&limit={limit}", month - days(1))).await;
        assert_eq!(lines, ["a 2 0 0", "a-b 1 0 0", "a_ 1 0 0", "b 1 0 0", "z 1 0 0"]);
    }
}

#[tokio::test]
async fn the_counts_reach_only_as_far_as_the_sweeper_has_got() {
    let world = World::new().await;
    let (_hook, began) = (world.subscribe(200).await, world.now());
    let idle = world.other_account("idle").await;
    world.publish("order.paid").await;
    world.faults.set(|call| {
        (call.function == "sweeper" && call.body.contains("\"F#")).then_some(surehook_local::tap::Fault::Before)
    });
    world.advance(minutes(130)).await;

    let through = async |api: &Client, path| time(&api.get(path).await.expect(200)["through"]);
    for path in ["/v1/metrics", "/v1/admin/metrics", "/v1/admin/usage"] {
        assert_eq!(through(&world, path).await, began, "{path}");
    }
    assert_eq!(through(&idle, "/v1/metrics").await, began + hours(2));
    world.faults.clear();
    world.advance(minutes(1)).await;
    assert_eq!(through(&world, "/v1/admin/usage").await, began + hours(2));
}

#[tokio::test]
async fn an_account_sees_its_own_counts_alone_and_a_bad_question_is_refused_with_its_cause() {
    let world = World::new().await;
    let hook = world.subscribe(200).await;
    world.other_account("globex").await;
    world.publish("order.paid").await;
    world.advance(minutes(80)).await;

    let (own, other) = (world.key(ACCOUNT, json!({"scope": "read"})).await, world.key("globex", json!({})).await);
    assert_eq!((own.counted("").await[0], other.counted("").await[0]), (1, 0));
    other.get(&format!("/v1/metrics?webhook={}", hook.id)).await.refused(404, &hook.id);
    for path in ["/v1/admin/metrics", "/v1/admin/usage"] {
        own.get(path).await.expect(403);
        world.get(&format!("{path}?since=2027-02-01&until=2027-01-01")).await.refused(422, "after until");
    }
    own.get("/v1/metrics?step=week").await.refused(422, "day");
    own.get("/v1/metrics?since=yesterday").await.refused(422, "since");
    world.get("/v1/admin/usage?cursor=%23").await.refused(422, "cursor");
}

#[tokio::test]
async fn svix_gets_an_endpoints_attempts_and_the_applications_usage() {
    let world = World::new().await;
    let (app, began) = (world.new_app("shop").await, world.now());
    let endpoint = app.endpoint(500, json!({})).await;
    for _ in 0..2 {
        app.message(json!({})).await;
    }
    world.publish("order.paid").await;
    endpoint.answer(200);
    world.advance(minutes(80)).await;

    let stats = app.get(&format!("{}/attempt-stats", endpoint.path)).await.expect(200);
    assert_eq!([&stats["success"], &stats["fail"], &stats["canceled"]], [2, 2, 0]);
    let later = app.get(&format!("{}/attempt-stats?since={}", endpoint.path, began + hours(1))).await.expect(200);
    assert_eq!(later["success"], 0);

    let svix = world.svix();
    let usage = async |names: Value| {
        let question = json!({"since": Rfc3339(began), "until": Rfc3339(world.now()), "appIds": names});
        let task = svix.post("/stats/usage/app", question).await.expect(202);
        let read = svix.get(&format!("/background-task/{}", text(&task["id"]))).await.expect(200);
        assert_eq!((&read["status"], &read["task"]), (&json!("finished"), &json!("application.stats")));
        (task["unresolvedAppIds"].clone(), read["data"]["appStats"].clone())
    };
    let shop = json!({"appId": app.id, "appUid": "shop", "messageDestinations": 2});
    let acme = json!({"appId": ACCOUNT, "appUid": null, "messageDestinations": 0});
    assert_eq!(usage(Value::Null).await, (json!([]), json!([acme, shop])));
    assert_eq!(usage(json!(["shop", "none", app.id])).await, (json!(["none"]), json!([shop])));
    assert_eq!(each(&svix.walk("/background-task").await, "task"), ["application.stats"; 2]);

    let unknown = json!({"since": Rfc3339(began), "until": Rfc3339(world.now()), "appIds": ["none"]});
    svix.post("/stats/usage/app", unknown.clone()).await.fails(422, "no application");
    world.app_token(&app.id, json!({})).await.svix().post("/stats/usage/app", unknown).await.expect(403);
}
