//! Reads the counts.

use crate::{Client, Value};

/// Adds up the deliveries, the delivered, the failed, the pending and the attempts of a series.
pub fn sums_of(series: &Value) -> [u64; 5] {
    let points = series["data"].as_array().unwrap();
    ["deliveries", "delivered", "failed", "pending", "attempts"]
        .map(|name| points.iter().map(|point| point[name].as_u64().unwrap()).sum())
}

impl Client {
    /// The [sums](sums_of) of all that is counted for the account, by the hour and by the day alike. `more` is further
    /// fields of the query, each after an `&`.
    pub async fn counted(&self, more: &str) -> [u64; 5] {
        let by = async |step| {
            sums_of(&self.get(&format!("/v1/metrics?since=2020-01-01&step={step}{more}")).await.expect(200))
        };
        let by_hour = by("hour").await;
        assert_eq!(by("day").await, by_hour, "the days differ from their hours");
        by_hour
    }

    /// Each account with its events, deliveries and attempts, as `acme 1 2 3`.
    pub async fn usage_lines(&self, query: &str) -> Vec<String> {
        let line = |usage: &Value| {
            format!(
                "{} {} {} {}",
                crate::text(&usage["account"]),
                usage["events"],
                usage["deliveries"],
                usage["attempts"]
            )
        };
        self.list(&format!("/v1/admin/usage?{query}")).await.iter().map(line).collect()
    }
}
