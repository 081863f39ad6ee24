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

impl Services {
    /// `None` without a notice account. Also if it is about that very account, which could start a loop.
    pub(crate) fn notice(
        &self,
        about: Option<&AccountId>,
        write: impl FnOnce(Seq) -> OperatorNotice,
    ) -> Option<OperatorNotice> {
        self.tells_about(about).then(|| write(fresh::seq(self.now())))
    }

    /// Puts a notice of `change` into the outbox of `subscription`, so that one write stores both.
    pub(crate) fn note(&self, change: Change, subscription: &mut Subscription) {
        let notice =
            self.notice(Some(&subscription.account), |id| OperatorNotice::of_subscription(id, change, subscription));
        subscription.untold.extend(notice);
    }

    /// `Table::modify`, which also notes what `change` does to the subscription's health.
    pub(crate) async fn change_health(
        &self,
        read: &Stored<Subscription>,
        policy: &Policy,
        mut change: impl FnMut(&mut Subscription),
    ) -> Result<Option<Stored<Subscription>>> {
        let change_and_note = |subscription: &mut Subscription| {
            let before = self.tells_about(Some(&read.account)).then(|| subscription.clone());
            change(subscription);
            let news = before.map(|before| Change::in_health(&before, subscription, policy, self.now()));
            for news in news.into_iter().flatten() {
                self.note(news, subscription);
            }
        };
        let Some(changed) = self.table.modify(read, change_and_note).await? else { return Ok(None) };
        if changed.epoch != read.epoch {
            let announced = self.table.announce_subscriptions(&read.account, &read.tenant, self.now()).await;
            _ = announced
                .inspect_err(|error| tracing::warn!(%error, "publishers learn late that a subscription is off"));
        }
        Ok(Some(self.with_few_untold(changed).await))
    }

    /// Moves its notices to an item of their own if there are many. If that fails, they stay where they are.
    pub(crate) async fn with_few_untold(&self, subscription: Stored<Subscription>) -> Stored<Subscription> {
        if subscription.untold.len() < MAX_UNTOLD || self.table.set_aside(subscription.untold.clone()).await.is_err() {
            return subscription;
        }
        self.forget_untold(&subscription).await.ok().flatten().unwrap_or(subscription)
    }

    /// Takes the notices that `read` has out of the stored outbox. Notices that were added since then stay.
    pub(crate) async fn forget_untold(&self, read: &Stored<Subscription>) -> Result<Option<Stored<Subscription>>> {
        self.table.modify(read, |subscription| subscription.untold.retain(|one| !read.untold.contains(one))).await
    }

    /// `None` if the settings name none.
    pub(crate) async fn notice_account(&self) -> Result<Option<Account>> {
        let Some(id) = &self.settings.notice_account else { return Ok(None) };
        let missing = || Error::new("tell the operator", format!("the notice account {id} does not exist; create it"));
        Ok(Some(self.table.account(id).await?.ok_or_else(missing)?.into_inner()))
    }

    /// It is safe to repeat.
    pub(crate) async fn tell(&self, account: &Account, notices: &[&OperatorNotice]) -> Result<()> {
        let mut drafts = Vec::new();
        for OperatorNotice { id, kind, data } in notices {
            let data: &RawValue = serde_json::from_str(data).map_err(Error::during("read a notice"))?;
            drafts.push(Draft::new(Some(EventId::generated(id)), kind.clone(), data, Audience::Matching));
        }
        self.publish(account, &drafts).await?.into_iter().try_for_each(|published| published.map(drop))
    }

    fn tells_about(&self, account: Option<&AccountId>) -> bool {
        self.settings.notice_account.as_ref().is_some_and(|own| Some(own) != account)
    }
}
