//! How long the operator's jobs take among many accounts, one of which has a long backlog.

use std::time::Instant;

use futures::StreamExt;
use surehook_tests::*;

use crate::dev::Dev;

const ACCOUNTS: usize = 2000;
const WRONG: usize = 50_000;
const GOOD: usize = 20_000;

async fn timed_job(api: &Client, name: &str, kind: &str, fields: Value) {
    let (began, api) = (Instant::now(), api.with_key(ADMIN_KEY));
    let path = format!("/v1/jobs/{}", text(&api.post(&format!("/v1/admin/{kind}"), fields).await.expect(202)["id"]));
    while api.get(&path).await.expect(200)["status"] == "running" {
        tokio::time::sleep(seconds(1) / 4).await;
    }
    let matched = api.get(&path).await.json["matched"].take();
    println!("{name}: {matched} matched in {:.0} s", began.elapsed().as_secs_f64());
}

pub(crate) async fn run() {
    let (dev, small) = (Dev::start().await, &Endpoint::answering(200).await);
    let (api, large) = (&dev.api, dev.api.subscribe(200).await);
    let hold = api.post("/v1/admin/holds", json!({})).await.expect(201);
    tokio::time::sleep(seconds(5)).await;
    api.publish_like(json!({"account": ACCOUNT, "type": "wrong"}), "wrong", WRONG).await;
    api.publish_many(ACCOUNT, "good", GOOD).await;
    let add = |number| async move {
        let id = format!("c{number}");
        api.put(&format!("/v1/accounts/{id}"), json!({})).await.expect(201);
        api.for_account(&id).post("/v1/webhooks", json!({"url": small.url()})).await.expect(201);
        api.publish_many(&id, "good", 1).await;
    };
    futures::stream::iter(0..ACCOUNTS).for_each_concurrent(8, add).await;
    api.advance(seconds(0)).await;

    let recall = |dry_run| json!({"since": "2020-01-01", "type": "wrong", "dryRun": dry_run});
    timed_job(api, "a dry run", "recalls", recall(true)).await;
    timed_job(api, "a recall", "recalls", recall(false)).await;
    let began = Instant::now();
    api.delete(&format!("/v1/admin/holds/{}", text(&hold["id"]))).await.expect(204);
    eventually("the small accounts have theirs", async || small.count() == ACCOUNTS).await;
    let small_took = began.elapsed().as_secs_f64();
    eventually("the large account has its own", async || large.count() >= GOOD).await;
    println!(
        "after the lift: {ACCOUNTS} accounts had their one event in {small_took:.0} s, and one its {} in {:.0} s",
        large.count(),
        began.elapsed().as_secs_f64()
    );
    let accounts = json!({"since": "2020-01-01", "include": ["delivered"], "type": "order.paid"});
    timed_job(api, "a replay for all", "replays", accounts).await;
}
