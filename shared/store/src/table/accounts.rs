//! Accounts and their keys.

use surehook_core::accounts::account::{Account, AccountKey};
use surehook_core::accounts::policy::Preset;
use surehook_core::jobs::erasure::Erasure;
use surehook_core::operator::operator_job::Accounts;
use surehook_core::values::ids::{AccountId, Tenant, Uid};
use surehook_core::values::time::Time;

use crate::db::request::Transacted;
use crate::db::value::{ETAG, Key, id_in};
use crate::error::Result;
use crate::retry::Tries;
use crate::table::Table;
use crate::table::account_copies::AccountCopy;
use crate::table::aliases::{account_alias_key, deletion_with_alias};
use crate::table::item::{Item, Stored};
use crate::table::walk::Walk;
use crate::table::write::{insertion, overwrite};

/// One partition key, so that accounts can be listed. DynamoDB splits it by sort key under load.
pub(crate) const ACCOUNTS: &str = "accounts";

pub(crate) fn account_key(id: &AccountId) -> Key {
    Key { pk: ACCOUNTS.into(), sk: id.to_string() }
}

/// Holds a tenant's subscriptions, keys, replays and limits.
pub(crate) fn tenant_partition(tenant: &Tenant) -> String {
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
        // Every field is named, so that a new one does not compile until its effect on older readers is decided.
        let Account {
            policy,
            format,
            alias,
            metadata,
            rate_limit,
            link_epoch,
            spread,
            id: _,
            tenant: _,
            name: _,
            admin_emails: _,
            subscription_count: _,
            created_at: _,
            updated_at: _,
            retentions: _,
            subscriptions_stamp: _,
        } = self;
        let preset = policy.as_ref().map(|policy| policy.preset());
        if preset == Some(Preset::Default) {
            return 4;
        }
        if spread.is_some() {
            return 3;
        }
        let is_plain = format.is_none() && alias.is_none() && metadata.is_empty() && rate_limit.is_none();
        if is_plain && preset != Some(Preset::Svix) && *link_epoch == 0 { 1 } else { 2 }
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

pub async fn get(table: &Table, id: &AccountId) -> Result<Option<Stored<Account>>> {
    table.get(&account_key(id)).await
}

/// The account that `tenant` stands for, unless it has been deleted.
pub async fn of_tenant(table: &Table, id: &AccountId, tenant: &Tenant) -> Result<Option<Stored<Account>>> {
    Ok(crate::table::accounts::get(table, id).await?.filter(|account| account.tenant == *tenant))
}

pub fn list<'t>(table: &'t Table, after: Option<&AccountId>) -> Walk<'t, Account> {
    crate::table::accounts::list_in_order(table, after, false)
}

pub fn list_in_order<'t>(table: &'t Table, past: Option<&AccountId>, descending: bool) -> Walk<'t, Account> {
    table.walk(ACCOUNTS.into(), "!", "~").in_order(descending).after(past)
}

/// Those of `ids` that exist.
pub async fn get_all(table: &Table, ids: &[AccountId]) -> Result<Vec<Stored<Account>>> {
    table.get_all(ids.iter().map(account_key).collect()).await
}

/// The next few of a job's accounts. None means that it has had them all.
pub async fn next_for_job(table: &Table, of: &Accounts, most: usize) -> Result<Vec<Stored<Account>>> {
    let mut found = Vec::new();
    if let Some(only) = &of.only {
        let mut rest = only[only.partition_point(|id| Some(id) <= of.after.as_ref())..].chunks(most);
        while let Some(ids) = rest.next().filter(|_| found.is_empty()) {
            found = crate::table::accounts::get_all(table, ids).await?;
        }
    } else {
        let mut walk = crate::table::accounts::list(table, of.after.as_ref()).in_pages_of(most);
        while found.is_empty() && walk.has_more() {
            found = walk.readable_page().await?;
        }
    }
    Ok(found)
}

/// Deletes the account at once, even if it cannot be decoded, and starts the erasure of its data.
/// False if there is no such account.
pub async fn delete(table: &Table, id: &AccountId, now: Time) -> Result<bool> {
    let mut first_found: Option<Tenant> = None;
    let mut tries = Tries::to("delete an account");
    loop {
        let Some(item) = table.get_attributes(&account_key(id)).await? else { return Ok(first_found.is_some()) };
        let tenant: Tenant = id_in(&item, "tenant")?;
        // Another call has deleted it, and this is a new account with the same id.
        if *first_found.get_or_insert(tenant.clone()) != tenant {
            return Ok(true);
        }
        let mut writes = deletion_with_alias(&item, ETAG, account_alias_key);
        if item.contains_key("spread") {
            writes.push(overwrite(&AccountCopy::void(id, now))?);
        }
        writes.push(insertion(&Erasure::new(&tenant, None, now))?);
        if table.transact(writes).await? != Transacted::RefusedAt(0) {
            return Ok(true);
        }
        tries.lost().await?;
    }
}

/// False if there is no such key.
pub async fn delete_key(table: &Table, tenant: &Tenant, id: &Uid) -> Result<bool> {
    table.delete_if_there(&key_key(tenant, id)).await
}

pub async fn get_key(table: &Table, tenant: &Tenant, id: &Uid) -> Result<Option<Stored<AccountKey>>> {
    table.get(&key_key(tenant, id)).await
}

pub async fn sign_in(table: &Table, tenant: &Tenant, id: &Uid) -> Result<Option<Stored<AccountKey>>> {
    table.get(&sign_in_key(tenant, id)).await
}

/// Expired ones too, until they are removed.
pub fn sign_ins<'t>(table: &'t Table, tenant: &Tenant) -> Walk<'t, AccountKey> {
    table.walk_prefix(tenant_partition(tenant), "signin#")
}

pub fn list_keys<'t>(table: &'t Table, tenant: &Tenant, after: Option<&Uid>) -> Walk<'t, AccountKey> {
    table.walk_prefix(tenant_partition(tenant), "key#").after(after.map(|id| key_key(tenant, id).sk))
}
