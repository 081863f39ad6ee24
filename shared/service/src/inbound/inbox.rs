//! What the receiver and the reconciler work with.

use std::sync::Arc;
use std::time::Duration;

use surehook_store::clock::Clock;
use surehook_store::error::{Error, Result};
use surehook_store::metrics::Metrics;
use surehook_store::queue::Queue;
use surehook_store::secret_source::{KeyList, SecretSource};
use surehook_store::table::Table;
use url::Url;

use crate::cache::Caches;
use crate::probe::check_table;

#[derive(Clone)]
pub struct Inbox {
    pub table: Table,
    pub work: Arc<dyn Queue>,
    pub sources: Arc<dyn SecretSource>,
    pub clock: Arc<dyn Clock>,
    pub metrics: Metrics,
    /// They open the inbound log.
    pub admin_keys: KeyList,
    /// Where the receiver is reached, for links to bodies. On AWS the receiver learns it from each request.
    pub public_url: Option<Url>,
    pub caches: Caches,
}

impl Inbox {
    /// No key opens its log, and it knows no public URL.
    pub fn new(
        table: Table,
        work: Arc<dyn Queue>,
        sources: Arc<dyn SecretSource>,
        clock: Arc<dyn Clock>,
        metrics: Metrics,
    ) -> Self {
        Self {
            table,
            work,
            sources,
            clock,
            metrics,
            admin_keys: KeyList::fixed(""),
            public_url: None,
            caches: Caches::default(),
        }
    }

    /// The inbox, whose calls to the table are tried for `call_timeout`.
    pub fn with_call_timeout(self, call_timeout: Duration) -> Self {
        Self { table: self.table.with_call_timeout(call_timeout), ..self }
    }

    /// Fails unless the table could be written a few seconds ago at most.
    pub async fn check_health(&self) -> Result<()> {
        check_table(&self.table, &self.caches, &*self.clock).await
    }

    /// The address of `path` on the receiver.
    pub(crate) fn url_of(&self, path: &str) -> Result<String> {
        let unknown = || Error::new("make a link", "SUREHOOK_PUBLIC_URL is not set; the template sets it");
        Ok(format!("{}{path}", self.public_url.as_ref().ok_or_else(unknown)?.as_str().trim_end_matches('/')))
    }
}
