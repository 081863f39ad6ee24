//! Importing subscriptions with their accounts. It adds what is missing, and overwrites nothing.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::join_all;
use serde::Serialize;
use surehook_core::account::Account;
use surehook_core::import::plan::{Existing, RowPlan, keep_deleted, plan, unlisted};
use surehook_core::import::row::ImportRow;
use surehook_core::import::row_account::RowAccount;
use surehook_core::import::row_record::RowRecord;
use surehook_core::subscription::change::NewSubscription;
use surehook_core::value::ids::{AccountId, SubscriptionId};
use surehook_store::guard::Guard;
use surehook_store::keyring::Keyring;
use surehook_store::{fresh, repo};
use utoipa::ToSchema;

use crate::account::Saved;
use crate::caller::Caller;
use crate::context::Context;
use crate::failure::{Failure, Result};
use crate::subscription::Checked;
use crate::{account, subscription};

#[derive(Clone, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Imported {
    pub id: SubscriptionId,
    /// False if it was there already. In a dry run, true if it would be made.
    pub created: bool,
    pub account_created: bool,
    /// The row's fields that are stored otherwise, and were left so.
    pub differs: Vec<&'static str>,
    /// Only if true: an earlier import had the row, and its subscription has been deleted since. It is not made again.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[schema(required = false)]
    pub deleted: bool,
}

/// An active subscription from an earlier import, whose URL the call's rows no longer have.
#[derive(Clone, Serialize, ToSchema)]
pub struct Unlisted {
    pub account: AccountId,
    pub id: SubscriptionId,
    pub url: String,
}

pub struct ImportResults {
    /// For each row, in order.
    pub rows: Vec<Result<Imported>>,
    /// Of the accounts that the rows name.
    pub unlisted: Vec<Unlisted>,
}

impl Imported {
    fn as_it_was(id: SubscriptionId, differs: Vec<&'static str>) -> Self {
        Self { id, created: false, account_created: false, differs, deleted: false }
    }
}

pub struct Import<'a> {
    pub cx: &'a Context,
    pub guard: &'a Guard,
    pub keyring: &'a Keyring,
    pub dry_run: bool,
    pub saves_unresolved_hosts: bool,
    /// Whether a row is made again although its subscription has been deleted.
    pub restores_deleted: bool,
}

/// What is left to do for a row that has passed every check.
enum RowWork {
    Store(SubscriptionId, Box<Checked>),
    Repeat(usize),
    Report(Imported),
}

/// An account while its rows are stored.
struct ImportTarget {
    caller: Caller,
    is_stored: bool,
    subscriptions: u32,
    records: Vec<RowRecord>,
}

