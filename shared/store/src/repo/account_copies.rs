//! The copy of a sharded account, which has a partition of its own. Each publish and each batch of a sender reads its
//! account, and the accounts themselves all share one partition, so that they can be listed.
//!
//! Publishers renew the copy, and whoever changes the account makes the copy void. A renewal is conditional on the copy
//! that was found before the account was read, so it cannot bring back what a change has just made void.

use serde::{Deserialize, Serialize};
use surehook_core::account::Account;
use surehook_core::planted::is_bug_planted;
use surehook_core::timing::ROUTING_MAX_AGE;
use surehook_core::value::ids::{AccountId, Tenant};
use surehook_core::value::time::Time;

use crate::db::request::{AttributeUpdate, Condition};
use crate::db::value::{ETAG, Key, new_etag, text};
use crate::error::Result;
use crate::keys::{SHARDED, account_copy_key, account_key};
use crate::table::Table;
use crate::table::item::{Item, Stored};

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AccountCopy {
    id: AccountId,
    /// `None` if the copy is void.
    account: Option<Account>,
    /// When the copy becomes too old to use.
    until: Time,
}

impl AccountCopy {
    pub(crate) fn void(id: &AccountId, now: Time) -> Self {
        Self { id: id.clone(), account: None, until: now + ROUTING_MAX_AGE }
    }

    /// Returns the account, unless the copy is void or too old.
    pub fn account_at(&self, now: Time) -> Option<Account> {
        if now < self.until { self.account.clone() } else { None }
    }
}

impl Item for AccountCopy {
    const LATEST_FORMAT: u64 = 3;

    fn key(&self) -> Key {
        account_copy_key(&self.id)
    }

    fn expires(&self) -> Option<Time> {
        Some(self.until)
    }
}

pub async fn get(table: &Table, id: &AccountId) -> Result<Option<Stored<AccountCopy>>> {
    table.get(&account_copy_key(id)).await
}

/// Stores a copy of `account`, unless the stored copy has changed since `old`, which was read before the account.
pub async fn renew(table: &Table, old: Option<&Stored<AccountCopy>>, account: &Account, now: Time) -> Result<()> {
    let renewed = AccountCopy { account: Some(account.clone()), ..AccountCopy::void(&account.id, now) };
    if is_bug_planted("a renewal overwrites a void copy") {
        return table.put(&renewed).await;
    }
    match old {
        Some(old) => table.replace(old, &renewed).await.map(drop),
        None => table.insert(&renewed).await.map(drop),
    }
}

/// Makes the account's copy void if the account is sharded, so that publishers and senders read the account itself.
pub async fn invalidate_copy(table: &Table, account: &Account, now: Time) -> Result<()> {
    if account.sharded.is_some() { make_void(table, &account.id, now).await } else { Ok(()) }
}

/// Gives the account a new `subscriptions_etag`, so that publishers read its subscriptions again.
///
/// This is needed even after a transaction that set the etag: a reader can see one of its writes before another.
pub async fn announce_subscriptions(table: &Table, account: &AccountId, tenant: &Tenant, now: Time) -> Result<()> {
    let has_same_tenant = Condition::equals("tenant", text(tenant));
    let updated = table.update(&account_key(account), new_subscriptions_etag(), has_same_tenant).await?;
    if updated.is_some_and(|item| item.contains_key(SHARDED)) && !is_bug_planted("a change leaves the account's copy") {
        make_void(table, account, now).await?;
    }
    Ok(())
}

async fn make_void(table: &Table, id: &AccountId, now: Time) -> Result<()> {
    table.put(&AccountCopy::void(id, now)).await
}

/// Returns the updates to an account that show a change to its subscriptions.
pub(crate) fn new_subscriptions_etag() -> Vec<AttributeUpdate> {
    let etag = text(new_etag());
    vec![AttributeUpdate::set(ETAG, etag.clone()), AttributeUpdate::set("subscriptionsStamp", etag)]
}
