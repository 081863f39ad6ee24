//! The operator's pages during an incident: what they count, what they leave out, and what they find.

use surehook_tests::*;

/// As it would be typed, in UTC.
fn typed(time: Time) -> String {
    time.to_string()[..19].replace('T', " ")
}

async fn newest_job(browser: &Browser, title: &str) -> Reply {
    browser.get(&browser.get("/operator/jobs").await.link(title)).await
}

#[tokio::test]
async fn a_recall_takes_seconds_or_a_date_and_its_dry_run_shows_a_sample() {
    let world = World::new().await;
    world.other_account("other").await;
    world.advance(seconds(60 - world.now().unix_seconds() % 60)).await;
    let (browser, today) = (world.sign_in_as_operator(json!({})).await, typed(world.now())[..10].to_owned());
    world.publish_many(ACCOUNT, "wrong", 8).await;
    let until = world.advance(seconds(26)).await;
    world.publish_many("other", "wrong", 1).await;
    world.advance(seconds(1)).await;
    world.publish_many(ACCOUNT, "good", 2).await;

    let form = browser.get("/operator/recalls").await;
    assert!(!form.text.contains("datetime-local"), "that takes neither a date alone nor 15:14:00");
    browser.press(&form, "Count them", &[("everyAccount", "on"), ("since", &today), ("until", &typed(until))]).await;
    world.settle().await;
    let counted = newest_job(&browser, "Recall for every account (dry run)").await;
    counted.says("in 2 accounts").says("acme · 8 events").says("wrong-00000").says("other · 1 event").lacks("good-");
    browser.press(&counted, "Recall 9 events", &[]).await;
    world.advance(minutes(1)).await;
    assert_eq!(each(&world.list("/v1/events").await, "id"), ["good-00000", "good-00001"]);
}

