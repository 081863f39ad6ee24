//! A subscription as one batch knows it. The batch's messages share this, so as not to race one another.

use std::sync::Mutex;
use std::time::Duration;

use surehook_core::account::Account;
use surehook_core::confidential::Confidential;
use surehook_core::format::Format;
use surehook_core::pacing::Pace;
use surehook_core::policy::Policy;
use surehook_core::retention::Retentions;
use surehook_core::subscription::Subscription;
use surehook_core::time::Time;
use surehook_store::Result;
use surehook_store::clock::Deadline;
use surehook_store::table::Stored;
use tokio::sync::OnceCell;

use super::attempt::TIME_TO_RECORD;
use crate::Services;

pub(super) struct Target<'a> {
    pub services: &'a Services,
    /// The end of the invocation.
    pub deadline: Deadline,
    pub policy: Policy,
    pub format: Format,
    pub retentions: Retentions,
    /// As read at the start of the batch, and with its account's rate limit if it has none. It is never stored.
    pub subscription: Subscription,
    /// How many the batch means to make.
    pub attempts: u64,
    pub pace: OnceCell<Result<Pace>>,
    pub confidential: OnceCell<Result<Confidential>>,
    /// When an attempt of this batch was last delivered.
    pub delivered_at: Mutex<Time>,
    /// Whether an attempt of another batch was delivered meanwhile. Only a time-out asks.
    pub others_got_through: OnceCell<Result<bool>>,
    latest: tokio::sync::Mutex<Stored<Subscription>>,
}

impl<'a> Target<'a> {
    pub fn new(services: &'a Services, account: Account, stored: Stored<Subscription>, deadline: Deadline) -> Self {
        Self {
            services,
            deadline,
            policy: services.policy(&account),
            format: stored.format_or(services.format(&account)).clone(),
            retentions: account.retentions,
            subscription: Subscription { rate_limit: stored.rate_limit.or(account.rate_limit), ..(*stored).clone() },
            attempts: 0,
            pace: OnceCell::new(),
            confidential: OnceCell::new(),
            delivered_at: Mutex::new(Time::MIN),
            others_got_through: OnceCell::new(),
            latest: stored.into(),
        }
    }

    /// How long what comes between an attempt and its record may take. The record itself matters more.
    pub fn time_for_extras(&self) -> Duration {
        self.services.table.call_deadline().left().min(self.deadline.left().saturating_sub(TIME_TO_RECORD / 2))
    }

    /// Writes only if `change` changes something.
    pub async fn change(&self, change: impl FnMut(&mut Subscription)) -> Result<()> {
        let mut latest = self.latest.lock().await;
        if let Some(changed) = self.services.change_health(&latest, &self.policy, change).await? {
            *latest = changed;
        }
        Ok(())
    }
}
