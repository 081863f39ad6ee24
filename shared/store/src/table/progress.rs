//! Whether attempts at a subscription are getting through. A delivery that is made at once costs no
//! write for this, since its row shows it. Only those from a backlog, and retries, leave a note.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use surehook_core::delivery::Delivery;
use surehook_core::ids::{Tenant, Uid};
use surehook_core::policy::MAX_WAIT;
use surehook_core::subscription::Subscription;
use surehook_core::time::{Time, seconds};

use super::deliveries::log_partition;
use super::item::Key;
use super::{Item, Stored, Table};
use crate::Result;

/// A row that is delivered later than this after its creation may lie anywhere in the log.
const PROMPT: Duration = seconds(5);
/// For each instance and subscription, unless its time-out is so short that a note would come too late.
const NOTE_INTERVAL: Duration = seconds(2);
const ROWS_LOOKED_AT: usize = 50;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Progress {
    tenant: Tenant,
    subscription: Uid,
    delivered_at: Time,
}

fn progress_key(tenant: &Tenant, subscription: &Uid) -> Key {
    Key { pk: log_partition(tenant, subscription, 0), sk: "progress".into() }
}

impl Item for Progress {
    fn key(&self) -> Key {
        progress_key(&self.tenant, &self.subscription)
    }

    fn expires(&self) -> Option<Time> {
        Some(self.delivered_at + MAX_WAIT)
    }
}

impl Table {
    pub async fn note_if_delivered_late(&self, row: &Delivery, timeout: Duration) -> Result<()> {
        let Some(delivered_at) = row.delivered_at().filter(|at| *at > row.created_at() + PROMPT) else { return Ok(()) };
        let subscription = row.id.subscription.clone();
        {
            let mut noted = self.progress_noted.lock().expect("never poisoned");
            noted.retain(|_, at| delivered_at < *at + NOTE_INTERVAL);
            if noted.get(&subscription).is_some_and(|at| delivered_at < *at + timeout / 2) {
                return Ok(());
            }
            noted.insert(subscription.clone(), delivered_at);
        }
        self.put(&Progress { tenant: row.tenant.clone(), subscription, delivered_at }).await
    }

    /// Whether an attempt was delivered at `time` or later.
    pub async fn delivered_since(&self, subscription: &Subscription, time: Time) -> Result<bool> {
        let note = self.get::<Progress>(&progress_key(&subscription.tenant, &subscription.uid)).await?;
        if note.is_some_and(|note| note.delivered_at >= time) {
            return Ok(true);
        }
        let shows_one = |rows: &[Stored<Delivery>]| rows.iter().any(|row| row.delivered_at() >= Some(time));
        let log = |since| self.log(subscription, since, Time::MAX, None).in_pages_of(ROWS_LOOKED_AT);
        let newest = log(Time::MIN).page().await?;
        if shows_one(&newest) || newest.last().is_none_or(|row| row.created_at() < time - PROMPT) {
            return Ok(shows_one(&newest));
        }
        // Of a burst, the first rows are the first to be delivered.
        Ok(shows_one(&log(time - PROMPT).forward().page().await?))
    }
}
