//! The jobs that bring every account in line with the version and the settings that are deployed.
//!
//! A *review* goes through the accounts after an upgrade, and after the default retention has changed. After an upgrade
//! it starts a *migration* for each, which books the removals that earlier formats did not know.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::account::Account;
use crate::job::operator_job::AccountCursor;
use crate::recall::LogPlace;
use crate::value::ids::{AccountId, Seq, Tenant};
use crate::value::time::Time;

/// Its item stays once it is done, to say what the accounts are in line with.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Review {
    /// The default retention that it brings to the accounts, in seconds.
    retention: u64,
    /// Whether every account has been given its migration to format 4.
    pub has_migrated: bool,
    pub accounts: AccountCursor,
    /// `None` once it is done.
    pub due_at: Option<Time>,
}

impl Review {
    /// Begins again, unless `retention` is the default that it knows.
    pub fn take_in(&mut self, retention: Duration, now: Time) {
        if self.retention != retention.as_secs() {
            self.retention = retention.as_secs();
            self.accounts = AccountCursor::default();
            self.due_at = Some(now);
        }
    }

    /// `last` is the last account of a slice, or `None` if there were no more.
    pub fn after_slice(&mut self, last: Option<AccountId>, now: Time) {
        self.has_migrated |= last.is_none();
        self.due_at = last.is_some().then_some(now);
        self.accounts.after = last;
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Migration {
    pub tenant: Tenant,
    pub account: AccountId,
    pub due_at: Time,
    pub place: MigrationPlace,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum MigrationPlace {
    Subscriptions,
    /// The feed after this position.
    Feed(Option<Seq>),
    Logs(LogPlace),
}

impl Migration {
    pub fn of(account: &Account, now: Time) -> Self {
        Self {
            tenant: account.tenant.clone(),
            account: account.id.clone(),
            due_at: now,
            place: MigrationPlace::Subscriptions,
        }
    }
}
