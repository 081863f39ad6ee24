//! What must follow when an account's retention changes.

use surehook_core::account::Account;
use surehook_core::account::policy::Policy;
use surehook_core::job::purge::Purge;
use surehook_core::subscription::{Subscription, gap};
use surehook_store::repo;

use crate::context::Context;

/// The stack's default policy can change without any call for the account. A publish or a review notices that.
pub(crate) async fn notice_new_default(
    cx: &Context,
    account: &Account,
    policy: &Policy,
) -> surehook_store::error::Result<()> {
    if !account.retentions.ends_with(policy.retention())
        && let Some(stored) = cx.table.reload(account).await?
    {
        book_purge(cx, &with_retention_noted(cx, &stored)).await?;
        reopen_gaps(cx, &stored, policy).await?;
        cx.table.modify(&stored, |account| account.note_retention(&cx.settings.policy, cx.now())).await?;
    }
    Ok(())
}

/// Events that a lowered retention had hidden are back once it is raised again, and may be missing.
pub(crate) async fn reopen_gaps(cx: &Context, before: &Account, policy: &Policy) -> surehook_store::error::Result<()> {
    let now = cx.now();
    let Some((since, until)) = before.retentions.shown_again_by(policy.retention(), now) else { return Ok(()) };
    let widen = |subscription: &mut Subscription| gap::widen(subscription, since, until, now);
    let subscriptions = repo::subscriptions::list_readable(&cx.table, &before.tenant).await?;
    cx.table.modify_each(&subscriptions, widen).await.map(drop)
}

pub(crate) fn with_retention_noted(cx: &Context, account: &Account) -> Account {
    let mut account = account.clone();
    account.note_retention(&cx.settings.policy, cx.now());
    account
}

/// Books a purge if the account has had a longer retention. That goes before the write that shortens it, so that
/// no crash can come between the two. A purge that finds nothing to do ends by itself.
pub(crate) async fn book_purge(cx: &Context, account: &Account) -> surehook_store::error::Result<()> {
    match Purge::of(account, cx.now()) {
        Some(purge) => repo::purge::book(&cx.table, &purge).await,
        None => Ok(()),
    }
}
