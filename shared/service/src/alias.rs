//! Finding things by their id or their alias, and keeping one thing's alias from being another's id.

use std::str::FromStr;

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

/// What `read` finds under `name` as an id, or else under the id that `entry` leads to.
async fn find<Id: FromStr, T, F: Future<Output = surehook_store::error::Result<Option<T>>>>(
    name: &str,
    read: impl Fn(Id) -> F,
    entry: impl Future<Output = surehook_store::error::Result<Option<Stored<AliasEntry>>>>,
) -> Result<Option<T>> {
    let read = |id: &str| futures::future::OptionFuture::from(id.parse().ok().map(&read));
    if let Some(found) = read(name).await.transpose()?.flatten() {
        return Ok(Some(found));
    }
    // Only then is it fit to be part of a key.
    if name.parse::<Alias>().is_err() {
        return Ok(None);
    }
    let Some(entry) = entry.await? else { return Ok(None) };
    Ok(read(&entry.id).await.transpose()?.flatten())
}

/// `alias` is that of what was to be written.
pub(crate) fn stored_unless_lost<T>(written: AliasedWrite<T>, alias: &Option<Alias>) -> Result<Option<Stored<T>>> {
    match written {
        AliasedWrite::Done(stored) => Ok(Some(stored)),
        AliasedWrite::Lost => Ok(None),
        AliasedWrite::AliasInUse => Err(Failure::AliasInUse(alias.clone().expect("has the alias that is in use"))),
    }
}

pub async fn find_account(cx: &Context, name: &str) -> Result<Option<Account>> {
    let read = |id: AccountId| async move { repo::accounts::get(&cx.table, &id).await };
    Ok(find(name, read, repo::aliases::of_account(&cx.table, name)).await?.map(Stored::into_inner))
}

/// An id is looked up first. So a new account could otherwise take the events that are meant for another.
pub(crate) async fn check_account_id(cx: &Context, id: &AccountId) -> Result<()> {
    match repo::aliases::of_account(&cx.table, id.as_str()).await?.filter(|entry| entry.id != id.as_str()) {
        Some(entry) if repo::accounts::get(&cx.table, id).await?.is_none() => {
            Err(Failure::IdIsAlias { id: id.clone(), account: entry.id.clone() })
        }
        _ => Ok(()),
    }
}

pub(crate) async fn check_account_alias(cx: &Context, id: &AccountId, change: &AccountChange) -> Result<()> {
    let Some(Some(alias)) = &change.alias else { return Ok(()) };
    match alias.as_str().parse().ok().filter(|as_id| as_id != id) {
        Some(as_id) if repo::accounts::get(&cx.table, &as_id).await?.is_some() => {
            Err(Failure::AliasInUse(alias.clone()))
        }
        _ => Ok(()),
    }
}

pub async fn find_subscription(caller: &Caller, name: &str) -> Result<Option<Stored<Subscription>>> {
    let (table, tenant) = (&caller.cx.table, &caller.account.tenant);
    let read = |id: SubscriptionId| async move { repo::subscriptions::get(table, tenant, &id).await };
    find(name, read, repo::aliases::of_subscription(table, tenant, name)).await
}

/// Within retention. One that was expunged is found, and one that was recalled is not.
pub async fn find_event(caller: &Caller, name: &str) -> Result<Option<Event>> {
    let (table, tenant) = (&caller.cx.table, &caller.account.tenant);
    let withheld = &hold::withholding::withheld(caller).await?;
    let read = |id| async move {
        Ok(repo::events::get(table, tenant, &id)
            .await?
            .filter(|event| hold::withholding::is_listed(caller, event, withheld)))
    };
    let found = find(name, read, repo::aliases::of_event(table, tenant, name)).await?.map(Stored::into_inner);
    // A claim on an alias can lead to an event that was then stored with another.
    Ok(found.filter(|event| event.id.as_str() == name || event.has_alias(name)))
}

/// Refuses a `name` that leads to another subscription than the one with `id`.
pub(crate) async fn check_name_is_free(caller: &Caller, name: &str, id: Option<&SubscriptionId>) -> Result<()> {
    match find_subscription(caller, name).await?.filter(|found| Some(&found.id) != id) {
        Some(_) => Err(Failure::AliasInUse(name.parse().expect("every id would do as an alias"))),
        None => Ok(()),
    }
}
