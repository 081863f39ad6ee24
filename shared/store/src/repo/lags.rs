//! The subscriptions that are behind, across accounts. Each has a note in one partition, which lapses by itself.

use surehook_core::subscription::Subscription;
use surehook_core::subscription::lag::Lag;
use surehook_core::value::ids::{SubscriptionId, Tenant};
use surehook_core::value::time::Time;

use crate::db::request::Condition;
use crate::db::value::{Key, number};
use crate::error::Result;
use crate::table::Table;
use crate::table::item::{Item, Stored};

const PARTITION: &str = "behind";
const NOTES_PER_PAGE: usize = 2000;

fn lag_key(tenant: &Tenant, subscription: &SubscriptionId) -> Key {
    Key { pk: PARTITION.into(), sk: format!("{tenant}#{subscription}") }
}

impl Item for Lag {
    const LATEST_FORMAT: u64 = 4;

    fn key(&self) -> Key {
        lag_key(&self.tenant, &self.subscription)
    }

    fn expires(&self) -> Option<Time> {
        Some(self.lapses_at())
    }
}

pub async fn note(table: &Table, lag: &Lag) -> Result<()> {
    table.put(lag).await
}

/// Returns the lag of `subscription`, unless it has none or that has lapsed.
pub async fn get(table: &Table, subscription: &Subscription, now: Time) -> Result<Option<Lag>> {
    let lag = table.get::<Lag>(&lag_key(&subscription.tenant, &subscription.id)).await?.map(Stored::into_inner);
    Ok(lag.filter(|lag| lag.uid == subscription.uid && now < lag.lapses_at()))
}

/// Returns every lag that has not lapsed.
pub(crate) async fn current(table: &Table, now: Time) -> Result<Vec<Lag>> {
    let is_unexpired = Condition::above("ttl", number(now.unix_seconds()));
    let query = table.query_partition::<Lag>(PARTITION.into()).filtered(is_unexpired);
    let lags = query.in_pages_of(NOTES_PER_PAGE).take(usize::MAX).await?;
    Ok(lags.into_iter().map(Stored::into_inner).filter(|lag| now < lag.lapses_at()).collect())
}
