//! What one more event costs beside a long log.

use crate::{ACCOUNT, World, json, minutes};

impl World {
    /// The read units of a publish, its delivery and the sweeps of the five minutes after it.
    pub async fn reads_for_one_more(&self) -> f64 {
        self.advance(minutes(5)).await;
        let before = self.usage("readUnits").await;
        self.publish("order.paid").await;
        self.advance(minutes(5)).await;
        self.usage("readUnits").await - before
    }
}

/// After `rows` deliveries that count towards `bound`, which the policy sets to `most`.
pub async fn reads_beside(rows: usize, bound: &str, most: usize) -> f64 {
    let world = World::with_policy(json!({bound: most, "retryDelays": [86_400]})).await;
    let hook = world.subscribe(if bound == "maxWaiting" { 500 } else { 200 }).await;
    world.publish_many(ACCOUNT, "e", rows).await;
    let reads = world.reads_for_one_more().await;
    let kept = hook.log_of(if bound == "maxWaiting" { "pending" } else { "delivered" }).await;
    assert_eq!(kept.len(), most.min(rows + 1));
    reads
}
