//! The job that brings what format 1 stored up to date. That did not list failing subscriptions in the
//! due index, so this writes each of them again. Its item stays, to say that it is done.

use futures::future::try_join_all;
use serde::{Deserialize, Serialize};
use surehook_core::job::operator_job::AccountCursor;
use surehook_core::value::ids::Tenant;
use surehook_core::value::time::Time;

use crate::db::value::Key;
use crate::error::{Error, Result};
use crate::keys::operator_partition;
use crate::repo::jobs::JobItem;
use crate::repo::{accounts, subscriptions};
use crate::table::Table;
use crate::table::item::{Item, Stored};
use crate::table::shard::Shard;

const PREFIX: &str = "upgrade#";
const ACCOUNTS_A_SLICE: usize = 100;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Upgrade {
    accounts: AccountCursor,
    /// `None` once it is done.
    pub due_at: Option<Time>,
}

impl Item for Upgrade {
    fn key(&self) -> Key {
        Key { pk: operator_partition(), sk: format!("{PREFIX}2") }
    }

    fn due(&self) -> Option<(Shard, Time)> {
        Some((Shard::Jobs, self.due_at?))
    }
}

impl JobItem for Upgrade {
    const KEY_PREFIX: &str = PREFIX;
}

/// The job, unless it is done. The first call ever starts it.
pub async fn unfinished(table: &Table, now: Time) -> Result<Option<Stored<Upgrade>>> {
    let mut upgrade = table.reload(&Upgrade::default()).await?;
    if upgrade.is_none() {
        let has_accounts = !accounts::next_for_job(table, &AccountCursor::default(), 1).await?.is_empty();
        table.insert(&Upgrade { due_at: has_accounts.then_some(now), ..Upgrade::default() }).await?;
        upgrade = table.reload(&Upgrade::default()).await?;
    }
    let upgrade = upgrade.ok_or_else(|| Error::new("start the upgrade", "its item was deleted at once"))?;
    Ok(Some(upgrade).filter(|upgrade| upgrade.due_at.is_some()))
}

/// True if there is more to do, and no other call has taken it over.
pub async fn run_slice(table: &Table, upgrade: &Stored<Upgrade>) -> Result<bool> {
    let accounts = accounts::next_for_job(table, &upgrade.accounts, ACCOUNTS_A_SLICE).await?;
    try_join_all(accounts.iter().map(|account| index_unhealthy(table, &account.tenant)).collect::<Vec<_>>()).await?;
    let after = accounts.last().map(|account| account.id.clone());
    let next =
        Upgrade { due_at: upgrade.due_at.filter(|_| after.is_some()), accounts: AccountCursor { only: None, after } };
    Ok(table.replace(upgrade, &next).await?.is_some() && next.due_at.is_some())
}

/// If another write comes first, that one lists it.
async fn index_unhealthy(table: &Table, tenant: &Tenant) -> Result<()> {
    for subscription in subscriptions::list_readable(table, tenant).await?.iter().filter(|one| one.health().is_some()) {
        table.replace(subscription, subscription).await?;
    }
    Ok(())
}
