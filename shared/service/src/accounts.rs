//! Creating, changing, reading and deleting accounts.

use surehook_core::accounts::account::{Account, AccountChange};
use surehook_core::accounts::policy::{Policy, PolicyChoice};
use surehook_core::jobs::gate::FORMAT;
use surehook_core::jobs::purge::Purge;
use surehook_core::subscriptions::subscription::Subscription;
use surehook_core::values::ids::AccountId;
use surehook_store::error::Error;
use surehook_store::fresh;
use surehook_store::retry::Tries;
use surehook_store::table::item::Stored;

use crate::aliases::stored_unless_lost;
use crate::failure::{Failure, Result};
use crate::reading::paging::{Listed, Turn};
use crate::services::Services;

pub enum Saved {
    Created(Account),
    Updated(Account),
}

pub async fn get(cx: &Services, id: &AccountId) -> Result<Account> {
    surehook_store::table::accounts::get(&cx.table, id)
        .await?
        .map(Stored::into_inner)
        .ok_or_else(|| Failure::NoAccount(id.clone()))
}

/// Up to `most` accounts, in the order of their ids.
pub async fn list(cx: &Services, after: Option<&AccountId>, most: usize) -> Result<Vec<Account>> {
    let accounts = surehook_store::table::accounts::list(&cx.table, after).in_pages_of(most).take(most).await?;
    Ok(accounts.into_iter().map(Stored::into_inner).collect())
}

pub async fn page(cx: &Services, turn: &Turn<AccountId>) -> Result<Listed<Account, AccountId>> {
    let walk = surehook_store::table::accounts::list_in_order(&cx.table, turn.past.as_ref(), turn.descending);
    let found = walk.in_pages_of(turn.limit + 1).take(turn.limit + 1).await?;
    Ok(Listed::of(found.into_iter().map(Stored::into_inner), turn.limit))
}

pub async fn save(cx: &Services, id: AccountId, change: &AccountChange) -> Result<Saved> {
    match crate::accounts::create(cx, id.clone(), change).await? {
        Some(account) => Ok(Saved::Created(account)),
        None => crate::accounts::update(cx, &id, change).await.map(Saved::Updated).map_err(|failure| match failure {
            Failure::NoAccount(_) => Error::new("update an account", "it was deleted meanwhile").into(),
            other => other,
        }),
    }
}

/// `None` if there is one with that id.
pub async fn create(cx: &Services, id: AccountId, change: &AccountChange) -> Result<Option<Account>> {
    change.check()?;
    crate::aliases::check_account_id(cx, &id).await?;
    crate::aliases::check_account_alias(cx, &id, change).await?;
    let mut new = Account::new(id, fresh::tenant(), cx.now());
    // This also stores the upgrade gate of a new table, which is known by having no account yet.
    crate::accounts::apply(cx, change, &mut new).await?;
    new.note_retention(&cx.settings.policy, cx.now());
    Ok(stored_unless_lost(surehook_store::table::aliases::write(&cx.table, None, &new).await?, &new.alias)?
        .map(Stored::into_inner))
}

pub async fn update(cx: &Services, id: &AccountId, change: &AccountChange) -> Result<Account> {
    change.check()?;
    crate::aliases::check_account_alias(cx, id, change).await?;
    let old =
        surehook_store::table::accounts::get(&cx.table, id).await?.ok_or_else(|| Failure::NoAccount(id.clone()))?;
    if let Some(format) = change.format.as_ref().filter(|format| **format != old.format) {
        for subscription in surehook_store::table::subscriptions::list(&cx.table, &old.tenant).await? {
            subscription.check_inheriting(format.as_ref().unwrap_or(&cx.settings.format))?;
        }
    }
    let account = crate::accounts::store_change(cx, old, change).await?;
    surehook_store::table::account_copies::announce_account(&cx.table, &account, cx.now()).await?;
    // Also when the policy is the same, so that repeating a call that died here completes it.
    if change.policy.is_some() {
        let policy = cx.policy(&account);
        let reconsider = |subscription: &mut Subscription| subscription.reconsider(&policy, cx.now());
        let subscriptions = surehook_store::table::subscriptions::list(&cx.table, &account.tenant).await?;
        cx.table.modify_each(&subscriptions, reconsider).await?;
    }
    Ok(account)
}

