//! Data folders that releases wrote still open. `tests/fixtures/write` makes one.

use surehook_tests::*;

#[tokio::test]
async fn a_data_folder_of_format_1_opens_and_its_waiting_work_is_finished() {
    let (setup, facts) = (Setup::on_fixture("format-1"), fixture_facts("format-1"));
    let world = setup.receiving(&json!({"upstream": {"scheme": "standard", "secrets": [SECRET]}})).start().await;
    let (user, endpoint) = (world.with_key(text(&facts["key"])), Endpoint::answering(200).await);

    let statuses = async || {
        let mut log = user.list("/v1/webhooks/shop/deliveries").await;
        log.reverse();
        log.iter().map(|row| format!("{} {}", text(&row["status"]), row["attempts"])).collect::<Vec<_>>()
    };
    assert_eq!(statuses().await, ["failed 3", "pending 2", "pending 1", "pending 1"]);
    assert_eq!(each(&user.list("/v1/events").await, "id")[..2], ["failed", "long-retry"]);
    assert_eq!(world.deliver("upstream", SECRET, "seen", "{}").await.expect(200)["duplicate"], true);
    assert_eq!(world.work_ids().await, ["seen"]);

    world.patch("/v1/webhooks/shop", json!({"url": endpoint.url()})).await.expect(200);
    world.advance(hours(2)).await;
    assert_eq!(statuses().await, ["failed 3", "delivered 3", "delivered 2", "delivered 2"]);
    let is_whole = |got: &Received| {
        got.verifies_with(SECRET) && got.header("x-token") == "kept" && got.body.ends_with(r#""data":{"n":1.10}}"#)
    };
    assert!(endpoint.received().iter().all(is_whole));
    let request = endpoint.received().remove(0);
    let names = "Content-Type X-Token Webhook-Id Webhook-Timestamp Webhook-Signature X-Surehook-Event-Id \
        X-Surehook-Timestamp X-Surehook-Signature Accept User-Agent Host Content-Length";
    assert_eq!(Vec::from_iter(request.headers.iter().map(|(name, _)| name.as_str())).join(" "), names);
    assert_eq!(endpoint.take_ids(), ["failed", "long-retry", "short-retry"]);

    user.patch("/v1/webhooks/paused", json!({"url": endpoint.url(), "active": true})).await.expect(200);
    user.post("/v1/webhooks/paused/replay", json!({"since": "2020-01-01"})).await.expect(202);
    world.settle().await;
    assert_eq!(endpoint.take_ids(), ["failed", "long-retry", "short-retry"]);
}

#[tokio::test]
async fn a_data_folder_of_format_2_opens_with_its_hold_its_recalls_and_its_tags() {
    let (world, endpoint) = (Setup::on_fixture("format-2").start().await, Endpoint::answering(200).await);
    assert_eq!(each(&world.list("/v1/tags/order:1/events").await, "id"), ["held", "canceled"]);
    assert_eq!(each(&world.operator().list("/v1/jobs").await, "status"), ["done", "done"]);
    assert_eq!(each(&world.list("/v1/admin/webhooks?health=failing").await, "id"), ["shop"]);
    for id in ["recalled", "erased"] {
        world.get(&format!("/v1/events/{id}")).await.refused(404, "recalled");
    }
    world.patch("/v1/webhooks/shop", json!({"url": endpoint.url()})).await.expect(200);
    world.post("/v1/webhooks/shop/replay", json!({"since": "2020-01-01"})).await.expect(202);
    world.advance(days(2)).await;
    assert_eq!(endpoint.count(), 0);
    world.lift(&format!("/v1/admin/holds/{}", text(&world.list("/v1/admin/holds").await[0]["id"]))).await;
    assert_eq!(endpoint.take_ids(), ["held"]);
}

#[tokio::test]
async fn a_data_folder_of_format_2_opens_with_its_formats_and_credentials() {
    let (world, endpoint) = (Setup::on_fixture("format-2-moved").start().await, Endpoint::answering(200).await);
    for id in ["new", "old"] {
        world
            .patch(&format!("/v1/webhooks/{id}"), json!({"url": format!("{}/{id}", endpoint.url())}))
            .await
            .expect(200);
    }
    assert_eq!(world.get("/v1/webhooks/old").await.json["tlsFields"], json!(["certificate", "key"]));
    world.advance(hours(2)).await;
    let mut requests = endpoint.take();
    requests.sort_by(|a, b| a.path.cmp(&b.path));
    assert!(requests[0].header("svix-signature").starts_with("v1a,") && requests[0].body == "<a/>");
    assert_eq!(
        ["content-type", "x-type", "x-sig", "authorization"].map(|name| requests[1].header(name)),
        ["application/xml", "a", "KGU+IfXTS0u2XSvYWuIc0NO88ZQoU1LsKguO4J2Oonc=", "Basic bWU6cEBzcw=="]
    );
}

#[tokio::test]
async fn a_data_folder_of_format_2_opens_with_its_catalog_its_aliases_and_its_tasks() {
    let (world, endpoint) = (Setup::on_fixture("format-2-svix").start().await, Endpoint::answering(200).await);
    let app = world.app("shop.eu");
    assert_eq!(world.get("/v1/event-types/a").await.expect(200)["examples"], json!([{"n": 1}]));
    assert_eq!(app.get("").await.expect(200)["metadata"], json!({"plan": "gold"}));
    assert_eq!(each(&world.svix().walk("/background-task").await, "status"), ["finished"]);
    app.try_message(json!({"eventId": "order.1"})).await.fails(409, "eventId");

    app.patch("/endpoint/main", json!({"url": endpoint.url()})).await.expect(200);
    world.advance(hours(1)).await;
    let attempts = app.walk("/attempt/endpoint/main?channel=eu").await;
    assert_eq!(each(&attempts, "statusText"), ["success", "fail", "fail", "fail"]);
    assert!(endpoint.take().iter().map(|got| got.verifies_with(SECRET) && got.body == r#"{"n":1.10}"#).eq([true]));
}

#[tokio::test]
async fn a_data_folder_of_format_2_opens_with_its_brand_its_links_and_what_is_missing() {
    let world = Setup::on_fixture("format-2-dashboard").start().await;
    let (facts, nobody) = (fixture_facts("format-2-dashboard"), Client::new(&world.url));
    let enter = async |name: &str| nobody.get(text(&facts[name]).trim_start_matches("http://127.0.0.1:18431")).await;
    enter("ended").await.shows(401, "Initech");
    assert_eq!(enter("operator").await.header("location"), "/operator");
    let page = nobody.get(&format!("{}/webhooks/shop", enter("link").await.header("location"))).await;
    page.says("Times are in Europe/Berlin").says("1 missing");
    assert!(page.header("content-security-policy").ends_with("frame-ancestors https://app.example.com"));
}

#[tokio::test]
async fn the_marks_and_cursors_of_format_1_go_on_into_a_feed_and_a_log_that_are_sharded_since() {
    let (world, facts) = (Setup::on_fixture("format-1-paged").start().await, fixture_facts("format-1-paged"));
    let endpoint = Endpoint::answering(200).await;
    world.patch("/v1/webhooks/shop", json!({"url": endpoint.url(), "events": ["a", "order.*"]})).await.expect(200);
    world.shard(ACCOUNT).await;
    let new = world.publish_many(ACCOUNT, "new", 30).await;
    world.advance(hours(2)).await;
    let named = |prefix: &str, numbers: std::ops::Range<u32>| Vec::from_iter(numbers.map(|n| format!("{prefix}-{n}")));
    let page = async |path: String, field: &str| {
        let page = world.get(&format!("{path}&limit=200")).await.expect(200);
        let ids = each(page["data"].as_array().unwrap(), field).into_iter().map(String::from);
        Vec::from_iter(ids.filter(|id| !id.starts_with("evt_")))
    };

    let since_mark = [named("late", 0..3), new].concat();
    assert_eq!(page(format!("/v1/events?updated_since={}", text(&facts["mark"])), "id").await, since_mark);
    let rest = page(format!("/v1/events?cursor={}", text(&facts["feed"]["nextCursor"])), "id").await;
    assert_eq!(rest, [named("early", 5..12), since_mark].concat());
    let older = page(format!("/v1/deliveries?cursor={}", text(&facts["log"]["nextCursor"])), "eventId").await;
    assert!(older.iter().rev().eq(&named("early", 0..10)), "{older:?}");
    assert_eq!(endpoint.count(), 12 + 3 + 30);
}

#[tokio::test]
async fn a_data_folder_of_format_3_opens_with_its_shards_its_blocks_its_archives_and_its_marker() {
    let (world, endpoint) = (Setup::on_fixture("format-3").start().await, Endpoint::answering(200).await);
    let kinds = || ["spread", "lines", "answers", "logs"].map(|attribute| !world.items_with(attribute).is_empty());
    assert_eq!(kinds(), [true; 4]);
    world.patch("/v1/webhooks/shop", json!({"url": endpoint.url()})).await.expect(200);
    world.advance(hours(2)).await;
    assert_eq!(kinds(), [true, true, true, false]);

    let (feed, mut log) = (world.list("/v1/events?type=a").await, world.list("/v1/deliveries").await);
    log.reverse();
    assert!(feed.len() == 12 && each(&feed, "id") == each(&log, "eventId") && each(&feed, "id") == endpoint.take_ids());
    let attempts = world.list(&format!("/v1/deliveries/{}/attempts", text(&log[11]["id"]))).await;
    assert!(each(&attempts, "responseBody").iter().map(|body| body.contains("<html")).eq([true, true, false]));
}

#[tokio::test]
async fn data_that_must_go_does_so_whether_format_3_or_format_4_stored_it() {
    for fixture in ["format-3-personal", "format-4"] {
        let (world, endpoint) = (Setup::on_fixture(fixture).start().await, Endpoint::answering(200).await);
        let stored = || ["Helena", "Anabel", "Moritz", "Erika"].map(|name| world.table_holds(name));
        world.patch("/v1/webhooks/echo", json!({"url": endpoint.url()})).await.expect(200);
        world.advance(minutes(5)).await;
        assert_eq!(stored(), [false, true, true, true], "{fixture}: what was erased");
        world.advance(days(1)).await;
        assert_eq!(stored(), [false, false, true, true], "{fixture}: what had a short retention of its own");
        world.advance(days(14)).await;
        assert_eq!(stored(), [false, false, false, true], "{fixture}: what a shortened retention hid");
        world.advance(days(3)).await;
        assert_eq!(stored(), [false; 4], "{fixture}: the answer to a late replay");

        world.lift(&format!("/v1/admin/holds/{}", text(&world.list("/v1/admin/holds").await[0]["id"]))).await;
        assert!(endpoint.received().iter().all(|request| request.verifies_with(SECRET)));
        assert_eq!(endpoint.take_ids(), ["held"], "{fixture}: what was held for 18 days");
    }
}

#[tokio::test]
async fn an_event_that_cannot_be_read_does_not_stop_the_migration_of_the_others() {
    let world = Setup::on_fixture("format-3-personal").start().await;
    world.rewrite_items("targets", |event| {
        if event["type"]["S"] == "brief" {
            event["v"] = json!({"N": "99"});
        }
    });
    assert!(world.table_holds("Helena"));
    world.advance(minutes(5)).await;
    assert!(!world.table_holds("Helena"));
}

#[tokio::test]
async fn a_data_folder_of_format_4_opens_with_its_details_its_token_its_types_and_its_records() {
    let (world, endpoint) = (Setup::on_fixture("format-4").start().await, Endpoint::answering(200).await);
    let kinds = ["detailsStamp", "rule", "dataUntil", "madeBy"].map(|attribute| world.items_with(attribute).len());
    assert_eq!(kinds.map(|count| count > 0), [true; 4]);
    assert_eq!(world.get("/v1/webhooks/echo").await.expect(200)["description"], "long ".repeat(200));
    assert_eq!(world.get("/v1/accounts/modern").await.expect(200)["policy"], "default");
    assert!(world.get("/v1/event-types/orders/create").await.text.contains("19.90"));

    // Its token server is gone, so only the stored token can serve.
    world.for_account("modern").patch("/v1/webhooks/oauth", json!({"url": endpoint.url()})).await.expect(200);
    world.post("/v1/events", json!({"account": "modern", "type": "orders/create", "data": 1})).await.expect(202);
    world.advance(minutes(2)).await;
    assert_eq!(endpoint.take()[0].header("authorization"), "Bearer stored");

    let row = json!({"account": "modern", "id": "gone", "url": "http://127.0.0.1:18432/gone"});
    assert_eq!(world.post("/v1/admin/imports", json!({"rows": [row]})).await.expect(200)["data"][0]["deleted"], true);
    assert!(each(&world.operator().list("/v1/jobs").await, "status").iter().all(|status| *status == "done"));
}

#[tokio::test]
async fn a_data_folder_of_format_4_opens_with_its_gap_its_dismissal_and_its_recovery() {
    let (world, endpoint) = (Setup::on_fixture("format-4").start().await, Endpoint::answering(200).await);
    let (api, browser) = (world.for_account("lacking"), world.sign_in("lacking", json!({})).await);
    browser.get("/portal/replays").await.says("All that was missing").says("Failed");
    api.patch("/v1/webhooks/down", json!({"url": endpoint.url()})).await.expect(200);
    browser.press(browser.get("/portal").await.says("1 missing"), "Recover", &[]).await;
    world.settle().await;
    assert_eq!(endpoint.take_ids(), ["missing"]);
}

#[tokio::test]
async fn a_data_folder_of_format_4_opens_with_its_named_key_and_its_audit_log() {
    let (world, facts) = (Setup::on_fixture("format-4-audited").start().await, fixture_facts("format-4-audited"));
    let ana = world.with_key(text(&facts["named"]));
    let entries = ana.audit_log("actor=ana").await;
    assert_eq!(
        each(&entries, "action"),
        ["account.created", "webhook.created", "webhook.updated", "secret.read", "event.erased", "link.created"]
    );
    assert_eq!((&entries[2]["changes"]["description"]["to"], &entries[4]["count"]), (&json!("changed"), &json!(1)));
    assert_eq!(entries[5]["changes"]["scope"]["to"], "write");
    assert_eq!(world.with_key(text(&facts["key"])).list("/v1/audit?action=secret.read").await.len(), 1);

    let key = world.operator().list("/v1/admin/keys").await.remove(0);
    assert!(key["name"] == "ana" && key["createdBy"] == "root" && key["expiresAt"].is_string(), "{key}");
}

#[tokio::test]
async fn a_data_folder_of_format_4_opens_with_its_forwarded_events_their_parts_and_their_headers() {
    let sources = fixture_facts("format-4-forwarded")["sources"].take();
    let world = Setup::on_fixture("format-4-forwarded").receiving(&sources).start().await;
    let endpoint = Endpoint::answering(200).await;
    world.patch("/v1/webhooks/shop", json!({"url": endpoint.url()})).await.expect(200);
    let later = world.other_account("later").await;
    world.advance(hours(2)).await;

    let mut requests = endpoint.read_each(|got| (got.bytes().len(), got.header("x-trace").to_owned()));
    requests.sort();
    assert_eq!(requests, [(2, "kept".to_owned()), (340_000, String::new())]);
    assert_eq!(later.list("/v1/events").await[0]["data"], "waits\n");
    assert_eq!(world.get("/v1/sources/shop/events/erased").await.expect(200)["erased"], true);
    assert_eq!(world.get("/v1/accounts/acme").await.expect(200)["policy"]["allowedNetworks"], json!(["10.1.0.0/16"]));

    world.delete("/v1/sources/shop/events/large").await.expect(204);
    assert_eq!([world.items_with("number").len(), world.received_items_with("number").len()], [0, 0]);
}

#[tokio::test]
async fn a_data_folder_of_format_4_opens_with_its_counts_its_summaries_and_its_traces() {
    let (world, endpoint) = (Setup::on_fixture("format-4-counted").start().await, Endpoint::answering(200).await);
    assert_eq!(world.counted("").await, [6, 3, 0, 3, 6]);

    world.patch("/v1/webhooks/down", json!({"url": endpoint.url()})).await.expect(200);
    world.advance(days(4)).await;
    assert_eq!(world.counted("").await, [12, 12, 0, 0, 18]);
    assert_eq!(world.usage_lines("since=2020-01-01").await, ["acme 6 12 18"]);
    let mut traces = endpoint.read_each(|got| got.header("traceparent").to_owned());
    traces.retain(|header| !header.is_empty());
    assert_eq!(traces, ["00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"]);
}
