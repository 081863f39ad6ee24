//! The commands of `docs/counts.md` and the log line of `docs/traces.md`, against `surehook dev`.

use surehook_tests::*;

use crate::running::{Finished, Running, against};

#[tokio::test]
async fn an_operator_reads_metrics_and_bills_by_usage() {
    let data = tempfile::TempDir::new().unwrap();
    let (dev, api) = Running::dev(data.path(), &["--policy", r#"{"retryDelays":[]}"#]).await;
    let run = async |line: &str| Finished::of(against(&api.url, line), b"").await;
    api.put("/v1/accounts/acme", json!({})).await;
    let (good, _bad) = (api.subscribe(200).await, api.subscribe(500).await);
    let _other = api.other_account("-1-1").await.subscribe(200).await;
    api.publish_many("-1-1", "e", 1).await;
    let traced = api.with("traceparent", "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01");
    traced.publish_many(ACCOUNT, "e", 3).await;
    api.advance(hours(3)).await;
    dev.prints("0af7651916cd43dd8448eb211c80319c").await;

    let sums = async |line: &str| sums_of(&serde_json::from_str(&run(line).await.out).unwrap());
    assert_eq!(sums("metrics --json").await, [6, 3, 3, 0, 6]);
    assert_eq!(sums("metrics --all-accounts --step day --since 7d --json").await, [7, 4, 3, 0, 7]);
    assert_eq!(sums(&format!("metrics --webhook {} --json", good.id)).await, [3, 3, 0, 0, 3]);
    run("metrics").await.says(0, "p95Ms");
    assert!(run("metrics --csv").await.out.starts_with("at,deliveries,delivered,failed,pending,attempts,p50Ms,"));
    run("metrics --step week").await.says(2, "day");

    // The environment's account narrows nothing.
    let bill = run("usage --since 2d --csv").await;
    bill.says(0, "counted through");
    assert_eq!(bill.out, "account,events,deliveries,attempts\n'-1-1,1,1,1\nacme,3,6,6\n");
    let own: Value = serde_json::from_str(&run("usage --since 2d --account acme --json").await.out).unwrap();
    assert_eq!(own, json!([{"account": "acme", "events": 3, "deliveries": 6, "attempts": 6}]));
    run("failing --behind").await.says(0, "behindSeconds");
}