async fn store_change(cx: &Services, mut old: Stored<Account>, change: &AccountChange) -> Result<Account> {
    let mut tries = Tries::to("update an account");
    loop {
        let (mut new, now) = ((*old).clone(), cx.now());
        new.note_retention(&cx.settings.policy, now);
        crate::accounts::apply(cx, change, &mut new).await?;
        new.note_retention(&cx.settings.policy, now);
        if new == *old {
            return Ok(new);
        }
        new.updated_at = Some(now);
        if new.retentions != old.retentions {
            crate::accounts::book_purge(cx, &new).await?;
            crate::accounts::reopen_gaps(cx, &old, &cx.policy(&new)).await?;
        }
        if stored_unless_lost(surehook_store::table::aliases::write(&cx.table, Some(&old), &new).await?, &new.alias)?
            .is_some()
        {
            return Ok(new);
        }
        tries.lost().await?;
        old = cx.table.reload(&new).await?.ok_or(Failure::NoAccount(new.id))?;
    }
}

/// Applies `change` in a form that every running function can read.
async fn apply(cx: &Services, change: &AccountChange, account: &mut Account) -> Result<()> {
    change.apply(account);
    if !crate::services::all_know_format(cx, FORMAT).await? {
        account.policy = account.policy.take().map(PolicyChoice::in_format_3);
    }
    Ok(())
}

/// The stack's default policy can change without any call for the account. A publish or a review notices that.
pub(crate) async fn notice_new_default(
    cx: &Services,
    account: &Account,
    policy: &Policy,
) -> surehook_store::error::Result<()> {
    if !account.retentions.ends_with(policy.retention())
        && let Some(stored) = cx.table.reload(account).await?
    {
        crate::accounts::book_purge(cx, &crate::accounts::with_retention_noted(cx, &stored)).await?;
        crate::accounts::reopen_gaps(cx, &stored, policy).await?;
        cx.table.modify(&stored, |account| account.note_retention(&cx.settings.policy, cx.now())).await?;
    }
    Ok(())
}

/// Events that a lowered retention had hidden are back once it is raised again, and may be missing.
async fn reopen_gaps(cx: &Services, before: &Account, policy: &Policy) -> surehook_store::error::Result<()> {
    let now = cx.now();
    let Some((since, until)) = before.retentions.shown_again_by(policy.retention(), now) else { return Ok(()) };
    let widen =
        |subscription: &mut Subscription| surehook_core::subscriptions::gap::widen(subscription, since, until, now);
    let subscriptions = surehook_store::table::subscriptions::list_readable(&cx.table, &before.tenant).await?;
    cx.table.modify_each(&subscriptions, widen).await.map(drop)
}

pub(crate) fn with_retention_noted(cx: &Services, account: &Account) -> Account {
    let mut account = account.clone();
    account.note_retention(&cx.settings.policy, cx.now());
    account
}

/// Books a purge if the account has had a longer retention. That goes before the write that shortens it, so that
/// no crash can come between the two. A purge that finds nothing to do ends by itself.
pub(crate) async fn book_purge(cx: &Services, account: &Account) -> surehook_store::error::Result<()> {
    match Purge::of(account, cx.now()) {
        Some(purge) => surehook_store::table::purge::book(&cx.table, &purge).await,
        None => Ok(()),
    }
}

/// The account is gone at once. A job erases its data.
pub async fn delete(cx: &Services, id: &AccountId) -> Result<()> {
    let existed = surehook_store::table::accounts::delete(&cx.table, id, cx.now()).await?;
    existed.then_some(()).ok_or_else(|| Failure::NoAccount(id.clone()))
}