impl Import<'_> {
    pub async fn run(&self, rows: Vec<Result<ImportRow>>) -> ImportResults {
        let (mut results, mut accounts) = (BTreeMap::new(), BTreeMap::<AccountId, Vec<_>>::new());
        for (place, row) in rows.into_iter().enumerate() {
            match row {
                Ok(row) => accounts.entry(row.owner.account.clone()).or_default().push((place, row)),
                Err(failure) => drop(results.insert(place, Err(failure))),
            }
        }
        let of_account = async |(id, rows): (AccountId, Vec<(usize, ImportRow)>)| {
            let (places, rows): (Vec<usize>, Vec<ImportRow>) = rows.into_iter().unzip();
            let failed = |fault| ImportResults { rows: vec![Err(fault); places.len()], unlisted: Vec::new() };
            let of_account = self.for_account(id, rows).await.unwrap_or_else(failed);
            (places, of_account)
        };
        let mut unlisted = Vec::new();
        for (places, of_account) in join_all(accounts.into_iter().map(of_account)).await {
            results.extend(places.into_iter().zip(of_account.rows));
            unlisted.extend(of_account.unlisted);
        }
        ImportResults { rows: results.into_values().collect(), unlisted }
    }

    async fn for_account(&self, id: AccountId, rows: Vec<ImportRow>) -> Result<ImportResults> {
        let (mut target, existing) = self.look_up(id).await?;
        if !self.dry_run {
            subscription::announce_earlier_try(&target.caller).await?;
        }
        let owners: Vec<RowAccount> = rows.iter().map(|row| row.owner.clone()).collect();
        let urls: Vec<String> = rows.iter().map(|row| row.new.url.clone()).collect();
        let mut plans = plan(&rows, &existing, target.caller.format_for(None));
        if !self.restores_deleted {
            keep_deleted(&mut plans, &rows, &existing, &target.records);
        }
        let unlisted: Vec<Unlisted> = (unlisted(&plans, &rows, &existing, &target.records).into_iter())
            .map(|one| Unlisted { account: one.account.clone(), id: one.id.clone(), url: one.url.clone() })
            .collect();
        // Side by side, since each may wait for DNS.
        let checks = rows.into_iter().zip(plans).map(|(row, plan)| check(&target.caller, row, plan));

        // One after another, since each write counts on the account.
        let mut results: Vec<Result<Imported>> = Vec::new();
        for ((work, owner), url) in join_all(checks).await.into_iter().zip(&owners).zip(&urls) {
            let fault =
                results.last().and_then(|last| last.clone().err()).filter(|last| matches!(last, Failure::Fault(_)));
            let result = match fault.map_or(work, Err) {
                Ok(RowWork::Store(id, checked)) => self.store(&mut target, owner, id, *checked).await,
                Ok(RowWork::Repeat(index)) => (results[index].clone())
                    .map(|first| Imported { deleted: first.deleted, ..Imported::as_it_was(first.id, Vec::new()) }),
                Ok(RowWork::Report(imported)) => Ok(imported),
                Err(failure) => Err(failure),
            };
            results.push(match result {
                // A corrected URL is not recorded until it is in force, or the next import would take it for the old one.
                Ok(imported) if unlisted.iter().all(|one| one.id != imported.id) => {
                    self.record(&mut target, &imported, url).await.map(|()| imported)
                }
                other => other,
            });
        }
        for (result, owner) in results.iter_mut().zip(&owners) {
            result.iter_mut().for_each(|imported| imported.differs.extend(owner.differences(&target.caller.account)));
        }
        Ok(ImportResults { rows: results, unlisted })
    }

    async fn look_up(&self, id: AccountId) -> Result<(ImportTarget, Vec<Existing>)> {
        let Some(account) = repo::accounts::get(&self.cx.table, &id).await? else {
            let caller = self.caller(Account::new(id, fresh::tenant(), self.cx.now()));
            return Ok((ImportTarget { caller, is_stored: false, subscriptions: 0, records: Vec::new() }, Vec::new()));
        };
        // A record is written after its subscription, and so is read before it. Otherwise a row that another
        // import is making could look deleted.
        let records = repo::import_records::list(&self.cx.table, &account.tenant).await?;
        let (caller, mut existing) = (self.caller(account.into_inner()), Vec::new());
        for stored in caller.subscriptions().await? {
            let confidential = self.keyring.confidential(&stored).await?;
            existing.push(Existing { subscription: stored.into_inner(), confidential });
        }
        Ok((
            ImportTarget { subscriptions: caller.account.subscription_count, caller, is_stored: true, records },
            existing,
        ))
    }

    /// Remembers which subscription the row with this `url` stands for.
    async fn record(&self, target: &mut ImportTarget, imported: &Imported, url: &str) -> Result<()> {
        let record = RowRecord::new(&target.caller.account.tenant, &imported.id, url);
        if self.dry_run || imported.deleted || target.records.contains(&record) {
            return Ok(());
        }
        repo::import_records::save(&self.cx.table, &record).await?;
        target.records.push(record);
        Ok(())
    }

    async fn store(
        &self,
        target: &mut ImportTarget,
        owner: &RowAccount,
        id: SubscriptionId,
        checked: Checked,
    ) -> Result<Imported> {
        let most = self.cx.settings.max_subscriptions;
        if target.subscriptions >= most {
            return Err(Failure::NoRoomForRow { most });
        }
        let account_created = self.set_up_account(target, owner).await?;
        target.subscriptions += 1;
        let stored = if self.dry_run {
            Ok(())
        } else {
            subscription::store_new(&target.caller, checked, fresh::uid()).await.map(drop)
        };
        match stored {
            Ok(()) => Ok(Imported { id, created: true, account_created, differs: Vec::new(), deleted: false }),
            // By another import at the same time.
            Err(Failure::SubscriptionIdInUse(_)) => {
                Ok(Imported { account_created, ..Imported::as_it_was(id, Vec::new()) })
            }
            Err(failure) => Err(failure),
        }
    }

    /// Only for a good row, so that a refused one leaves nothing behind. True if the account is new.
    async fn set_up_account(&self, target: &mut ImportTarget, owner: &RowAccount) -> Result<bool> {
        let mut account = (*target.caller.account).clone();
        let Some(change) = owner.missing_in(&account).or((!target.is_stored).then(Default::default)) else {
            return Ok(false);
        };
        let (account, is_new) = if self.dry_run {
            change.check()?;
            change.apply(&mut account);
            (account, !target.is_stored)
        } else {
            match account::save(self.cx, account.id, &change).await? {
                Saved::Created(account) => (account, true),
                Saved::Updated(account) => (account, false),
            }
        };
        (target.caller, target.is_stored) = (self.caller(account), true);
        Ok(is_new)
    }

    fn caller(&self, account: Account) -> Caller {
        let mut caller =
            Caller::new(self.cx.clone(), self.guard.clone(), self.keyring.clone(), Arc::new(account), None);
        caller.validation.saves_unresolved_hosts = self.saves_unresolved_hosts;
        caller
    }
}

async fn check(caller: &Caller, ImportRow { new, old_secrets, .. }: ImportRow, plan: RowPlan) -> Result<RowWork> {
    Ok(match plan {
        RowPlan::Make(id) => {
            let mut checked =
                subscription::check_new(caller, NewSubscription { id: Some(id.clone()), ..new }, &fresh::secret())
                    .await?;
            checked.confidential.credentials.adopt(old_secrets, caller.cx.now())?;
            RowWork::Store(id, Box::new(checked))
        }
        RowPlan::Exists { id, differs } => RowWork::Report(Imported::as_it_was(id, differs)),
        RowPlan::Deleted(id) => RowWork::Report(Imported { deleted: true, ..Imported::as_it_was(id, Vec::new()) }),
        RowPlan::Repeats(index) => RowWork::Repeat(index),
        RowPlan::IdInUse(id) => return Err(Failure::RowIdInUse(id)),
    })
}
