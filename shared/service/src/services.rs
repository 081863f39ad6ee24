//! What every use case of the sending side works with.

use std::sync::Arc;

use surehook_core::account::Account;
use surehook_core::delivery::Delivery;
use surehook_core::format::Format;
use surehook_core::gate::FORMAT;
use surehook_core::hold::Hold;
use surehook_core::ids::HoldId;
use surehook_core::policy::Policy;
use surehook_core::restrictions::Restrictions;
use surehook_core::time::Time;
use surehook_store::clock::Clock;
use surehook_store::fresh::{self, NewIds};
use surehook_store::metrics::Metrics;
use surehook_store::table::Table;
use surehook_store::wake::Queues;

use crate::failure::{Failure, Result};
use crate::settings::Settings;

#[derive(Clone)]
pub struct Services {
    pub table: Table,
    pub queues: Queues,
    pub clock: Arc<dyn Clock>,
    pub settings: Arc<Settings>,
    pub metrics: Metrics,
    /// Set for one call that has an `Idempotency-Key`: the ids that every try at it uses.
    pub pinned_ids: Option<Arc<NewIds>>,
}

impl Services {
    pub fn now(&self) -> Time {
        self.clock.now()
    }

    /// A use case that takes these must expect to find what an earlier try made with them.
    pub fn new_ids(&self) -> NewIds {
        self.pinned_ids.as_deref().cloned().unwrap_or_else(|| fresh::ids(self.now()))
    }

    /// Whether the table can be read and written. Anyone may ask, so it tries at most once in a few seconds.
    pub async fn is_healthy(&self) -> bool {
        let tried = tokio::try_join!(self.restrictions(), self.table.probe(&*self.clock));
        tried.inspect_err(|error| tracing::error!(%error, "not healthy")).is_ok()
    }

    /// The holds and the running recalls, as they were a few seconds ago at most.
    pub async fn restrictions(&self) -> surehook_store::Result<Arc<Restrictions>> {
        self.table.recent_restrictions(&*self.clock).await
    }

    /// The first of `holds` that keeps `row` from being attempted.
    pub(crate) fn hold_on<'a>(&self, row: &Delivery, holds: &'a [Hold]) -> Option<&'a HoldId> {
        Hold::covering(holds, row, self.settings.notice_account.as_ref())
    }

    /// Whether every running function knows the storage format `format`, so that it may be written.
    pub async fn all_know_format(&self, format: u64) -> surehook_store::Result<bool> {
        Ok(self.table.running_format(self.now()).await? >= format)
    }

    /// Refuses `feature`, which is new in this version, while functions of an earlier one may still run.
    pub async fn require_current_format(&self, feature: &str) -> Result<()> {
        match self.all_know_format(FORMAT).await? {
            true => Ok(()),
            false => Err(Failure::UpgradeUnderWay { feature: feature.to_owned() }),
        }
    }

    pub fn policy(&self, account: &Account) -> Policy {
        account.policy_or(&self.settings.policy)
    }

    /// For the subscriptions of `account` that have none of their own.
    pub fn format<'a>(&'a self, account: &'a Account) -> &'a Format {
        account.format_or(&self.settings.format)
    }
}
