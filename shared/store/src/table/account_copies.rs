//! A spread account's copy, in a partition of its own. All accounts share one, so that they can be listed,
//! and each publish and each batch of a sender reads its account.
//!
//! Publishers renew the copy, and whoever changes the account makes it void. A renewal is conditional on the
//! copy that it found before it read the account, so it cannot bring back what a change has just made void.

use std::collections::HashSet;
use std::sync::{Mutex, MutexGuard};

use serde::{Deserialize, Serialize};
use surehook_core::account::Account;
use surehook_core::ids::AccountId;
use surehook_core::time::Time;

use super::item::Key;
use super::routing::GOOD_FOR;
use super::{Item, Stored, Table};
use crate::Result;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct AccountCopy {
    id: AccountId,
    /// `None` once it is void.
    account: Option<Account>,
    until: Time,
}

impl AccountCopy {
    pub fn void(id: &AccountId, now: Time) -> Self {
        Self { id: id.clone(), account: None, until: now + GOOD_FOR }
    }

    pub fn account_at(&self, now: Time) -> Option<Account> {
        self.account.clone().filter(|_| now < self.until)
    }
}

pub(super) fn copy_key(id: &AccountId) -> Key {
    Key { pk: format!("accounts#{id}"), sk: "copy".into() }
}

impl Item for AccountCopy {
    const VERSION: u64 = 3;

    fn key(&self) -> Key {
        copy_key(&self.id)
    }

    fn expires(&self) -> Option<Time> {
        Some(self.until)
    }
}

/// The accounts that were spread when this instance last read them.
#[derive(Default)]
pub(super) struct KnownSpread(Mutex<HashSet<AccountId>>);

impl Table {
    /// [`account`](Self::account) for a publisher.
    pub async fn account_or_copy(&self, id: &AccountId, now: Time) -> Result<Option<Account>> {
        let has_copy = self.known_spread().contains(id);
        let copy = if has_copy { self.get::<AccountCopy>(&copy_key(id)).await? } else { None };
        if let Some(account) = copy.as_ref().and_then(|copy| copy.account_at(now)) {
            return Ok(Some(account));
        }
        let account = self.account(id).await?.map(Stored::into_inner);
        if !account.as_ref().is_some_and(|account| account.is_spread(now)) {
            self.known_spread().remove(id);
        } else if !has_copy {
            self.known_spread().insert(id.clone());
        } else {
            let renewed = AccountCopy { account: account.clone(), ..AccountCopy::void(id, now) };
            let written = match copy {
                Some(copy) => self.replace(&copy, &renewed).await,
                None => self.insert(&renewed).await,
            };
            _ = written.inspect_err(|error| tracing::warn!(%error, "an account's copy was not renewed"));
        }
        Ok(account)
    }

    /// Call after a write to `account` that a publisher or a sender must see, and before acknowledging it.
    pub async fn announce_account(&self, account: &Account, now: Time) -> Result<()> {
        if account.spread.is_some() { self.void_copy(&account.id, now).await } else { Ok(()) }
    }

    pub(super) async fn void_copy(&self, id: &AccountId, now: Time) -> Result<()> {
        self.put(&AccountCopy::void(id, now)).await
    }

    fn known_spread(&self) -> MutexGuard<'_, HashSet<AccountId>> {
        self.known_spread.0.lock().expect("never poisoned")
    }
}
