//! A busy account, and what its endpoint answers with.

use surehook_core::account::sharding::BUSY_EVENTS;
use surehook_service::context::Context;
use surehook_store::repo;

use crate::{World, json};

/// Counts as many events for `account` as other instances would in a busy minute. The next publish
/// that adds to the count shards it. A fault can keep it from doing so.
pub(crate) async fn count_as_busy(cx: &Context, account: &str) {
    if let Ok(Some(account)) = repo::accounts::get(&cx.table, &account.parse().unwrap()).await {
        _ = repo::traffic::add(&cx.table, &account.tenant, BUSY_EVENTS, cx.now()).await;
    }
}

impl World {
    pub async fn count_as_busy(&self, account: &str) {
        count_as_busy(&self.local.sweeper.cx, account).await;
    }

    /// It takes 25 events of the type `warm.up`.
    pub async fn shard(&self, account: &str) {
        self.count_as_busy(account).await;
        let events = vec![json!({"account": account, "type": "warm.up", "data": 0}); 25];
        self.post("/v1/events/batch", json!({"events": events})).await.expect(202);
        assert!(self.items_with("spread").iter().any(|item| item["sk"]["S"] == account));
    }
}

/// A proxy's page of 1 KB or a little more. No two are the same.
pub fn error_page(about: &str) -> String {
    numbered_error_page(about, rand::random())
}

pub(crate) fn numbered_error_page(about: &str, number: u128) -> String {
    let request = format!("{number:032x}");
    format!(
        r#"<!DOCTYPE html>
<html lang="en">
<head>
  <meta charset="utf-8">
  <meta name="viewport" content="width=device-width, initial-scale=1">
  <meta name="request-id" content="{request}">
  <title>Something went wrong with {about}</title>
  <style>
    body {{ margin: 0; font-family: system-ui, Helvetica, Arial, sans-serif; background: #f4f5f7; color: #22303f; }}
    main {{ max-width: 36rem; margin: 12vh auto; padding: 2rem; border-radius: 8px; box-shadow: 0 1px 4px #0002; }}
    a {{ color: #0b63c5; text-decoration: none; }}
  </style>
</head>
<body>
  <main>
    <h1>We could not reach the shop</h1>
    <p>Our gateway got no usable answer from the application behind it. This usually passes within a few minutes.</p>
    <p>If it keeps happening, look at <a href="https://status.shop.example/incidents">the status page</a>, or write
    to <a href="mailto:help@shop.example">our support team</a> and quote the number at the top.</p>
    <footer><small>Served by edge-fra-07, build 2026.48.3</small></footer>
  </main>
</body>
</html>
"#
    )
}
