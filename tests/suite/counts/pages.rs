//! The dashboard's charts.

use surehook_tests::*;

#[tokio::test]
async fn the_charts_say_in_words_and_in_a_table_what_they_draw() {
    let world = World::with_policy(json!({"retryDelays": []})).await;
    let (good, _bad) = (world.subscribe(200).await, world.subscribe(500).await);
    let _other = world.other_account("globex").await.subscribe(200).await;
    let browser = world.sign_in(ACCOUNT, json!({})).await;
    browser.get("/portal/metrics").await.says("No delivery is counted in the last 24 hours");

    world.publish_many(ACCOUNT, "e", 3).await;
    world.publish_many("globex", "e", 1).await;
    world.advance(minutes(80)).await;
    let browser = world.sign_in(ACCOUNT, json!({"scope": "read"})).await;
    let page = browser.get("/portal/metrics").await;
    page.says("50% of 6 deliveries arrived").says("In all: 3 delivered, 0 pending, 3 failed");
    page.says("3 of 6 attempts failed").says("half within").says("The numbers for each hour");
    assert_eq!(page.text.matches(r#"role="img" aria-label="#).count(), 3);
    browser.get(&page.link("12 months")).await.says("The numbers for each day").says("50% of 6 deliveries");

    let own = browser.get(&format!("/portal/webhooks/{}/metrics?last=week", good.id)).await;
    own.says("100% of 3 deliveries arrived").says("0 of 3 attempts failed");
    browser.get("/portal/webhooks/none/metrics").await.shows(404, "none");
    browser.get("/portal/metrics?last=decade").await.shows(422, "day, week, month or year");

    let operator = world.sign_in_as_operator(json!({})).await;
    operator.get("/operator/metrics").await.says("57.14% of 7 deliveries arrived");
    operator.get("/operator/accounts/globex/metrics").await.says("100% of 1 delivery arrived");
}
