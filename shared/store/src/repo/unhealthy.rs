//! The subscriptions that are failing or off, across accounts.

use std::fmt;
use std::str::FromStr;

use surehook_core::account::Account;
use surehook_core::subscription::Subscription;
use surehook_core::subscription::health::Health;
use surehook_core::value::ids::AccountId;
use surehook_core::value::invalid::Invalid;
use surehook_core::value::time::Time;

use crate::db::value::Key;
use crate::error::Result;
use crate::keys::{account_key, subscription_key};
use crate::repo::due_index;
use crate::repo::subscriptions::PREFIX;
use crate::table::Table;
use crate::table::item::{Item, Stored};
use crate::table::shard::Shard;

/// The last subscription of a page.
pub struct UnhealthyCursor(Key);

impl UnhealthyCursor {
    pub fn of(subscription: &Subscription) -> Self {
        Self(subscription.key())
    }
}

impl fmt::Display for UnhealthyCursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", &self.0.pk["T#".len()..], &self.0.sk[PREFIX.len()..])
    }
}

impl FromStr for UnhealthyCursor {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let (tenant, id) = text.split_once('.').unwrap_or_default();
        Ok(Self(subscription_key(&tenant.parse()?, &id.parse()?)))
    }
}

pub struct Unhealthy {
    /// The index may be stale, so some may be well again.
    pub found: Vec<(Account, Stored<Subscription>)>,
    /// On all pages.
    pub total: u64,
    pub next: Option<UnhealthyCursor>,
}

/// A page, in the order of their keys. The index's own order changes with every chore, and so it reads
/// all the keys each time. Forty of those cost as much as one subscription.
pub async fn page(table: &Table, health: Health, after: Option<&UnhealthyCursor>, most: usize) -> Result<Unhealthy> {
    let entries = due_index::all_entries(table, Shard::Unhealthy(health), Time::MIN..=Time::MAX).await?;
    let mut keys: Vec<Key> = entries.iter().map(Key::of).collect();
    keys.sort();
    keys.dedup();
    let total = keys.len() as u64;
    keys.retain(|key| after.is_none_or(|after| *key > after.0));
    let next = (keys.len() > most).then(|| UnhealthyCursor(keys[most - 1].clone()));
    keys.truncate(most);

    let fetched = table.fetch(keys.clone()).await?;
    let subscriptions = keys.iter().filter_map(|key| fetched.readable::<Subscription>(key));
    let subscriptions: Vec<Stored<Subscription>> = subscriptions.collect();
    let accounts = table.fetch(subscriptions.iter().map(|one| account_key(&one.account)).collect::<Vec<_>>()).await?;
    let account = |id: &AccountId| accounts.readable::<Account>(&account_key(id));
    let with_account = |one: Stored<Subscription>| {
        Some((account(&one.account).filter(|account| account.tenant == one.tenant)?.item, one))
    };
    Ok(Unhealthy { found: subscriptions.into_iter().filter_map(with_account).collect(), total, next })
}
