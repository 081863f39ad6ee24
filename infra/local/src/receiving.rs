//! The receiving side on a laptop: its own table, its queues, and its sources from a file.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use secrecy::SecretString;
use surehook_core::sources::SourceFile;
use surehook_reconciler::Reconciler;
use surehook_service::inbox::Inbox;
use surehook_store::Error;
use surehook_store::clock::Clock;
use surehook_store::metrics::Metrics;
use surehook_store::secret_source::{KeyList, SecretSource};

use crate::database::Database;
use crate::folder::Folder;
use crate::options::Options;
use crate::work_queue::{Forwarder, WorkQueue};

const TABLE: &str = "surehook-receiver";

/// It is read at each use, so that a secret can be pasted in without a restart.
struct SourcesFile(Option<PathBuf>);

#[async_trait]
impl SecretSource for SourcesFile {
    async fn text(&self, _: Duration) -> surehook_store::Result<SecretString> {
        let text = self.0.as_ref().map_or(Ok("{}".into()), std::fs::read_to_string);
        text.map(Into::into).map_err(Error::during("read the sources"))
    }
}

/// It refuses only a file with nothing to use. Each poll logs the mistakes of any other.
fn check(path: &Path) -> Result<()> {
    let sources = SourceFile::new(&std::fs::read_to_string(path)?)?.all();
    let mistakes: Vec<String> = sources.iter().filter_map(|one| Some(one.as_ref().err()?.to_string())).collect();
    ensure!(mistakes.is_empty() || mistakes.len() < sources.len(), mistakes.join("; "));
    Ok(())
}

pub(crate) struct Receiving {
    pub receiver: Inbox,
    pub reconciler: Arc<Reconciler>,
    pub has_sources: bool,
    pub work: Arc<WorkQueue>,
    pub dead_letters: Arc<WorkQueue>,
    pub forwarder: Option<Arc<Forwarder>>,
}

impl Receiving {
    /// `options` must have the admin key and the public URL filled in.
    pub async fn open(options: &Options, folder: &Folder, database: &Database, clock: Arc<dyn Clock>) -> Result<Self> {
        if let Some(path) = &options.sources {
            check(path).with_context(|| format!("cannot use the sources in {}", path.display()))?;
        }
        database.table(TABLE, "setup").create(false).await?;
        let [work, dead_letters] =
            ["work", "dead-letters"].map(|name| Arc::new(WorkQueue::new(folder.path(name), clock.clone())));
        let inbox = |function| Inbox {
            table: database.table(TABLE, function),
            work: database.tap.queue(work.clone(), function),
            sources: Arc::new(SourcesFile(options.sources.clone())),
            clock: clock.clone(),
            metrics: Metrics::default(),
            admin_keys: KeyList::fixed(options.admin_key.as_deref().unwrap_or_default()),
            public_url: options.settings.public_url.clone(),
            recent_refusals: Default::default(),
        };
        let reconciler = Reconciler::new(inbox("reconciler"), database.tap.queue(dead_letters.clone(), "reconciler"))?;
        let forwarder = options.forward.clone().map(|url| Forwarder::new(work.clone(), url)).transpose()?.map(Arc::new);
        let (receiver, has_sources) = (inbox("receiver"), options.sources.is_some());
        Ok(Self { receiver, reconciler: Arc::new(reconciler), has_sources, work, dead_letters, forwarder })
    }
}
