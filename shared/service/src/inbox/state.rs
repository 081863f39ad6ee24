//! What the receiver and the reconciler work with.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use secrecy::ExposeSecret;
use surehook_core::ids::SourceName;
use surehook_core::refusals::Refusals;
use surehook_core::sources::{Listed, SourceFile, Sources};
use surehook_store::clock::Clock;
use surehook_store::metrics::Metrics;
use surehook_store::queue::Queue;
use surehook_store::secret_source::{KeyList, SecretSource};
use surehook_store::table::Table;
use surehook_store::{Error, Result};
use url::Url;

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
    pub recent_refusals: RecentRefusals,
}

/// What this instance has refused, by source and kind, so that a flood does not even cost reads.
#[derive(Clone, Default)]
pub struct RecentRefusals(pub(super) Arc<Mutex<HashMap<(SourceName, String), Refusals>>>);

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
            recent_refusals: RecentRefusals::default(),
        }
    }

    /// Those without a mistake.
    pub async fn sources(&self, max_age: Duration) -> Result<Sources> {
        self.with_source_file(max_age, |file| file.all().into_iter().flatten().collect()).await
    }

    pub async fn source(&self, name: &SourceName, max_age: Duration) -> Result<Option<Listed>> {
        self.with_source_file(max_age, |file| file.get(name)).await
    }

    pub(crate) async fn with_source_file<T>(
        &self,
        max_age: Duration,
        read: impl FnOnce(SourceFile<'_>) -> T,
    ) -> Result<T> {
        let text = self.sources.text(max_age).await?;
        SourceFile::new(text.expose_secret()).map(read).map_err(Error::during("read the sources"))
    }

    /// The address of `path` on the receiver.
    pub(super) fn url_of(&self, path: &str) -> Result<String> {
        let unknown = || Error::new("make a link", "SUREHOOK_PUBLIC_URL is not set; the template sets it");
        Ok(format!("{}{path}", self.public_url.as_ref().ok_or_else(unknown)?.as_str().trim_end_matches('/')))
    }
}
