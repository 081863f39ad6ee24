//! The job that brings the items of format 1 up to date. Format 1 did not list unhealthy subscriptions in the due
//! index, so the job writes each of them again. The job's item stays afterwards, to show that it is done.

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
const ACCOUNTS_PER_SLICE: usize = 100;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Upgrade {
    accounts: AccountCursor,
    /// `None` once the job is done.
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

/// Returns the job, unless it is done. The first call on a table creates the job.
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

/// Upgrades the next accounts. Returns true if there is more to do, and no other call has taken the job over.
pub async fn run_slice(table: &Table, upgrade: &Stored<Upgrade>) -> Result<bool> {
    let accounts = accounts::next_for_job(table, &upgrade.accounts, ACCOUNTS_PER_SLICE).await?;
    try_join_all(accounts.iter().map(|account| index_unhealthy(table, &account.tenant)).collect::<Vec<_>>()).await?;

    let after = accounts.last().map(|account| account.id.clone());
    let due_at = if after.is_some() { upgrade.due_at } else { None };
    let next = Upgrade { due_at, accounts: AccountCursor { only: None, after } };
    Ok(table.replace(upgrade, &next).await?.is_some() && next.due_at.is_some())
}

/// Writes each of the tenant's unhealthy subscriptions again, which lists it in the due index. Losing a race does no
/// harm, since the other write lists the subscription too.
async fn index_unhealthy(table: &Table, tenant: &Tenant) -> Result<()> {
    for subscription in subscriptions::list_readable(table, tenant).await? {
        if subscription.health().is_some() {
            table.replace(&subscription, &subscription).await?;
        }
    }
    Ok(())
}
