//! Creating, changing, reading and deleting accounts.

pub mod import;
pub mod search;

use surehook_core::account::policy::PolicyChoice;
use surehook_core::account::{Account, AccountChange};
use surehook_core::subscription::Subscription;
use surehook_core::upgrade_gate::FORMAT;
use surehook_core::value::ids::AccountId;
use surehook_store::error::Error;
use surehook_store::retry::Tries;
use surehook_store::table::item::Stored;
use surehook_store::{fresh, repo};

use crate::alias::stored_unless_lost;
use crate::context::Context;
use crate::failure::{Failure, Result};
use crate::paging::{PageRequest, TwoWayPage};
use crate::{alias, retention, upgrade};

pub enum Saved {
    Created(Account),
    Updated(Account),
}

pub async fn get(cx: &Context, id: &AccountId) -> Result<Account> {
    repo::accounts::get(&cx.table, id).await?.map(Stored::into_inner).ok_or_else(|| Failure::NoAccount(id.clone()))
}

/// Up to `most` accounts, in the order of their ids.
pub async fn list(cx: &Context, after: Option<&AccountId>, most: usize) -> Result<Vec<Account>> {
    let accounts = repo::accounts::list(&cx.table, after).in_pages_of(most).take(most).await?;
    Ok(accounts.into_iter().map(Stored::into_inner).collect())
}

pub async fn page(cx: &Context, request: &PageRequest<AccountId>) -> Result<TwoWayPage<Account, AccountId>> {
    let query = repo::accounts::list_in_order(&cx.table, request.past.as_ref(), request.descending);
    let found = query.in_pages_of(request.limit + 1).take(request.limit + 1).await?;
    Ok(TwoWayPage::of(found.into_iter().map(Stored::into_inner), request.limit))
}

pub async fn save(cx: &Context, id: AccountId, change: &AccountChange) -> Result<Saved> {
    match create(cx, id.clone(), change).await? {
        Some(account) => Ok(Saved::Created(account)),
        None => update(cx, &id, change).await.map(Saved::Updated).map_err(|failure| match failure {
            Failure::NoAccount(_) => Error::new("update an account", "it was deleted meanwhile").into(),
            other => other,
        }),
    }
}

/// `None` if there is one with that id.
pub async fn create(cx: &Context, id: AccountId, change: &AccountChange) -> Result<Option<Account>> {
    change.check()?;
    alias::check_account_id(cx, &id).await?;
    alias::check_account_alias(cx, &id, change).await?;
    let mut new = Account::new(id, fresh::tenant(), cx.now());
    // This also stores the upgrade gate of a new table, which is known by having no account yet.
    apply(cx, change, &mut new).await?;
    new.note_retention(&cx.settings.policy, cx.now());
    Ok(stored_unless_lost(repo::aliases::write(&cx.table, None, &new).await?, &new.alias)?.map(Stored::into_inner))
}

pub async fn update(cx: &Context, id: &AccountId, change: &AccountChange) -> Result<Account> {
    change.check()?;
    alias::check_account_alias(cx, id, change).await?;
    let old = repo::accounts::get(&cx.table, id).await?.ok_or_else(|| Failure::NoAccount(id.clone()))?;
    if let Some(format) = change.format.as_ref().filter(|format| **format != old.format) {
        for subscription in repo::subscriptions::list(&cx.table, &old.tenant).await? {
            subscription.check_inheriting(format.as_ref().unwrap_or(&cx.settings.format))?;
        }
    }
    let account = store_change(cx, old, change).await?;
    repo::account_copies::announce_account(&cx.table, &account, cx.now()).await?;
    // Also when the policy is the same, so that repeating a call that died here completes it.
    if change.policy.is_some() {
        let policy = cx.policy(&account);
        let reconsider = |subscription: &mut Subscription| subscription.reconsider(&policy, cx.now());
        let subscriptions = repo::subscriptions::list(&cx.table, &account.tenant).await?;
        cx.table.modify_each(&subscriptions, reconsider).await?;
    }
    Ok(account)
}

async fn store_change(cx: &Context, mut old: Stored<Account>, change: &AccountChange) -> Result<Account> {
    let mut tries = Tries::to("update an account");
    loop {
        let (mut new, now) = ((*old).clone(), cx.now());
        new.note_retention(&cx.settings.policy, now);
        apply(cx, change, &mut new).await?;
        new.note_retention(&cx.settings.policy, now);
        if new == *old {
            return Ok(new);
        }
        new.updated_at = Some(now);
        if new.retentions != old.retentions {
            retention::change::book_purge(cx, &new).await?;
            retention::change::reopen_gaps(cx, &old, &cx.policy(&new)).await?;
        }
        if stored_unless_lost(repo::aliases::write(&cx.table, Some(&old), &new).await?, &new.alias)?.is_some() {
            return Ok(new);
        }
        tries.lost().await?;
        old = cx.table.reload(&new).await?.ok_or(Failure::NoAccount(new.id))?;
    }
}

/// Applies `change` in a form that every running function can read.
async fn apply(cx: &Context, change: &AccountChange, account: &mut Account) -> Result<()> {
    change.apply(account);
    if !upgrade::all_know_format(cx, FORMAT).await? {
        account.policy = account.policy.take().map(PolicyChoice::in_format_3);
    }
    Ok(())
}

/// The account is gone at once. A job erases its data.
pub async fn delete(cx: &Context, id: &AccountId) -> Result<()> {
    let existed = repo::accounts::delete(&cx.table, id, cx.now()).await?;
    existed.then_some(()).ok_or_else(|| Failure::NoAccount(id.clone()))
}
