//! What every use case of the sending side works with.

use std::sync::Arc;

use surehook_core::account::Account;
use surehook_core::account::policy::Policy;
use surehook_core::render::format::Format;
use surehook_core::value::time::Time;
use surehook_store::clock::Clock;
use surehook_store::fresh;
use surehook_store::fresh::NewIds;
use surehook_store::metrics::Metrics;
use surehook_store::table::Table;
use surehook_store::wake::Queues;

use crate::cache::Caches;
use crate::settings::generated::Settings;

#[derive(Clone)]
pub struct Context {
    pub table: Table,
    pub queues: Queues,
    pub clock: Arc<dyn Clock>,
    pub settings: Arc<Settings>,
    pub metrics: Metrics,
    pub caches: Caches,
    /// Set for one call that has an `Idempotency-Key`: the ids that every try at it uses.
    pub pinned_ids: Option<Arc<NewIds>>,
}

impl Context {
    pub fn now(&self) -> Time {
        self.clock.now()
    }

    /// A use case that takes these must expect to find what an earlier try made with them.
    pub fn new_ids(&self) -> NewIds {
        self.pinned_ids.as_deref().cloned().unwrap_or_else(|| fresh::ids(self.now()))
    }

    /// A context whose requests to the table neither wait for this one's nor hold them up.
    pub(crate) fn with_own_pool(&self) -> Self {
        Self { table: self.table.with_own_pool(), ..self.clone() }
    }

    pub fn policy(&self, account: &Account) -> Policy {
        account.policy_or(&self.settings.policy)
    }

    /// For the subscriptions of `account` that have none of their own.
    pub fn format<'a>(&'a self, account: &'a Account) -> &'a Format {
        account.format_or(&self.settings.format)
    }
}
