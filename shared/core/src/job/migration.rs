//! The jobs that bring every account in line with the version and the settings that are deployed.
//!
//! A *review* goes through the accounts after an upgrade, and after the default retention has changed. After an upgrade
//! the review starts a *migration* for each account, which books the removals and counts that earlier formats lacked.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::account::Account;
use crate::counts::hour::Hour;
use crate::job::operator_job::AccountCursor;
use crate::recall::LogPlace;
use crate::value::ids::{AccountId, Seq, Tenant};
use crate::value::time::Time;

/// The job that goes through all accounts. Its item stays when it is done, as the record of what the accounts are in
/// line with.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Review {
    /// The default retention that the review applies to the accounts, in seconds.
    retention: u64,
    /// Whether every account has been given its migration to format 4.
    pub has_migrated: bool,
    pub accounts: AccountCursor,
    /// `None` once the review is done.
    pub due_at: Option<Time>,
}

impl Review {
    /// Restarts the review if the default `retention` is not the retention that it last applied.
    pub fn restart_if_retention_changed(&mut self, retention: Duration, now: Time) {
        if self.retention != retention.as_secs() {
            self.retention = retention.as_secs();
            self.accounts = AccountCursor::default();
            self.due_at = Some(now);
        }
    }

    /// Moves the review past a slice. `last` is the slice's last account, or `None` if there were no more accounts.
    pub fn after_slice(&mut self, last: Option<AccountId>, now: Time) {
        if last.is_some() {
            self.due_at = Some(now);
        } else {
            self.due_at = None;
            self.has_migrated = true;
        }
        self.accounts.after = last;
    }
}

/// The job that brings one account's items up to format 4.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Migration {
    pub tenant: Tenant,
    pub account: AccountId,
    pub due_at: Time,
    pub place: MigrationPlace,
}

/// What a migration works on next. The stages run in this order.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum MigrationPlace {
    Subscriptions,
    /// The feed after this position, or from its start if `None`.
    Feed(Option<Seq>),
    Logs(LogPlace),
    /// Booking the hours of the feed and the logs, from this one on, so that they are counted.
    Hours(Hour),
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
