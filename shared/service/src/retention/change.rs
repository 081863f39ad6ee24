//! What must follow when an account's retention changes.

use surehook_core::account::Account;
use surehook_core::account::policy::Policy;
use surehook_core::job::purge::Purge;
use surehook_core::subscription::{Subscription, gap};
use surehook_store::error::Result;
use surehook_store::repo;

use crate::context::Context;

/// Brings an account in line with the retention of `policy`, if the account last recorded a different retention.
///
/// The deployment's default policy can change without any call for the account. A publish finds that out, or else
/// the job that [reviews all accounts](crate::upgrade::migration).
pub(crate) async fn apply_changed_default(cx: &Context, account: &Account, policy: &Policy) -> Result<()> {
    if account.retentions.ends_with(policy.retention()) {
        return Ok(());
    }
    let Some(stored) = cx.table.reload(account).await? else { return Ok(()) };

    book_purge(cx, &with_retention_noted(cx, &stored)).await?;
    reopen_gaps(cx, &stored, policy).await?;
    cx.table.modify(&stored, |account| account.note_retention(&cx.settings.policy, cx.now())).await?;
    Ok(())
}

/// Widens the gaps of the account's subscriptions over the events that the retention of `policy` shows again. `before`
/// is the account before the change.
///
/// Events that a lowered retention had hidden come back when the retention is raised, and may be missing.
pub(crate) async fn reopen_gaps(cx: &Context, before: &Account, policy: &Policy) -> Result<()> {
    let now = cx.now();
    let Some((since, until)) = before.retentions.shown_again_by(policy.retention(), now) else { return Ok(()) };
    let widen = |subscription: &mut Subscription| gap::widen(subscription, since, until, now);
    let subscriptions = repo::subscriptions::list_readable(&cx.table, &before.tenant).await?;
    cx.table.modify_each(&subscriptions, widen).await.map(drop)
}

/// Returns a copy of `account` whose history of retentions ends with the retention that is in force. It stores nothing.
pub(crate) fn with_retention_noted(cx: &Context, account: &Account) -> Account {
    let mut account = account.clone();
    account.note_retention(&cx.settings.policy, cx.now());
    account
}

/// Books a purge if `account` has had a longer retention than it has now.
///
/// A purge that finds nothing to do ends by itself. So it is safe to book one ahead of the write that shortens the
/// retention, and then no crash can leave a shortened retention without its purge.
pub(crate) async fn book_purge(cx: &Context, account: &Account) -> Result<()> {
    match Purge::of(account, cx.now()) {
        Some(purge) => repo::purge::book(&cx.table, &purge).await,
        None => Ok(()),
    }
}
