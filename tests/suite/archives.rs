//! Attempts leave a row that is still waiting, and are shown as if they had not.

use surehook_local::tap::Fault;
use surehook_tests::*;

/// Its endpoint fails with a page that says which request it is.
async fn failing(policy: Value) -> (World, Hook) {
    let (world, mut number) = (World::with_policy(policy).await, 0);
    let hook = world.subscribe(502).await;
    hook.script(move |_| {
        number += 1;
        Answer::body(502, &error_page(&format!("request {number}.")))
    });
    (world, hook)
}

/// Which request each attempt's answer is about, or 0 without one.
async fn answers(hook: &Hook) -> Vec<u32> {
    let about = |body: &str| body.split_once("with request ")?.1.split_once('.')?.0.parse().ok();
    hook.attempts().await.iter().map(|attempt| attempt["responseBody"].as_str().and_then(about).unwrap_or(0)).collect()
}

#[tokio::test]
async fn every_answer_is_shown_and_fifty_attempts_cost_no_more_each_than_ten() {
    let mut units = Vec::new();
    for attempts in [10, 50] {
        let (world, hook) = failing(json!({"retryDelays": vec![1; attempts - 1]})).await;
        let before = world.usage("writeUnits").await;
        let event = world.publish("a").await;
        world.advance(hours(1)).await;
        units.push((world.usage("writeUnits").await - before) / attempts as f64);

        assert_eq!(answers(&hook).await, Vec::from_iter(1..=attempts as u32));
        let page = format!("/deliveries/{}", text(&hook.newest().await["id"]));
        world.sign_in(ACCOUNT, json!({})).await.get(&format!("/portal{page}")).await.shows(200, "with request 2.");
        for list in [format!("/attempt/msg/{event}"), format!("/attempt/endpoint/{}?limit=7", hook.id)] {
            let listed = world.app(ACCOUNT).walk(&list).await;
            assert!(listed.len() == attempts && each(&listed, "response").iter().all(|body| body.len() == 1024));
        }
    }
    assert!(units[1] <= units[0], "{units:?}");
}

#[tokio::test]
async fn an_attempt_is_recorded_though_it_cannot_be_archived_and_only_once_though_its_step_was_lost() {
    let (world, hook) = failing(json!({"retryDelays": [10, 10, 10, 3600], "jitter": 0})).await;
    world.publish("a").await;
    world.faults.set(|call| (call.function == "sender" && call.body.contains("tried#")).then_some(Fault::Before));
    world.advance(seconds(10)).await;
    assert_eq!(answers(&hook).await, [1, 2]);

    let is_step = |call: surehook_local::tap::Call<'_>| call.function == "sender" && call.body.contains("\"wake\"");
    world.faults.set(move |call| is_step(call).then_some(Fault::Before));
    world.advance(seconds(10)).await;
    world.faults.clear();
    world.advance(minutes(10)).await;
    assert_eq!(answers(&hook).await, [1, 2, 4, 5]);
}

#[tokio::test]
async fn an_erasure_takes_the_archived_answers_and_those_of_an_attempt_under_way() {
    let (world, hook) = failing(json!({"retryDelays": [10, 10, 10], "jitter": 0})).await;
    let (event, gate) = (world.publish("a").await, Gate::default());
    hook.answer(gate.holding(Answer::body(502, &error_page("request 2."))));
    tokio::join!(world.advance(seconds(10)), async {
        eventually("the second attempt is under way", async || hook.count() == 2).await;
        world.delete(&format!("/v1/events/{event}")).await.expect(204);
        gate.open();
    });
    assert_eq!((answers(&hook).await, world.items_with("answers").len()), (vec![0, 0], 2));
    assert!(world.items_with("filed")[0]["filed"]["M"]["key"].is_null() && !world.table_holds("request"));
}

#[tokio::test]
async fn one_archived_answer_can_be_expunged() {
    let (world, hook) = failing(json!({"retryDelays": [10, 10, 3600], "jitter": 0})).await;
    let (app, event) = (world.app(ACCOUNT), world.publish("a").await);
    world.advance(minutes(1)).await;
    let attempts = app.walk(&format!("/attempt/msg/{event}")).await;
    let paths = [0, 2, 2].map(|index| format!("/msg/{event}/attempt/{}/content", text(&attempts[index]["id"])));
    assert!(
        futures::future::join_all(paths.iter().map(|path| app.delete(path)))
            .await
            .iter()
            .all(|reply| reply.status == 204)
    );
    world.advance(hours(2)).await;
    assert_eq!(answers(&hook).await, [0, 2, 0, 4]);
    assert_eq!(app.walk(&format!("/attempt/msg/{event}")).await[1]["response"], "EXPUNGED");
}

#[tokio::test]
async fn archives_go_with_their_row_be_it_by_a_trim_or_by_its_age() {
    let (world, hook) = failing(json!({"retryDelays": [10, 10], "keepFinished": 1})).await;
    for _ in 0..3 {
        world.publish("a").await;
        world.advance(minutes(5)).await;
    }
    world.advance(days(29)).await;
    assert_eq!((answers(&hook).await, world.items_with("answers").len()), (vec![7, 8, 9], 2));
    world.advance(days(16)).await;
    assert_eq!(world.items_with("answers").len(), 0);
}