#[tokio::test]
async fn the_question_and_the_result_of_a_recall_show_the_end_that_its_count_fixed() {
    let world = World::new().await;
    let browser = world.sign_in_as_operator(json!({})).await;
    world.publish_many(ACCOUNT, "wrong", 1).await;
    let (since, counted_at) = (world.now() - hours(1), world.now());
    let form = browser.get("/operator/recalls").await;
    browser.press(&form, "Count them", &[("account", ACCOUNT), ("since", &typed(since))]).await;
    world.advance(minutes(2)).await;
    let shows_range =
        |text: &str| [since, counted_at].iter().all(|time| text.contains(&format!(r#"datetime="{time}""#)));
    let question = newest_job(&browser, "Recall for acme (dry run)").await;
    assert!(shows_range(question.says("and nothing later").text.split("<form").nth(1).unwrap()));
    browser.press(&question, "Recall 1 event", &[]).await;
    world.advance(minutes(2)).await;
    assert!(shows_range(&newest_job(&browser, "Recall for acme").await.says("1 event recalled").text));
}

#[tokio::test]
async fn lifting_a_hold_counts_the_waiting_retries_and_names_a_running_recall() {
    let world = World::with_policy(json!({"retryDelays": [3600]})).await;
    let (_hook, paused) = (world.subscribe(500).await, world.subscribe(500).await);
    world.publish_many(ACCOUNT, "wrong", 5).await;
    world.publish("other.type").await;
    paused.set_active(false).await;
    world.hold(json!({"account": ACCOUNT, "type": "order.*"})).await;
    let browser = world.sign_in_as_operator(json!({})).await;
    let lift = browser.get("/operator/holds").await.link("Lift…");
    browser.get(&lift).await.says("5 deliveries to send").says("Waiting for a retry: 5").lacks("still running");

    world.publish_many(ACCOUNT, "held", 2).await;
    world.settle().await;
    world.start_job("recalls", json!({"since": "2020-01-01"})).await;
    browser.get(&lift).await.says("7 deliveries to send").says("Recall for every account is still running");
    world.settle().await;
    browser.get(&lift).await.says("0 deliveries to send").lacks("still running");
}

#[tokio::test]
async fn a_resend_says_whom_it_leaves_out_and_those_can_be_turned_on_together() {
    let world = World::with_policy(json!({"disableOnGone": true})).await;
    let (first, second) = (world.subscribe(410).await, world.subscribe(410).await);
    let (_on, paused) = (world.subscribe(200).await, world.hook_with(json!({"active": false})).await);
    let event = world.publish("a").await;
    world.put("/v1/accounts/other", json!({"policy": {"disableOnGone": true}})).await.expect(201);
    let elsewhere = world.for_account("other").subscribe(410).await;
    world.publish_many("other", "e", 1).await;
    world.advance(minutes(1)).await;
    assert_eq!(world.run_job("replays", json!({"since": "2020-01-01", "dryRun": true})).await["webhooksOff"], 4);

    let browser = world.sign_in_as_operator(json!({})).await;
    browser.fill_in(&browser.get("/operator/replays").await, "Count them", &[("account", ACCOUNT)]).await;
    world.settle().await;
    let counted = newest_job(&browser, "Resend for acme (dry run)").await;
    counted
        .says("1 of 1 are through")
        .says("It leaves out 3 subscriptions")
        .says("2 turned off for failing, and 1 paused");
    [&first, &second].iter().for_each(|hook| hook.answer(200));
    [&first, &second].iter().for_each(|hook| _ = hook.take());
    world.advance(seconds(1)).await;
    browser.press(&counted, "Turn on 2 subscriptions and count again", &[]).await.says("On again: 2 subscriptions");
    world.settle().await;
    let again = newest_job(&browser, "Resend for acme (dry run)").await;
    let resend = again.says("3 of 3 are through").words().split("Resend ").last().unwrap().to_owned();
    browser.press(&again, &format!("Resend {resend}"), &[]).await;
    world.settle().await;
    assert!(first.take_ids().contains(&event) && second.take_ids().contains(&event));
    assert_eq!([&paused.fetch().await["active"], &elsewhere.fetch().await["active"]], [false, false]);

    let asking = browser.get(&browser.get("/operator").await.link("Turn all on…")).await;
    browser.press(asking.says("Turn on 1 subscription?"), "Turn them on", &[]).await.says("0 turned off");
    assert_eq!([&paused.fetch().await["active"], &elsewhere.fetch().await["active"]], [false, true]);
}

#[tokio::test]
async fn the_search_finds_any_id_and_an_erasure_takes_any_that_leads_to_an_event() {
    let world = World::new().await;
    world.other_account("a-first").await;
    let hook = world.hook_with(json!({"id": "shop", "alias": "shop.eu"})).await;
    let (svix, mut ids) = (world.svix(), Vec::new());
    for name in ["order.1", "order.2", "order.3"] {
        let message = json!({"eventType": "a", "eventId": name, "payload": {}, "tags": ["user:42"]});
        ids.push(text(&svix.post("/app/acme/msg", message).await.expect(202)["id"]).to_owned());
    }
    world.advance(seconds(2)).await;
    let delivery = text(&world.list(&format!("/v1/events/{}/deliveries", ids[1])).await[0]["id"]).to_owned();
    let attempt =
        text(&svix.get(&format!("/app/acme/attempt/msg/{}", ids[2])).await.expect(200)["data"][0]["id"]).to_owned();
    let replay = hook.start_replay(json!({})).await.replace("/v1/replays/", "");
    let task =
        svix.post("/app/acme/endpoint/shop/recover", json!({"since": world.now().to_string()})).await.expect(202);
    let job = world.start_job("replays", json!({"since": "2020-01-01"})).await.replace("/v1/jobs/", "");

    let browser = world.sign_in_as_operator(json!({})).await;
    for (words, link, shown) in [
        (ids[0].as_str(), "Open its event", "order.1"),
        ("order.1", "Open its event", &ids[0]),
        (&delivery, "Open its delivery", &ids[1]),
        (&attempt, "Open its event", "order.3"),
        ("user:42", "Open its events with that tag", &ids[2]),
        ("user:42", "Erase those…", "Recall events"),
        ("shop", "Open its subscription", &hook.url()),
        ("shop.eu", "Open its subscription", &hook.url()),
        (&replay, "Open its resend", "Resending"),
        (text(&task["id"]), "Open its resend", "Resending"),
    ] {
        browser
            .get(&browser.get(&format!("/operator/search?q={words}")).await.lacks("a-first").link(link))
            .await
            .says(shown);
    }
    assert!(
        browser.get(&format!("/operator/search?q={job}")).await.header("location").ends_with(&format!("/jobs/{job}"))
    );

    let in_account = browser.get(&format!("/operator/accounts/acme/events?q={attempt}")).await;
    browser.get(in_account.header("location")).await.says(&ids[2]);

    let names = format!("order.1\r\n{delivery}\r\n{attempt}");
    let form = browser.get("/operator/recalls").await;
    browser.press(&form, "Count them", &[("account", ACCOUNT), ("eventIds", "order.4")]).await.says("names no event");
    browser.press(&form, "Count them", &[("account", ACCOUNT), ("eventIds", &names), ("erase", "on")]).await;
    world.settle().await;
    browser.press(&newest_job(&browser, "Erase for acme (dry run)").await, "Erase 3 events", &[]).await;
    world.advance(minutes(1)).await;
    assert!(world.list("/v1/events").await.is_empty());
}

#[tokio::test]
async fn the_operator_alone_erases_an_event_on_its_page_which_then_says_so() {
    let world = World::new().await;
    let hook = world.subscribe(200).await;
    let [plain, recalled] =
        [world.publish_data("a", json!("private-1")).await, world.publish_data("a", json!("private-2")).await];
    world.run_job("recalls", json!({"account": ACCOUNT, "eventIds": [recalled]})).await;
    let (browser, owner) = (world.sign_in_as_operator(json!({})).await, world.sign_in(ACCOUNT, json!({})).await);
    owner.get(&format!("/portal/events/{plain}")).await.lacks("Erase");
    assert!([404, 405].contains(&owner.submit(&format!("/portal/events/{plain}/erase"), &[]).await.status));

    browser.get(&format!("/operator/accounts/acme/events/{recalled}")).await.says("was recalled").says("still stored");
    for id in [&plain, &recalled] {
        let asking =
            browser.get(&browser.get(&format!("/operator/accounts/acme/events/{id}")).await.link("Erase…")).await;
        browser
            .press(asking.says("cannot be undone"), "Erase", &[])
            .await
            .says("This event was erased")
            .lacks("Erase…");
    }
    owner.get(&format!("/portal/deliveries/{}", text(&hook.newest().await["id"]))).await.says("The event was erased");
    assert!(!world.table_holds("private-"));

    let message = json!({"eventType": "a", "payload": {}, "channels": ["private-3"]});
    let id = text(&world.svix().post("/app/acme/msg", message).await.expect(202)["id"]).to_owned();
    world.svix().delete(&format!("/app/acme/msg/{id}/content")).await.expect(204);
    let page = browser.get(&format!("/operator/accounts/acme/events/{id}")).await;
    browser.press(&browser.get(&page.says("was expunged").link("Erase…")).await, "Erase", &[]).await.says("was erased");
    assert!(!world.table_holds("private-"));
}

#[tokio::test]
async fn the_totals_come_before_the_rows() {
    let world = World::with_policy(json!({"disableOnGone": true})).await;
    let (down, _gone) = (Endpoint::answering(503).await, world.subscribe(410).await);
    for account in ["a", "b", "c"] {
        let api = world.other_account(account).await;
        for _ in 0..20 {
            api.post("/v1/webhooks", json!({"url": down.url()})).await.expect(201);
        }
        world.publish_many(account, "e", 1).await;
    }
    world.publish("a").await;
    let browser = world.sign_in_as_operator(json!({})).await;
    let page = browser.get("/operator").await;
    let words = page.says("Failing 50 of 60").says("0 missing, 1 waiting for a retry").words();
    assert!(words.find("1 turned off60 failing").unwrap() < words.find("answered").unwrap());
    assert!(words.find("answered 410") < words.find("answered 503"));
    browser.press(&page, "Recover", &[]).await.says("Resending");
}
