//! An event whose data holds what a filter asks for is sent.

use surehook_tests::*;

#[tokio::test]
async fn a_value_matches_itself_whatever_else_the_data_holds() {
    let world = World::new().await;
    let endpoint = Endpoint::answering(200).await;
    let numbers = ["3e23", "5.12e-22", "7.78e-31", "19.99", "4100000000000000000000000"];
    let mut cases = numbers.map(|number| (format!(r#"{{"/a":{number}}}"#), format!(r#"{{"a":{number}}}"#))).to_vec();
    cases.push((r#"{"/currency":"eur"}"#.into(), r#"{"\ud83d":0,"currency":"eur"}"#.into()));
    cases.push((r#"{"/a/b":{"n":1}}"#.into(), r#"{"a":{"\udc00":"\udc00","b":{"n":1.0}}}"#.into()));
    for (index, (filter, _)) in cases.iter().enumerate() {
        let body = format!(r#"{{"id":"s{index}","url":"{}","filter":{filter}}}"#, endpoint.url());
        world.send("POST", "/v1/webhooks", body).await.expect(201);
    }
    for (index, (_, data)) in cases.iter().enumerate() {
        let event = format!(r#"{{"account":"acme","type":"t","id":"e{index}","data":{data}}}"#);
        world.send("POST", "/v1/events", event).await.expect(202);
        let rows = world.list(&format!("/v1/events/e{index}/deliveries")).await;
        assert_eq!(each(&rows, "webhookId"), [format!("s{index}")], "{data}");
    }
}
