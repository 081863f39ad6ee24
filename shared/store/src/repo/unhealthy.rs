//! The subscriptions that are failing, off or behind, across accounts.

use std::fmt;
use std::str::FromStr;

use surehook_core::account::Account;
use surehook_core::subscription::Subscription;
use surehook_core::subscription::health::Health;
use surehook_core::subscription::lag::Lag;
use surehook_core::value::invalid::Invalid;
use surehook_core::value::time::Time;

use crate::db::value::Key;
use crate::error::Result;
use crate::keys::{SUBSCRIPTION_PREFIX, account_key, subscription_key};
use crate::repo::{due_index, lags};
use crate::table::Table;
use crate::table::item::{Item, Stored};
use crate::table::shard::Shard;

/// Where a list of unhealthy subscriptions goes on: the last subscription of a page.
pub struct UnhealthyCursor(Key);

impl UnhealthyCursor {
    pub fn of(subscription: &Subscription) -> Self {
        Self(subscription.key())
    }
}

impl fmt::Display for UnhealthyCursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", &self.0.pk["T#".len()..], &self.0.sk[SUBSCRIPTION_PREFIX.len()..])
    }
}

impl FromStr for UnhealthyCursor {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let (tenant, id) = text.split_once('.').unwrap_or_default();
        Ok(Self(subscription_key(&tenant.parse()?, &id.parse()?)))
    }
}

/// A page of unhealthy subscriptions.
pub struct UnhealthyItems {
    /// The subscriptions, each with its account. The index can lag, so some may be healthy again.
    pub found: Vec<(Account, Stored<Subscription>)>,
    /// How many subscriptions there are on all pages.
    pub total: u64,
    pub next: Option<UnhealthyCursor>,
}

/// Returns a page of the subscriptions with this `health`, in the order of their keys.
///
/// The index's own order changes with every chore, so each call reads all the keys. Forty keys cost as much to read as
/// one subscription.
pub async fn page(
    table: &Table,
    health: Health,
    after: Option<&UnhealthyCursor>,
    limit: usize,
) -> Result<UnhealthyItems> {
    let entries = due_index::all_entries(table, Shard::Unhealthy(health), Time::MIN..=Time::MAX).await?;
    page_among(table, entries.iter().map(Key::of).collect(), after, limit).await
}

/// Returns a page of the subscriptions that have a lag, in the order of their keys, with the lags of all pages.
pub async fn behind(
    table: &Table,
    after: Option<&UnhealthyCursor>,
    limit: usize,
    now: Time,
) -> Result<(UnhealthyItems, Vec<Lag>)> {
    let lags = lags::current(table, now).await?;
    let keys = lags.iter().map(|lag| subscription_key(&lag.tenant, &lag.subscription)).collect();
    Ok((page_among(table, keys, after, limit).await?, lags))
}

async fn page_among(
    table: &Table,
    mut keys: Vec<Key>,
    after: Option<&UnhealthyCursor>,
    limit: usize,
) -> Result<UnhealthyItems> {
    keys.sort();
    keys.dedup();
    let total = keys.len() as u64;
    keys.retain(|key| after.is_none_or(|after| *key > after.0));
    let next = (keys.len() > limit).then(|| UnhealthyCursor(keys[limit - 1].clone()));
    keys.truncate(limit);

    let fetched = table.fetch(keys.clone()).await?;
    let subscriptions = keys.iter().filter_map(|key| fetched.readable::<Subscription>(key));
    let subscriptions: Vec<Stored<Subscription>> = subscriptions.collect();
    let account_keys = subscriptions.iter().map(|subscription| account_key(&subscription.account));
    let accounts = table.fetch(account_keys.collect::<Vec<_>>()).await?;
    let with_account = |subscription: Stored<Subscription>| {
        let account = accounts.readable::<Account>(&account_key(&subscription.account))?.into_inner();
        (account.tenant == subscription.tenant).then_some((account, subscription))
    };
    Ok(UnhealthyItems { found: subscriptions.into_iter().filter_map(with_account).collect(), total, next })
}
