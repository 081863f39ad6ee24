//! What every use case of the sending side works with.

use std::sync::Arc;

use surehook_core::account::Account;
use surehook_core::account::policy::Policy;
use surehook_core::audit::actor::Requester;
use surehook_core::render::format::Format;
use surehook_core::value::time::Time;
use surehook_store::clock::Clock;
use surehook_store::fresh;
use surehook_store::fresh::NewIds;
use surehook_store::metrics::Metrics;
use surehook_store::spans::Spans;
use surehook_store::table::Table;
use surehook_store::wake::Queues;

use crate::cache::Caches;
use crate::settings::generated::Settings;

/// The table, queues, clock, settings, metrics and caches of a running instance. Clones share all of them.
#[derive(Clone)]
pub struct Context {
    pub table: Table,
    /// The queues that wake messages are sent to.
    pub queues: Queues,
    pub clock: Arc<dyn Clock>,
    pub settings: Arc<Settings>,
    pub metrics: Metrics,
    pub spans: Spans,
    pub caches: Caches,
    /// The ids that every try at this call uses, if the call has an `Idempotency-Key`.
    pub pinned_ids: Option<Arc<NewIds>>,
    /// Who makes the call. `None` for Surehook's own work.
    pub requester: Option<Arc<Requester>>,
}

impl Context {
    pub fn now(&self) -> Time {
        self.clock.now()
    }

    /// Returns the ids for whatever this call creates: the pinned ids if there are any, or else fresh ones.
    ///
    /// With pinned ids, an earlier try at the call may already have stored something under them.
    pub fn ids_for_call(&self) -> NewIds {
        self.pinned_ids.as_deref().cloned().unwrap_or_else(|| fresh::ids(self.now()))
    }

    /// Returns a context whose requests to the table neither wait for this context's requests nor hold them up.
    pub(crate) fn with_own_pool(&self) -> Self {
        Self { table: self.table.with_own_pool(), ..self.clone() }
    }

    /// Returns the policy that is in force for `account`, given the deployment's default.
    pub fn policy(&self, account: &Account) -> Policy {
        account.policy_or(&self.settings.policy)
    }

    /// Returns the format for those subscriptions of `account` that have no format of their own.
    pub fn payload_format<'a>(&'a self, account: &'a Account) -> &'a Format {
        account.format_or(&self.settings.format)
    }
}
