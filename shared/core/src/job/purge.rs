//! The job that removes what an account stored under a longer retention than it has now.
//!
//! An item's TTL is fixed when it is written. So after a retention is shortened, this job does the TTL's work, once a
//! day, until the last item from before the change is gone.

use serde::{Deserialize, Serialize};

use crate::account::Account;
use crate::value::ids::{AccountId, SubscriptionId, Tenant};
use crate::value::time::{Time, days};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Purge {
    pub tenant: Tenant,
    pub account: AccountId,
    /// The day on which the purge was booked, counted from 1970. An account has at most one purge for each such day.
    pub day: u64,
    pub due_at: Time,
    pub place: PurgePlace,
}

/// What a day's pass removes next.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum PurgePlace {
    /// The logs of the subscriptions that follow this id, or of all subscriptions if `None`.
    Logs(Option<SubscriptionId>),
    /// The events, with the feed that leads to them.
    Events,
}

impl Purge {
    /// A new purge for `account`. `None` unless the account has had a longer retention than it has now.
    pub fn of(account: &Account, now: Time) -> Option<Self> {
        account.retentions.outlasting_until()?;
        Some(Self {
            tenant: account.tenant.clone(),
            account: account.id.clone(),
            day: now.unix_seconds() / days(1).as_secs(),
            due_at: account.retentions.first_purge_at(),
            place: PurgePlace::Logs(None),
        })
    }

    /// The purge as it stands after a slice, or `None` if the purge is over. `next` is the place at which to go on, or
    /// `None` if the slice ended a pass. That pass removed everything from before the time `before`.
    pub fn after_slice(&self, next: Option<PurgePlace>, account: &Account, before: Time, now: Time) -> Option<Self> {
        match next {
            Some(place) => Some(Self { due_at: now, place, ..self.clone() }),
            None if account.retentions.outlasting_until().is_none_or(|until| until < before) => None,
            None => Some(Self { due_at: now + days(1), place: PurgePlace::Logs(None), ..self.clone() }),
        }
    }
}
