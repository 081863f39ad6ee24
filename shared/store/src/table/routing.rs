//! What an instance remembers of an account's subscriptions, so that a publish need not read them.
//!
//! Every publish reads the account, and that has a stamp which is new after each change to them.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use hashlink::LruCache;
use surehook_core::account::Account;
use surehook_core::ids::{AccountId, Tenant};
use surehook_core::subscription::Subscription;
use surehook_core::time::{Time, seconds};

use super::accounts::account_key;
use super::item::{new_stamp, text};
use super::{Stored, Table};
use crate::Result;

/// How long it takes for a change to apply if its call died before it was announced.
pub(super) const GOOD_FOR: Duration = seconds(30);
/// Of all accounts together. Each can take some 30 KB.
const MOST_SUBSCRIPTIONS: usize = 1000;

pub type Subscriptions = Arc<[Stored<Subscription>]>;

struct Known {
    stamp: Option<String>,
    read_at: Time,
    subscriptions: Subscriptions,
}

pub(super) struct KnownRouting(Mutex<LruCache<Tenant, Known>>);

impl Default for KnownRouting {
    fn default() -> Self {
        Self(Mutex::new(LruCache::new(MOST_SUBSCRIPTIONS)))
    }
}

impl Table {
    /// As far as they say whom its events go to, they are as new as `account`. Their other fields may be older.
    pub async fn recent_subscriptions(&self, account: &Account, now: Time) -> Result<Subscriptions> {
        let is_good = |known: &&Known| {
            known.stamp == account.subscriptions_stamp && (known.read_at..known.read_at + GOOD_FOR).contains(&now)
        };
        if let Some(known) = self.known_routing().get(&account.tenant).filter(is_good) {
            return Ok(known.subscriptions.clone());
        }
        let subscriptions: Subscriptions = self.subscriptions(&account.tenant).await?.into();
        let (mut all, stamp) = (self.known_routing(), account.subscriptions_stamp.clone());
        all.insert(account.tenant.clone(), Known { stamp, read_at: now, subscriptions: subscriptions.clone() });
        while all.iter().map(|(_, known)| known.subscriptions.len()).sum::<usize>() > MOST_SUBSCRIPTIONS {
            all.remove_lru();
        }
        Ok(subscriptions)
    }

    /// For a publisher that has written one of them itself.
    pub fn forget_subscriptions(&self, tenant: &Tenant) {
        self.known_routing().remove(tenant);
    }

    /// Call after a write that changes whom an account's events go to, and before acknowledging it.
    ///
    /// Also after a transaction that has changed the stamp: a reader can see one of its writes before another.
    pub async fn announce_subscriptions(&self, account: &AccountId, tenant: &Tenant, now: Time) -> Result<()> {
        let update = (self.update(&account_key(account)))
            .update_expression("SET stamp = :stamp, subscriptionsStamp = :stamp")
            .condition_expression("tenant = :tenant")
            .expression_attribute_values(":stamp", text(new_stamp()))
            .expression_attribute_values(":tenant", text(tenant));
        if self.updated(update).await?.is_some_and(|item| item.contains_key("spread")) {
            self.void_copy(account, now).await?;
        }
        Ok(())
    }

    fn known_routing(&self) -> MutexGuard<'_, LruCache<Tenant, Known>> {
        self.known_routing.0.lock().expect("never poisoned")
    }
}
