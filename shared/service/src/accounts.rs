//! Creating, changing, reading and deleting accounts.

use futures::future::try_join_all;
use surehook_core::account::{Account, AccountChange};
use surehook_core::ids::AccountId;
use surehook_core::policy::Policy;
use surehook_core::subscription::Subscription;
use surehook_store::table::Stored;
use surehook_store::{Error, fresh};

use crate::{Failure, Result, Services};

pub enum Saved {
    Created(Account),
    Updated(Account),
}

impl Services {
    pub async fn account(&self, id: &AccountId) -> Result<Account> {
        self.table.account(id).await?.map(Stored::into_inner).ok_or_else(|| Failure::NoAccount(id.clone()))
    }

    /// Up to `most` accounts, in the order of their ids.
    pub async fn accounts(&self, after: Option<&AccountId>, most: usize) -> Result<Vec<Account>> {
        let accounts = self.table.accounts(after).in_pages_of(most).take(most).await?;
        Ok(accounts.into_iter().map(Stored::into_inner).collect())
    }

    pub async fn save_account(&self, id: AccountId, change: &AccountChange) -> Result<Saved> {
        change.check()?;
        let mut new = Account::new(id, fresh::tenant(), self.now());
        change.apply(&mut new);
        new.note_retention(&self.settings.policy, self.now());
        if self.table.insert(&new).await?.is_some() {
            return Ok(Saved::Created(new));
        }
        let raced = || Error::new("update an account", "it was deleted meanwhile");
        let old = self.table.account(&new.id).await?.ok_or_else(raced)?;
        if let Some(format) = change.format.as_ref().filter(|format| **format != old.format) {
            for subscription in self.table.subscriptions(&old.tenant).await? {
                subscription.check_inheriting(format.as_ref().unwrap_or(&self.settings.format))?;
            }
        }
        let apply = |account: &mut Account| {
            account.note_retention(&self.settings.policy, self.now());
            change.apply(account);
            account.note_retention(&self.settings.policy, self.now());
        };
        let account = self.table.modify(&old, apply).await?.ok_or_else(raced)?;
        // Also when the policy is the same, so that repeating a call that died here completes it.
        if change.policy.is_some() {
            let policy = self.policy(&account);
            let reconsider = |subscription: &mut Subscription| subscription.reconsider(&policy, self.now());
            let subscriptions = self.table.subscriptions(&account.tenant).await?;
            try_join_all(subscriptions.iter().map(|subscription| self.table.modify(subscription, reconsider))).await?;
        }
        Ok(Saved::Updated(account.into_inner()))
    }

    /// The stack's default policy can change without any call for the account. A publish is what notices.
    pub(crate) async fn note_retention(&self, account: &Account, policy: &Policy) -> surehook_store::Result<()> {
        if !account.retentions.ends_with(policy.retention())
            && let Some(stored) = self.table.reload(account).await?
        {
            self.table.modify(&stored, |account| account.note_retention(&self.settings.policy, self.now())).await?;
        }
        Ok(())
    }

    /// The account is gone at once. A job erases its data.
    pub async fn delete_account(&self, id: &AccountId) -> Result<()> {
        let existed = self.table.delete_account_named(id, self.now()).await?;
        existed.then_some(()).ok_or_else(|| Failure::NoAccount(id.clone()))
    }
}
