//! Accounts and their keys.

use surehook_core::account::{Account, AccountKey};
use surehook_core::ids::{AccountId, Tenant, Uid};
use surehook_core::operator_job::Accounts;
use surehook_core::policy::Preset;
use surehook_core::time::Time;

use super::account_copies::AccountCopy;
use super::aliases::account_alias_key;
use super::item::{Key, id_in};
use super::{Erasure, Item, Stored, TRIES, Table, Walk, back_off};
use crate::{Error, Result};

/// One partition key, so that accounts can be listed. DynamoDB splits it by sort key under load.
const ACCOUNTS: &str = "accounts";

pub(super) fn account_key(id: &AccountId) -> Key {
    Key { pk: ACCOUNTS.into(), sk: id.to_string() }
}

/// Holds a tenant's subscriptions, keys, replays and limits.
pub(super) fn tenant_partition(tenant: &Tenant) -> String {
    format!("T#{tenant}")
}

fn key_key(tenant: &Tenant, id: &Uid) -> Key {
    Key { pk: tenant_partition(tenant), sk: format!("key#{id}") }
}

impl Item for Account {
    const VERSION: u64 = 4;

    /// A reader of format 1 would send the envelope, leave an alias's entry behind, keep no rate limit,
    /// or take a link that was ended. One of format 2 would miss most of a spread feed.
    /// One of format 3 does not know the preset `default`.
    fn version(&self) -> u64 {
        if self.policy.as_ref().is_some_and(|policy| policy.preset() == Preset::Default) {
            return 4;
        }
        if self.spread.is_some() {
            return 3;
        }
        let has_later_preset = self.policy.as_ref().is_some_and(|policy| policy.preset() == Preset::Svix);
        let is_plain =
            self.format.is_none() && self.alias.is_none() && self.metadata.is_empty() && self.rate_limit.is_none();
        if is_plain && !has_later_preset && self.link_epoch == 0 { 1 } else { 2 }
    }

    fn key(&self) -> Key {
        account_key(&self.id)
    }

    fn is_same(&self, other: &Self) -> bool {
        self.tenant == other.tenant
    }
}

/// Apart from the keys, so that listing those does not read these.
fn sign_in_key(tenant: &Tenant, id: &Uid) -> Key {
    Key { pk: tenant_partition(tenant), sk: format!("signin#{id}") }
}

impl Item for AccountKey {
    fn key(&self) -> Key {
        if self.expires_at.is_some() { sign_in_key(&self.tenant, &self.id) } else { key_key(&self.tenant, &self.id) }
    }

    fn expires(&self) -> Option<Time> {
        self.expires_at.map(|end| self.look.stored_until(end))
    }
}

impl Table {
    pub async fn account(&self, id: &AccountId) -> Result<Option<Stored<Account>>> {
        self.get(&account_key(id)).await
    }

    /// The account that `tenant` stands for, unless it has been deleted.
    pub async fn account_of(&self, id: &AccountId, tenant: &Tenant) -> Result<Option<Stored<Account>>> {
        Ok(self.account(id).await?.filter(|account| account.tenant == *tenant))
    }

    pub fn accounts(&self, after: Option<&AccountId>) -> Walk<'_, Account> {
        self.accounts_in_order(after, false)
    }

    pub fn accounts_in_order(&self, past: Option<&AccountId>, descending: bool) -> Walk<'_, Account> {
        self.walk(ACCOUNTS.into(), "!", "~").in_order(descending).after(past)
    }

    /// Those of `ids` that exist.
    pub async fn accounts_named(&self, ids: &[AccountId]) -> Result<Vec<Stored<Account>>> {
        self.get_all(ids.iter().map(account_key).collect()).await
    }

    /// The next few of a job's accounts. None means that it has had them all.
    pub async fn next_accounts(&self, of: &Accounts, most: usize) -> Result<Vec<Stored<Account>>> {
        let mut found = Vec::new();
        if let Some(only) = &of.only {
            let mut rest = only[only.partition_point(|id| Some(id) <= of.after.as_ref())..].chunks(most);
            while let Some(ids) = rest.next().filter(|_| found.is_empty()) {
                found = self.accounts_named(ids).await?;
            }
        } else {
            let mut walk = self.accounts(of.after.as_ref()).in_pages_of(most);
            while found.is_empty() && walk.has_more() {
                found = walk.readable_page().await?;
            }
        }
        Ok(found)
    }

    /// Deletes the account at once, and leaves its data to the sweeper.
    pub async fn delete_account(&self, account: &Account, now: Time) -> Result<()> {
        self.delete_tenant(&account.id, Some(account.tenant.clone()), now).await.map(drop)
    }

    /// The same, even for an account that cannot be read. False if there is none.
    pub async fn delete_account_named(&self, id: &AccountId, now: Time) -> Result<bool> {
        self.delete_tenant(id, None, now).await
    }

    /// Without a tenant that is `meant`, it means the one that it finds first.
    async fn delete_tenant(&self, id: &AccountId, mut meant: Option<Tenant>, now: Time) -> Result<bool> {
        for tried in 0..TRIES {
            let Some(item) = self.get_attributes(&account_key(id)).await? else { return Ok(tried > 0) };
            let tenant: Tenant = id_in(&item, "tenant")?;
            if *meant.get_or_insert(tenant.clone()) != tenant {
                return Ok(tried > 0);
            }
            let mut steps = self.delete_steps(&item, "stamp", account_alias_key);
            steps.extend(item.get("spread").map(|_| self.put_step(&AccountCopy::void(id, now))).transpose()?);
            steps.push(self.insert_step(&Erasure::new(&tenant, None, now))?);
            if self.transact(steps).await? != Some(0) {
                return Ok(true);
            }
            back_off(tried).await;
        }
        Err(Error::new("delete an account", "other calls kept changing it"))
    }

    /// False if there is no such key.
    pub async fn delete_key(&self, tenant: &Tenant, id: &Uid) -> Result<bool> {
        self.delete_if_there(&key_key(tenant, id)).await
    }

    pub async fn key(&self, tenant: &Tenant, id: &Uid) -> Result<Option<Stored<AccountKey>>> {
        self.get(&key_key(tenant, id)).await
    }

    pub async fn sign_in(&self, tenant: &Tenant, id: &Uid) -> Result<Option<Stored<AccountKey>>> {
        self.get(&sign_in_key(tenant, id)).await
    }

    /// Expired ones too, until they are removed.
    pub fn sign_ins(&self, tenant: &Tenant) -> Walk<'_, AccountKey> {
        self.walk_prefix(tenant_partition(tenant), "signin#")
    }

    pub fn keys(&self, tenant: &Tenant, after: Option<&Uid>) -> Walk<'_, AccountKey> {
        self.walk_prefix(tenant_partition(tenant), "key#").after(after.map(|id| key_key(tenant, id).sk))
    }
}
