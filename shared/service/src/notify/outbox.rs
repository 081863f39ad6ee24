//! Noting what the operator is to be told, and publishing it to the notice account.

use serde_json::value::RawValue;
use surehook_core::account::Account;
use surehook_core::account::policy::Policy;
use surehook_core::operator::notice::{OperatorNotice, SubscriptionNews};
use surehook_core::subscription::Subscription;
use surehook_core::value::ids::{AccountId, EventId, Seq};
use surehook_store::error::{Error, Result};
use surehook_store::table::item::Stored;
use surehook_store::{fresh, repo};

use crate::context::Context;
use crate::publish;
use crate::publish::draft::{Audience, Draft};

/// Every batch of a sender reads the subscription, so it must stay small while the sweeper is away.
const MAX_OUTBOX: usize = 20;

/// `None` without a notice account. Also if it is about that very account, which could start a loop.
pub(crate) fn new_notice(
    cx: &Context,
    about: Option<&AccountId>,
    write: impl FnOnce(Seq) -> OperatorNotice,
) -> Option<OperatorNotice> {
    notifies_about(cx, about).then(|| write(fresh::seq(cx.now())))
}

/// Puts a notice of `change` into the outbox of `subscription`, so that one write stores both.
pub(crate) fn add(cx: &Context, change: SubscriptionNews, subscription: &mut Subscription) {
    let notice =
        new_notice(cx, Some(&subscription.account), |id| OperatorNotice::of_subscription(id, change, subscription));
    subscription.outbox.extend(notice);
}

/// `Table::modify`, which also notes what `change` does to the subscription's health.
pub(crate) async fn change_health(
    cx: &Context,
    read: &Stored<Subscription>,
    policy: &Policy,
    mut change: impl FnMut(&mut Subscription),
) -> Result<Option<Stored<Subscription>>> {
    let change_and_note = |subscription: &mut Subscription| {
        let before = notifies_about(cx, Some(&read.account)).then(|| subscription.clone());
        change(subscription);
        let news = before.map(|before| SubscriptionNews::in_health(&before, subscription, policy, cx.now()));
        for news in news.into_iter().flatten() {
            add(cx, news, subscription);
        }
    };
    let Some(changed) = cx.table.modify(read, change_and_note).await? else { return Ok(None) };
    if changed.epoch != read.epoch {
        let announced =
            repo::account_copies::announce_subscriptions(&cx.table, &read.account, &read.tenant, cx.now()).await;
        _ = announced.inspect_err(|error| tracing::warn!(%error, "publishers learn late that a subscription is off"));
    }
    Ok(Some(detach_if_long(cx, changed).await))
}

/// Moves its notices to an item of their own if there are many. If that fails, they stay where they are.
pub(crate) async fn detach_if_long(cx: &Context, subscription: Stored<Subscription>) -> Stored<Subscription> {
    if subscription.outbox.len() < MAX_OUTBOX
        || repo::outbox::store(&cx.table, subscription.outbox.clone()).await.is_err()
    {
        return subscription;
    }
    clear(cx, &subscription).await.ok().flatten().unwrap_or(subscription)
}

/// Takes the notices that `read` has out of the stored outbox. Notices that were added since then stay.
pub(crate) async fn clear(cx: &Context, read: &Stored<Subscription>) -> Result<Option<Stored<Subscription>>> {
    cx.table.modify(read, |subscription| subscription.outbox.retain(|one| !read.outbox.contains(one))).await
}

/// `None` if the settings name none.
pub(crate) async fn notice_account(cx: &Context) -> Result<Option<Account>> {
    let Some(id) = &cx.settings.notice_account else { return Ok(None) };
    let missing = || Error::new("tell the operator", format!("the notice account {id} does not exist; create it"));
    Ok(Some(repo::accounts::get(&cx.table, id).await?.ok_or_else(missing)?.into_inner()))
}

/// It is safe to repeat.
pub(crate) async fn publish_notices(cx: &Context, account: &Account, notices: &[&OperatorNotice]) -> Result<()> {
    let mut drafts = Vec::new();
    for OperatorNotice { id, kind, data } in notices {
        let data: &RawValue = serde_json::from_str(data).map_err(Error::during("read a notice"))?;
        drafts.push(Draft::new(Some(EventId::generated(id)), kind.clone(), data, Audience::Matching));
    }
    publish::drafts(cx, account, &drafts).await?.into_iter().try_for_each(|published| published.map(drop))
}

fn notifies_about(cx: &Context, account: Option<&AccountId>) -> bool {
    cx.settings.notice_account.as_ref().is_some_and(|own| Some(own) != account)
}
