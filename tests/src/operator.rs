//! What the operator does across accounts.

use serde_json::{Value, json};

use crate::{ADMIN_KEY, Client, Hook, Setup, World, seconds, text};

impl World {
    /// With the notice account `ops`, and a subscription of that which takes every notice.
    pub async fn with_notices() -> (Self, Hook) {
        let world = Setup::new(&[("SUREHOOK_NOTICE_ACCOUNT", "ops")]).start().await;
        let told = world.other_account("ops").await.subscribe(200).await;
        (world, told)
    }

    /// Starts one of the operator's `replays` or `recalls`, and returns its path.
    pub async fn start_job(&self, kind: &str, fields: Value) -> String {
        format!("/v1/jobs/{}", text(&self.post(&format!("/v1/admin/{kind}"), fields).await.expect(202)["id"]))
    }

    /// The same, but returns the job once it is done.
    pub async fn run_job(&self, kind: &str, fields: Value) -> Value {
        let path = self.start_job(kind, fields).await;
        self.settle().await;
        let job = self.operator().get(&path).await.expect(200);
        assert_eq!(job["status"], "done", "{job}");
        job
    }

    /// Returns the hold's path once every sender must know of it.
    pub async fn hold(&self, fields: Value) -> String {
        let hold = self.post("/v1/admin/holds", fields).await.expect(201);
        self.advance(seconds(5)).await;
        format!("/v1/admin/holds/{}", text(&hold["id"]))
    }

    /// Returns once its deliveries must have started.
    pub async fn lift(&self, hold: &str) {
        self.delete(hold).await.expect(204);
        self.advance(seconds(180)).await;
    }
}

impl Client {
    /// A client with the admin key that acts for no account.
    pub fn operator(&self) -> Client {
        self.with_key(ADMIN_KEY)
    }

    /// Publishes `count` events like `event`, with the ids `{prefix}-00000` and on, without waiting.
    pub async fn publish_like(&self, event: Value, prefix: &str, count: usize) -> Vec<String> {
        let ids: Vec<String> = (0..count).map(|n| format!("{prefix}-{n:05}")).collect();
        for batch in ids.chunks(100) {
            let with_id = |id: &String| {
                let mut event = event.clone();
                event["id"] = json!(id);
                event.as_object_mut().unwrap().entry("data").or_insert(json!({"order": id}));
                event
            };
            let results =
                self.post("/v1/events/batch", json!({"events": Vec::from_iter(batch.iter().map(with_id))})).await;
            assert!(results.status == 202 && !results.text.contains("error"), "{}", results.text);
        }
        ids
    }
}

impl Hook {
    /// `action` is `retry`, `cancel` or `redeliver`.
    pub async fn steer(&self, row: &Value, action: &str) -> crate::Reply {
        self.api.post(&format!("/v1/deliveries/{}/{action}", text(&row["id"])), json!({})).await
    }
}
