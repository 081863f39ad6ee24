//! Importing subscriptions with their accounts. It adds what is missing, and overwrites nothing.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::join_all;
use serde::Serialize;
use surehook_core::account::Account;
use surehook_core::editing::NewSubscription;
use surehook_core::ids::{AccountId, SubscriptionId};
use surehook_core::import_plan::{Existing, RowPlan, plan};
use surehook_core::import_row::ImportRow;
use surehook_core::row_account::RowAccount;
use surehook_store::fresh;
use surehook_store::guard::Guard;
use surehook_store::keyring::Keyring;
use utoipa::ToSchema;

use crate::accounts::Saved;
use crate::subscriptions::Checked;
use crate::{Caller, Failure, Result, Services};

#[derive(Clone, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Imported {
    pub id: SubscriptionId,
    /// False if it was there already. In a dry run, true if it would be made.
    pub created: bool,
    pub account_created: bool,
    /// The row's fields that are stored otherwise, and were left so.
    pub differs: Vec<&'static str>,
}

impl Imported {
    fn as_it_was(id: SubscriptionId, differs: Vec<&'static str>) -> Self {
        Self { id, created: false, account_created: false, differs }
    }
}

pub struct Import<'a> {
    pub services: &'a Services,
    pub guard: &'a Guard,
    pub keyring: &'a Keyring,
    pub dry_run: bool,
    pub saves_unresolved_hosts: bool,
}

/// What is left to do for a row that has passed every check.
enum Work {
    Store(SubscriptionId, Box<Checked>),
    Repeat(usize),
    Report(Imported),
}

/// An account while its rows are stored.
struct Target {
    caller: Caller,
    is_stored: bool,
    subscriptions: u32,
}

impl Import<'_> {
    /// A result for each row, in order.
    pub async fn run(&self, rows: Vec<Result<ImportRow>>) -> Vec<Result<Imported>> {
        let (mut results, mut accounts) = (BTreeMap::new(), BTreeMap::<AccountId, Vec<_>>::new());
        for (place, row) in rows.into_iter().enumerate() {
            match row {
                Ok(row) => accounts.entry(row.owner.account.clone()).or_default().push((place, row)),
                Err(failure) => drop(results.insert(place, Err(failure))),
            }
        }
        let of_account = async |(id, rows): (AccountId, Vec<(usize, ImportRow)>)| {
            let (places, rows): (Vec<usize>, Vec<ImportRow>) = rows.into_iter().unzip();
            let results = self.for_account(id, rows).await.unwrap_or_else(|fault| vec![Err(fault); places.len()]);
            places.into_iter().zip(results)
        };
        results.extend(join_all(accounts.into_iter().map(of_account)).await.into_iter().flatten());
        results.into_values().collect()
    }

    async fn for_account(&self, id: AccountId, rows: Vec<ImportRow>) -> Result<Vec<Result<Imported>>> {
        let (mut target, existing) = self.look_up(id).await?;
        if !self.dry_run {
            target.caller.announce_earlier_try().await?;
        }
        let owners: Vec<RowAccount> = rows.iter().map(|row| row.owner.clone()).collect();
        let plans = plan(&rows, &existing, target.caller.format_for(None));
        // Side by side, since each may wait for DNS.
        let checks = rows.into_iter().zip(plans).map(|(row, plan)| check(&target.caller, row, plan));

        // One after another, since each write counts on the account.
        let mut results: Vec<Result<Imported>> = Vec::new();
        for (work, owner) in join_all(checks).await.into_iter().zip(&owners) {
            let fault =
                results.last().and_then(|last| last.clone().err()).filter(|last| matches!(last, Failure::Fault(_)));
            results.push(match fault.map_or(work, Err) {
                Ok(Work::Store(id, checked)) => self.store(&mut target, owner, id, *checked).await,
                Ok(Work::Repeat(index)) => {
                    results[index].clone().map(|first| Imported::as_it_was(first.id, Vec::new()))
                }
                Ok(Work::Report(imported)) => Ok(imported),
                Err(failure) => Err(failure),
            });
        }
        for (result, owner) in results.iter_mut().zip(&owners) {
            result.iter_mut().for_each(|imported| imported.differs.extend(owner.differences(&target.caller.account)));
        }
        Ok(results)
    }

    async fn look_up(&self, id: AccountId) -> Result<(Target, Vec<Existing>)> {
        let Some(account) = self.services.table.account(&id).await? else {
            let account = Account::new(id, fresh::tenant(), self.services.now());
            return Ok((Target { caller: self.caller(account), is_stored: false, subscriptions: 0 }, Vec::new()));
        };
        let (caller, mut existing) = (self.caller(account.into_inner()), Vec::new());
        for stored in caller.subscriptions().await? {
            let confidential = self.keyring.confidential(&stored).await?;
            existing.push(Existing { subscription: stored.into_inner(), confidential });
        }
        Ok((Target { subscriptions: caller.account.subscription_count, caller, is_stored: true }, existing))
    }

    async fn store(
        &self,
        target: &mut Target,
        owner: &RowAccount,
        id: SubscriptionId,
        checked: Checked,
    ) -> Result<Imported> {
        let most = self.services.settings.limits.subscriptions;
        if target.subscriptions >= most {
            return Err(Failure::NoRoomForRow { most });
        }
        let account_created = self.set_up_account(target, owner).await?;
        target.subscriptions += 1;
        let stored = if self.dry_run { Ok(()) } else { target.caller.store_new(checked, fresh::uid()).await.map(drop) };
        match stored {
            Ok(()) => Ok(Imported { id, created: true, account_created, differs: Vec::new() }),
            // By another import at the same time.
            Err(Failure::SubscriptionIdInUse(_)) => {
                Ok(Imported { account_created, ..Imported::as_it_was(id, Vec::new()) })
            }
            Err(failure) => Err(failure),
        }
    }

    /// Only for a good row, so that a refused one leaves nothing behind. True if the account is new.
    async fn set_up_account(&self, target: &mut Target, owner: &RowAccount) -> Result<bool> {
        let mut account = (*target.caller.account).clone();
        let Some(change) = owner.missing_in(&account).or((!target.is_stored).then(Default::default)) else {
            return Ok(false);
        };
        let (account, is_new) = if self.dry_run {
            change.check()?;
            change.apply(&mut account);
            (account, !target.is_stored)
        } else {
            match self.services.save_account(account.id, &change).await? {
                Saved::Created(account) => (account, true),
                Saved::Updated(account) => (account, false),
            }
        };
        (target.caller, target.is_stored) = (self.caller(account), true);
        Ok(is_new)
    }

    fn caller(&self, account: Account) -> Caller {
        let mut caller =
            Caller::new(self.services.clone(), self.guard.clone(), self.keyring.clone(), Arc::new(account), None);
        caller.manner.saves_unresolved_hosts = self.saves_unresolved_hosts;
        caller
    }
}

async fn check(caller: &Caller, ImportRow { new, old_secrets, .. }: ImportRow, plan: RowPlan) -> Result<Work> {
    Ok(match plan {
        RowPlan::Make(id) => {
            let mut checked =
                caller.check_new(NewSubscription { id: Some(id.clone()), ..new }, &fresh::secret()).await?;
            checked.confidential.credentials.adopt(old_secrets, caller.services.now())?;
            Work::Store(id, Box::new(checked))
        }
        RowPlan::Exists { id, differs } => Work::Report(Imported::as_it_was(id, differs)),
        RowPlan::Repeats(index) => Work::Repeat(index),
        RowPlan::IdInUse(id) => return Err(Failure::RowIdInUse(id)),
    })
}
