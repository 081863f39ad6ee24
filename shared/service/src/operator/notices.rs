//! Noting what the operator is to be told, and publishing it to the notice account.

use serde_json::value::RawValue;
use surehook_core::accounts::account::Account;
use surehook_core::accounts::policy::Policy;
use surehook_core::operator::operator_notice::{Change, OperatorNotice};
use surehook_core::subscriptions::subscription::Subscription;
use surehook_core::values::ids::{AccountId, EventId, Seq};
use surehook_store::error::{Error, Result};
use surehook_store::fresh;
use surehook_store::table::item::Stored;

use crate::publish::draft::{Audience, Draft};
use crate::services::Services;

/// Every batch of a sender reads the subscription, so it must stay small while the sweeper is away.
const MAX_UNTOLD: usize = 20;

/// `None` without a notice account. Also if it is about that very account, which could start a loop.
pub(crate) fn new_notice(
    cx: &Services,
    about: Option<&AccountId>,
    write: impl FnOnce(Seq) -> OperatorNotice,
) -> Option<OperatorNotice> {
    crate::operator::notices::notifies_about(cx, about).then(|| write(fresh::seq(cx.now())))
}

/// Puts a notice of `change` into the outbox of `subscription`, so that one write stores both.
pub(crate) fn add(cx: &Services, change: Change, subscription: &mut Subscription) {
    let notice = crate::operator::notices::new_notice(cx, Some(&subscription.account), |id| {
        OperatorNotice::of_subscription(id, change, subscription)
    });
    subscription.untold.extend(notice);
}

/// `Table::modify`, which also notes what `change` does to the subscription's health.
pub(crate) async fn change_health(
    cx: &Services,
    read: &Stored<Subscription>,
    policy: &Policy,
    mut change: impl FnMut(&mut Subscription),
) -> Result<Option<Stored<Subscription>>> {
    let change_and_note = |subscription: &mut Subscription| {
        let before = crate::operator::notices::notifies_about(cx, Some(&read.account)).then(|| subscription.clone());
        change(subscription);
        let news = before.map(|before| Change::in_health(&before, subscription, policy, cx.now()));
        for news in news.into_iter().flatten() {
            crate::operator::notices::add(cx, news, subscription);
        }
    };
    let Some(changed) = cx.table.modify(read, change_and_note).await? else { return Ok(None) };
    if changed.epoch != read.epoch {
        let announced = surehook_store::table::account_copies::announce_subscriptions(
            &cx.table,
            &read.account,
            &read.tenant,
            cx.now(),
        )
        .await;
        _ = announced.inspect_err(|error| tracing::warn!(%error, "publishers learn late that a subscription is off"));
    }
    Ok(Some(crate::operator::notices::detach_if_long(cx, changed).await))
}

/// Moves its notices to an item of their own if there are many. If that fails, they stay where they are.
pub(crate) async fn detach_if_long(cx: &Services, subscription: Stored<Subscription>) -> Stored<Subscription> {
    if subscription.untold.len() < MAX_UNTOLD
        || surehook_store::table::untold::store(&cx.table, subscription.untold.clone()).await.is_err()
    {
        return subscription;
    }
    crate::operator::notices::clear(cx, &subscription).await.ok().flatten().unwrap_or(subscription)
}

/// Takes the notices that `read` has out of the stored outbox. Notices that were added since then stay.
pub(crate) async fn clear(cx: &Services, read: &Stored<Subscription>) -> Result<Option<Stored<Subscription>>> {
    cx.table.modify(read, |subscription| subscription.untold.retain(|one| !read.untold.contains(one))).await
}

/// `None` if the settings name none.
pub(crate) async fn notice_account(cx: &Services) -> Result<Option<Account>> {
    let Some(id) = &cx.settings.notice_account else { return Ok(None) };
    let missing = || Error::new("tell the operator", format!("the notice account {id} does not exist; create it"));
    Ok(Some(surehook_store::table::accounts::get(&cx.table, id).await?.ok_or_else(missing)?.into_inner()))
}

/// It is safe to repeat.
pub(crate) async fn publish_notices(cx: &Services, account: &Account, notices: &[&OperatorNotice]) -> Result<()> {
    let mut drafts = Vec::new();
    for OperatorNotice { id, kind, data } in notices {
        let data: &RawValue = serde_json::from_str(data).map_err(Error::during("read a notice"))?;
        drafts.push(Draft::new(Some(EventId::generated(id)), kind.clone(), data, Audience::Matching));
    }
    crate::publish::publishing::drafts(cx, account, &drafts)
        .await?
        .into_iter()
        .try_for_each(|published| published.map(drop))
}

fn notifies_about(cx: &Services, account: Option<&AccountId>) -> bool {
    cx.settings.notice_account.as_ref().is_some_and(|own| Some(own) != account)
}
