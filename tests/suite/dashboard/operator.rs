//! The operator's pages.

use surehook_tests::*;

#[tokio::test]
async fn they_open_on_who_is_failing_and_lead_into_the_account() {
    let world = World::with_policy(json!({"disableOnGone": true})).await;
    let gone = world.subscribe_with(Endpoint::answering(410).await, json!({"id": "gone"})).await;
    let other = world.other_account("other").await;
    let _down = other.subscribe_with(Endpoint::answering(503).await, json!({"id": "down"})).await;
    world.publish_many("other", "e", 1).await;
    world.publish("a").await;

    let reader = world.sign_in_as_operator(json!({"scope": "read"})).await;
    let page = reader.get("/operator").await;
    page.says("Failing 1").says("answered 503").says("Turned off 1").says("answered 410");
    assert!(!reader.get(&page.link("gone")).await.says("gone was turned off").text.contains("<button"));
    for path in ["/accounts/acme/webhooks/gone/reveal", "/accounts/acme/webhooks/gone/enable", "/holds", "/recalls"] {
        reader.submit(&format!("/operator{path}"), &[("everyAccount", "on")]).await.shows(403, "can only read");
    }

    let browser = world.sign_in_as_operator(json!({})).await;
    browser
        .press(&browser.get(&browser.get("/operator").await.link("gone")).await, "Re-enable", &[])
        .await
        .says("1 missing");
    assert_eq!(gone.fetch().await["active"], true);
    browser.get("/operator/accounts/none").await.shows(404, "no account none");
}

#[tokio::test]
async fn a_search_finds_an_account_by_its_name_and_an_event_in_any_account() {
    let world = World::new().await;
    for number in 0..1010 {
        world.put(&format!("/v1/accounts/c{number:04}"), json!({"name": format!("Shop {number}")})).await.expect(201);
    }
    world.publish_many("c1005", "order", 1).await;
    let browser = world.sign_in_as_operator(json!({})).await;
    browser.get("/operator/search?q=SHOP+77").await.says("Shop 77c0077").says("Shop 779").lacks("Shop 78");
    browser.get("/operator/search?q=c1009").await.says("Shop 1009");

    let first = browser.get("/operator/search?q=order-00000").await;
    let found = browser.get(&first.says("Still searching").link("Search further")).await;
    browser.get(&found.link("Open its event")).await.says("Shop 1005").says("order.paid");
    let all = browser.get("/operator/search").await;
    browser.get(&all.says("c0048").lacks("c0049").link("Next")).await.says("c0049").lacks("c0048");
}

#[tokio::test]
async fn a_recall_does_what_its_dry_run_counted_and_nothing_else() {
    let world = World::new().await;
    let browser = world.sign_in_as_operator(json!({})).await;
    world.publish_like(json!({"account": ACCOUNT, "type": "a", "tags": ["t"]}), "wrong", 2).await;
    world.publish_many(ACCOUNT, "right", 1).await;
    let form = browser.get("/operator/recalls").await;
    let fields = [("since", ""), ("tag", "t"), ("erase", "on"), ("account", ACCOUNT)];
    browser.press(&form, "Count them", &fields[..3]).await.says("Account: is needed, unless you tick every account");
    assert!(browser.press(&form, "Count them", &fields).await.says("Running").form("Erase 0 events").is_none());
    world.advance(minutes(1)).await;
    world.publish_like(json!({"account": ACCOUNT, "type": "a", "tags": ["t"]}), "later", 1).await;

    let listed = browser.get(&browser.get("/operator/jobs").await.link("Erase for acme (dry run)")).await;
    for wrong in ["", "other"] {
        browser.press(&listed, "Erase 2 events", &[("tag", wrong)]).await.shows(422, "count again");
    }
    browser.press(&listed, "Erase 2 events", &[("tag", "t")]).await;
    world.advance(minutes(1)).await;
    browser.get("/operator/jobs").await.says("2 events erased");
    assert_eq!(each(&world.list("/v1/events").await, "id"), ["right-00000", "later-00000"]);
}

#[tokio::test]
async fn a_resend_for_every_account_is_counted_first_and_a_job_can_be_stopped() {
    let world = World::new().await;
    let ((hook, ids), browser) = (world.subscribe_after_missing(3).await, world.sign_in_as_operator(json!({})).await);
    let (form, fields) = (
        browser.get("/operator/replays").await,
        [("everyAccount", "on"), ("since", "2020-01-01"), ("include", "missed"), ("include", "delivered")],
    );
    browser.press(&form, "Count them", &fields).await;
    world.advance(minutes(1)).await;
    let counted = browser.press(&form, "Count them", &fields).await;
    let other_tab = browser.press(&form, "Count them", &fields).await;
    assert_eq!(hook.count(), 0);
    browser.press(counted.says("1 of 1 are through"), "Resend 3 events", &[]).await;
    world.advance(minutes(1)).await;
    assert_eq!(hook.take_ids(), ids);
    browser.press(&other_tab, "Resend 3 events", &[]).await.says("3 events queued");
    world.advance(minutes(1)).await;
    assert!(
        hook.count() == 0
            && browser
                .press(&form, "Count them", &fields)
                .await
                .says("done for real")
                .form("Resend 3 events")
                .is_none()
    );

    let running = browser.press(&browser.get("/operator/replays").await, "Count them", &fields).await;
    browser.press(&running, "Stop this job", &[]).await.says("Canceled");
}

#[tokio::test]
async fn the_catalog_is_edited_and_the_later_of_two_tabs_is_told() {
    let world = World::new().await;
    let browser = world.sign_in_as_operator(json!({})).await;
    let (form, schema) = (browser.get("/operator/new-type").await, ("schema", r#"{"required": ["n"]}"#));
    browser.press(&form, "Save", &[("name", "a"), schema, ("examples", "[{}]")]).await.says("Examples: example 1");
    browser.press(&form, "Save", &[("name", "a"), ("examples", "{}")]).await.says("must be a JSON list");
    browser.press(&form, "Save", &[("name", "a"), schema, ("examples", r#"[{"n": 1}]"#)]).await.says("required");
    browser.press(&form, "Save", &[("name", "a")]).await.says("Name: is taken");

    let (first, second) = (browser.get("/operator/types/a/edit").await, browser.get("/operator/types/a/edit").await);
    let saved = browser.press(&first, "Save", &[("description", "first")]).await;
    browser.press(&second, "Save", &[("description", "second")]).await.shows(409, "while you were editing");
    assert_eq!(world.get("/v1/event-types/a").await.json["description"], "first");
    browser.press(&saved, "Archive", &[]).await.says("Archived");
}
