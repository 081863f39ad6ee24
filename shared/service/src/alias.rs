//! Finds accounts, subscriptions and events by a *name*, which is either an id or an alias.
//!
//! A name is tried as an id first. So the checks here keep one thing's alias from being another thing's id.

use std::str::FromStr;

use async_recursion::async_recursion as boxed;
use futures::future::OptionFuture;
use surehook_core::account::{Account, AccountChange};
use surehook_core::event::Event;
use surehook_core::subscription::Subscription;
use surehook_core::value::ids::{AccountId, Alias, SubscriptionId};
use surehook_store::repo;
use surehook_store::repo::aliases::{AliasEntry, AliasedWrite};
use surehook_store::table::item::Stored;

use crate::caller::Caller;
use crate::context::Context;
use crate::failure::{Failure, Result};
use crate::hold;

/// Returns the account whose id or alias is `name`.
#[boxed]
pub async fn find_account(cx: &Context, name: &str) -> Result<Option<Account>> {
    let read = |id: AccountId| async move { repo::accounts::get(&cx.table, &id).await };
    Ok(find(name, read, repo::aliases::of_account(&cx.table, name)).await?.map(Stored::into_inner))
}

/// Refuses `id` for a new account if it is another account's alias.
///
/// A name is tried as an id first, so the new account would take the events that are meant for the other account.
pub(crate) async fn check_account_id(cx: &Context, id: &AccountId) -> Result<()> {
    if let Some(entry) = repo::aliases::of_account(&cx.table, id.as_str()).await?
        && entry.id != id.as_str()
        && repo::accounts::get(&cx.table, id).await?.is_none()
    {
        return Err(Failure::IdIsAlias { id: id.clone(), account: entry.id.clone() });
    }
    Ok(())
}

/// Refuses a `change` that would give the account `id` an alias that is another account's id.
pub(crate) async fn check_account_alias(cx: &Context, id: &AccountId, change: &AccountChange) -> Result<()> {
    let Some(Some(alias)) = &change.alias else { return Ok(()) };
    if let Ok(alias_as_id) = alias.as_str().parse::<AccountId>()
        && alias_as_id != *id
        && repo::accounts::get(&cx.table, &alias_as_id).await?.is_some()
    {
        return Err(Failure::AliasInUse(alias.clone()));
    }
    Ok(())
}

/// Returns the caller's subscription whose id or alias is `name`.
#[boxed]
pub async fn find_subscription(caller: &Caller, name: &str) -> Result<Option<Stored<Subscription>>> {
    let table = &caller.cx.table;
    let tenant = &caller.account.tenant;
    let read = |id: SubscriptionId| async move { repo::subscriptions::get(table, tenant, &id).await };
    find(name, read, repo::aliases::of_subscription(table, tenant, name)).await
}

/// Returns the caller's event whose id or alias is `name`.
///
/// An event that is past retention, recalled or withheld by a hold is not found. An expunged event is found.
#[boxed]
pub async fn find_event(caller: &Caller, name: &str) -> Result<Option<Event>> {
    let table = &caller.cx.table;
    let tenant = &caller.account.tenant;
    let withheld = &hold::withholding::withheld(caller).await?;
    let read = |id| async move {
        let event = repo::events::get(table, tenant, &id).await?;
        Ok(event.filter(|event| hold::withholding::is_listed(caller, event, withheld)))
    };
    let found = find(name, read, repo::aliases::of_event(table, tenant, name)).await?.map(Stored::into_inner);

    // An alias is claimed before its event is written, so it can lead to an event that was stored with another alias.
    Ok(found.filter(|event| event.id.as_str() == name || event.has_alias(name)))
}

/// Refuses `name` if it is the id or alias of any subscription other than `own_id`.
pub(crate) async fn check_name_is_free(caller: &Caller, name: &str, own_id: Option<&SubscriptionId>) -> Result<()> {
    if let Some(found) = find_subscription(caller, name).await?
        && Some(&found.id) != own_id
    {
        return Err(Failure::AliasInUse(name.parse().expect("every id would do as an alias")));
    }
    Ok(())
}

/// Returns the record that a write stored, or `None` if the write lost a race.
///
/// `alias` is the alias of the record that was to be written. The error names it if it is in use.
pub(crate) fn stored_unless_lost<T>(written: AliasedWrite<T>, alias: &Option<Alias>) -> Result<Option<Stored<T>>> {
    match written {
        AliasedWrite::Done(stored) => Ok(Some(stored)),
        AliasedWrite::Lost => Ok(None),
        AliasedWrite::AliasInUse => Err(Failure::AliasInUse(alias.clone().expect("has the alias that is in use"))),
    }
}

/// Looks `name` up as an id. If that finds nothing, looks up the id that the alias entry of `name` leads to.
async fn find<Id: FromStr, T, F: Future<Output = surehook_store::error::Result<Option<T>>>>(
    name: &str,
    read_by_id: impl Fn(Id) -> F,
    read_alias_entry: impl Future<Output = surehook_store::error::Result<Option<Stored<AliasEntry>>>>,
) -> Result<Option<T>> {
    // Text that is not a valid id causes no read.
    let read_if_valid = |id: &str| OptionFuture::from(id.parse().ok().map(&read_by_id));
    if let Some(found) = read_if_valid(name).await.transpose()?.flatten() {
        return Ok(Some(found));
    }

    // Only a valid alias is safe to use in a key of the table.
    if name.parse::<Alias>().is_err() {
        return Ok(None);
    }
    let Some(entry) = read_alias_entry.await? else { return Ok(None) };
    Ok(read_if_valid(&entry.id).await.transpose()?.flatten())
}
