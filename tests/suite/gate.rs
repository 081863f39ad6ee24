//! In an upgrade, nothing of a later format is written until the earlier functions are surely gone.
//! `tests/overlap/run` runs those functions too.

use surehook_local::tap::Fault;
use surehook_service::upgrade;
use surehook_tests::*;

#[tokio::test]
async fn an_upgraded_table_gets_format_3_after_fifteen_minutes_of_sweeps() {
    let mut setup = Setup::on_fixture("format-1");
    setup.options.allows_earlier_format = true;
    let world = setup.start().await;
    world.put("/v1/accounts/globex", json!({"policy": {"retryDelays": [86_400]}})).await.expect(201);
    let _hook = world.for_account("globex").subscribe(Answer::body(502, &error_page("it"))).await;
    let mut kinds_after = Vec::new();
    for round in 0..4 {
        world.publish_many("globex", &format!("e{round}"), 30).await;
        world.settle().await;
        kinds_after.push(["lines", "byLog", "answers"].map(|attribute| !world.items_with(attribute).is_empty()));
        world.advance(minutes(5)).await;
        world.advance(seconds(if round == 2 { 10 } else { 0 })).await;
        if round == 1 {
            assert_eq!(world.items_with("pk").into_iter().find(|item| item["v"]["N"] == "3"), None);
        }
    }
    assert_eq!(kinds_after, [[false; 3], [false; 3], [false; 3], [true; 3]]);
}

#[tokio::test]
async fn a_new_table_needs_no_upgrade_even_before_its_first_sweep() {
    let mut setup = Setup::new(&[]);
    setup.options.allows_earlier_format = true;
    let world = setup.start().await;
    upgrade::require_current_format(&world.local.sender.cx, "a new feature").await.unwrap();
}

#[tokio::test]
async fn beside_the_release_its_format_is_written_and_a_new_feature_waits() {
    let world = World::new().await.beside_the_release().await;
    world.publish_many(ACCOUNT, "e", 2).await;
    assert_eq!(world.items_with("lines").len(), 1);
    let cx = &world.local.sender.cx;
    let refusal = upgrade::require_current_format(cx, "a new feature").await.unwrap_err().to_string();
    assert!(refusal.starts_with("a new feature cannot be used yet") && refusal.contains("15 minutes"), "{refusal}");

    world.finish_upgrade().await;
    upgrade::require_current_format(cx, "a new feature").await.unwrap();
}

#[tokio::test]
async fn a_row_that_format_1_wrote_late_is_trimmed_once_the_upgrade_is_over() {
    let mut world = World::new().await;
    world.rewrite_items("runningFormat", |gate| gate["runningFormat"]["N"] = "1".into());
    world.setup.options.allows_earlier_format = true;
    let world = world.restart().await;
    world.set_policy(json!({"keepFinished": 1})).await;
    let (hook, event) = (world.subscribe(200).await, json!({"account": ACCOUNT, "type": "a", "data": 1}));
    let early = surehook_core::value::ids::Seq::first_at(world.now()).to_string();
    // This has the log counted while it is empty.
    world.faults.set(|call| (call.function == "api" && call.body.contains("\"L#")).then_some(Fault::Before));
    world.post("/v1/events", event.clone()).await.expect(503);
    world.faults.clear();
    for _ in 0..5 {
        world.advance(minutes(5)).await;
    }

    // Format 1 asks for no new count when it puts a row where the trim has stopped looking.
    world.publish_many(ACCOUNT, "e", 1).await;
    eventually("it arrives", async || hook.log_of("delivered").await.len() == 1).await;
    world.rewrite_items("wake", |row| {
        row["id"]["S"] = text(&row["id"]["S"]).replace(text(&row["sk"]["S"]), &early).into();
        row["sk"]["S"] = early.clone().into();
    });
    assert_eq!(hook.log().await.len(), 2);
    world.advance(minutes(5)).await;
    assert_eq!(hook.log().await.len(), 1);
}

#[tokio::test]
async fn beside_the_release_the_default_preset_is_stored_in_words_that_it_knows() {
    let world = World::new().await.beside_the_release().await;
    let save = async || world.put("/v1/accounts/acme", json!({"policy": {"jitter": 0}})).await.expect(200);
    let during = save().await;
    assert_eq!(during["policy"], json!({"preset": "full", "jitter": 0, "disableWhen": "stillFailing"}));
    world.finish_upgrade().await;
    let after = save().await;
    assert_eq!(
        (&after["policy"]["preset"], &after["effectivePolicy"]),
        (&json!("default"), &during["effectivePolicy"])
    );
}
