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

impl Services {
    pub async fn account(&self, id: &AccountId) -> Result<Account> {
        self.table.account(id).await?.map(Stored::into_inner).ok_or_else(|| Failure::NoAccount(id.clone()))
    }

    /// Up to `most` accounts, in the order of their ids.
    pub async fn accounts(&self, after: Option<&AccountId>, most: usize) -> Result<Vec<Account>> {
        let accounts = self.table.accounts(after).in_pages_of(most).take(most).await?;
        Ok(accounts.into_iter().map(Stored::into_inner).collect())
    }

    pub async fn account_page(&self, turn: &Turn<AccountId>) -> Result<Listed<Account, AccountId>> {
        let walk = self.table.accounts_in_order(turn.past.as_ref(), turn.descending);
        let found = walk.in_pages_of(turn.limit + 1).take(turn.limit + 1).await?;
        Ok(Listed::of(found.into_iter().map(Stored::into_inner), turn.limit))
    }

    pub async fn save_account(&self, id: AccountId, change: &AccountChange) -> Result<Saved> {
        match self.create_account(id.clone(), change).await? {
            Some(account) => Ok(Saved::Created(account)),
            None => self.update_account(&id, change).await.map(Saved::Updated).map_err(|failure| match failure {
                Failure::NoAccount(_) => Error::new("update an account", "it was deleted meanwhile").into(),
                other => other,
            }),
        }
    }

    /// `None` if there is one with that id.
    pub async fn create_account(&self, id: AccountId, change: &AccountChange) -> Result<Option<Account>> {
        change.check()?;
        self.check_account_id(&id).await?;
        self.check_account_alias(&id, change).await?;
        let mut new = Account::new(id, fresh::tenant(), self.now());
        // This also stores the upgrade gate of a new table, which is known by having no account yet.
        self.apply(change, &mut new).await?;
        new.note_retention(&self.settings.policy, self.now());
        Ok(stored_unless_lost(self.table.write_aliased(None, &new).await?, &new.alias)?.map(Stored::into_inner))
    }

    pub async fn update_account(&self, id: &AccountId, change: &AccountChange) -> Result<Account> {
        change.check()?;
        self.check_account_alias(id, change).await?;
        let old = self.table.account(id).await?.ok_or_else(|| Failure::NoAccount(id.clone()))?;
        if let Some(format) = change.format.as_ref().filter(|format| **format != old.format) {
            for subscription in self.table.subscriptions(&old.tenant).await? {
                subscription.check_inheriting(format.as_ref().unwrap_or(&self.settings.format))?;
            }
        }
        let account = self.apply_to_account(old, change).await?;
        self.table.announce_account(&account, self.now()).await?;
        // Also when the policy is the same, so that repeating a call that died here completes it.
        if change.policy.is_some() {
            let policy = self.policy(&account);
            let reconsider = |subscription: &mut Subscription| subscription.reconsider(&policy, self.now());
            let subscriptions = self.table.subscriptions(&account.tenant).await?;
            self.table.modify_each(&subscriptions, reconsider).await?;
        }
        Ok(account)
    }

    async fn apply_to_account(&self, mut old: Stored<Account>, change: &AccountChange) -> Result<Account> {
        let mut tries = Tries::to("update an account");
        loop {
            let (mut new, now) = ((*old).clone(), self.now());
            new.note_retention(&self.settings.policy, now);
            self.apply(change, &mut new).await?;
            new.note_retention(&self.settings.policy, now);
            if new == *old {
                return Ok(new);
            }
            new.updated_at = Some(now);
            if new.retentions != old.retentions {
                self.book_purge(&new).await?;
                self.reopen_gaps(&old, &self.policy(&new)).await?;
            }
            if stored_unless_lost(self.table.write_aliased(Some(&old), &new).await?, &new.alias)?.is_some() {
                return Ok(new);
            }
            tries.lost().await?;
            old = self.table.reload(&new).await?.ok_or(Failure::NoAccount(new.id))?;
        }
    }

    /// Applies `change` in a form that every running function can read.
    async fn apply(&self, change: &AccountChange, account: &mut Account) -> Result<()> {
        change.apply(account);
        if !self.all_know_format(FORMAT).await? {
            account.policy = account.policy.take().map(PolicyChoice::in_format_3);
        }
        Ok(())
    }

    /// The stack's default policy can change without any call for the account. A publish or a review notices that.
    pub(crate) async fn note_retention(&self, account: &Account, policy: &Policy) -> surehook_store::error::Result<()> {
        if !account.retentions.ends_with(policy.retention())
            && let Some(stored) = self.table.reload(account).await?
        {
            self.book_purge(&self.with_retention_noted(&stored)).await?;
            self.reopen_gaps(&stored, policy).await?;
            self.table.modify(&stored, |account| account.note_retention(&self.settings.policy, self.now())).await?;
        }
        Ok(())
    }

    /// Events that a lowered retention had hidden are back once it is raised again, and may be missing.
    async fn reopen_gaps(&self, before: &Account, policy: &Policy) -> surehook_store::error::Result<()> {
        let now = self.now();
        let Some((since, until)) = before.retentions.shown_again_by(policy.retention(), now) else { return Ok(()) };
        let widen = |subscription: &mut Subscription| subscription.widen_gap(since, until, now);
        let subscriptions = self.table.readable_subscriptions(&before.tenant).await?;
        self.table.modify_each(&subscriptions, widen).await.map(drop)
    }

    pub(crate) fn with_retention_noted(&self, account: &Account) -> Account {
        let mut account = account.clone();
        account.note_retention(&self.settings.policy, self.now());
        account
    }

    /// Books a purge if the account has had a longer retention. That goes before the write that shortens it, so that
    /// no crash can come between the two. A purge that finds nothing to do ends by itself.
    pub(crate) async fn book_purge(&self, account: &Account) -> surehook_store::error::Result<()> {
        match Purge::of(account, self.now()) {
            Some(purge) => self.table.book_purge(&purge).await,
            None => Ok(()),
        }
    }

    /// The account is gone at once. A job erases its data.
    pub async fn delete_account(&self, id: &AccountId) -> Result<()> {
        let existed = self.table.delete_account(id, self.now()).await?;
        existed.then_some(()).ok_or_else(|| Failure::NoAccount(id.clone()))
    }
}
