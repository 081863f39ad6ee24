//! The accounts' usage, as a *background task* of Svix's API. The counts are there already, so the task is finished from
//! the start. It stores only its question, and each reading answers that.

use std::collections::BTreeMap;

use async_recursion::async_recursion as boxed;
use futures::future::try_join_all;
use surehook_core::counts::series::Interval;
use surehook_core::job::task::{Task, TaskKind, UsageQuestion};
use surehook_core::value::ids::{AccountId, Alias};
use surehook_core::value::time::Time;
use surehook_store::repo;

use crate::context::Context;
use crate::count::read;
use crate::failure::{Failure, Result};
use crate::{alias, upgrade};

/// The most accounts that a task can name.
const MAX_NAMED: usize = 250;
/// A task about all accounts reads no further page once it has read this many months of accounts.
const MAX_MONTHS_READ: usize = 20_000;
const ACCOUNTS_PER_PAGE: usize = 1000;

/// The answer to a task's question.
pub struct TaskUsage {
    /// Each account with its alias and its deliveries, in the order of their ids.
    pub accounts: Vec<(AccountId, Option<Alias>, u64)>,
    pub through: Time,
    /// False if there were too many accounts to list them all.
    pub is_complete: bool,
}

/// Stores a task about the accounts with the ids or aliases `names`, or about all. Returns it with the unknown names.
#[boxed]
pub async fn start(cx: &Context, since: Time, until: Time, names: Option<Vec<String>>) -> Result<(Task, Vec<String>)> {
    upgrade::require_current_format(cx, "usage statistics").await?;
    Interval::Hour.covering(Some(since), Some(until), cx.now())?;
    if names.as_ref().is_some_and(|names| names.len() > MAX_NAMED) {
        return Err(Failure::invalid("appIds", format!("may list at most {MAX_NAMED}; leave it out to get all")));
    }

    let found = try_join_all(Vec::from_iter(names.iter().flatten().map(|name| alias::find_account(cx, name)))).await?;
    let unknown = names.iter().flatten().zip(&found).filter(|(_, account)| account.is_none());
    let unknown = unknown.map(|(name, _)| name.clone()).collect();
    let accounts = names.map(|_| Vec::from_iter(found.into_iter().flatten().map(|account| account.id)));
    if accounts.as_ref().is_some_and(Vec::is_empty) {
        return Err(Failure::invalid("appIds", "names no application that exists"));
    }

    let usage = Some(UsageQuestion { since, until, accounts });
    let task = Task { id: cx.ids_for_call().seq, kind: TaskKind::Usage, account: None, tenant: None, usage };
    cx.table.insert(&task).await?;
    Ok((task, unknown))
}

#[boxed]
pub async fn answer(cx: &Context, UsageQuestion { since, until, accounts }: &UsageQuestion) -> Result<TaskUsage> {
    let (hours, through) = read::counted_hours(cx, Some(*since), Some(*until)).await?;
    let mut deliveries = BTreeMap::new();
    let mut after = None;
    if let Some(ids) = accounts {
        let reading = ids.iter().map(|id| repo::count_sums::usage_of(&cx.table, id, &hours));
        let usage = try_join_all(Vec::from_iter(reading)).await?;
        deliveries.extend(ids.iter().cloned().zip(usage.into_iter().map(|usage| usage.deliveries)));
    } else {
        let months = hours.start.months_until(hours.end).count().max(1);
        for _ in 0..(MAX_MONTHS_READ / ACCOUNTS_PER_PAGE).div_ceil(months) {
            let (page, next) = repo::count_sums::usage(&cx.table, &hours, after.as_ref(), ACCOUNTS_PER_PAGE).await?;
            deliveries.extend(page.into_iter().map(|(id, usage)| (id, usage.deliveries)));
            after = next;
            if after.is_none() {
                break;
            }
        }
    }

    let existing = repo::accounts::get_all(&cx.table, &Vec::from_iter(deliveries.keys().cloned())).await?;
    let aliases = BTreeMap::from_iter(existing.iter().map(|account| (&account.id, &account.alias)));
    let with_alias = |(id, count): (AccountId, u64)| {
        let alias = aliases.get(&id).and_then(|alias| (*alias).clone());
        (id, alias, count)
    };
    Ok(TaskUsage { accounts: deliveries.into_iter().map(with_alias).collect(), through, is_complete: after.is_none() })
}
