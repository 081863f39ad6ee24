//! The receiving side, run locally: its own table, its queues, and its sources from a file.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use secrecy::{ExposeSecret, SecretString};
use surehook_core::inbound::sources::{ActiveSources, SourceFile};
use surehook_reconciler::Reconciler;
use surehook_service::inbound;
use surehook_service::inbound::inbox::Inbox;
use surehook_store::clock::Clock;
use surehook_store::error::Error;
use surehook_store::metrics::Metrics;
use surehook_store::secret_source::{KeyList, SecretSource, SecretVersion};

use crate::database::Database;
use crate::folder::{DataFolder, write_atomically};
use crate::options::Options;
use crate::work_queue::{Forwarder, WorkQueue};

const TABLE: &str = "surehook-receiver";

/// The sources, from a file instead of Secrets Manager. The file is read at each use, so that a secret can be pasted in
/// without a restart.
struct SourcesFile {
    path: Option<PathBuf>,
    /// The folder that keeps each version that was read, as Secrets Manager would.
    versions: PathBuf,
}

impl SourcesFile {
    fn path_of(&self, version: &str) -> PathBuf {
        self.versions.join(format!("{version}.json"))
    }

    /// Saves a copy of `version`, unless there is one already or no sources file is in use.
    fn save_copy(&self, version: &SecretVersion) -> Result<()> {
        let path = self.path_of(&version.id);
        if self.path.is_none() || path.exists() {
            return Ok(());
        }
        std::fs::create_dir_all(&self.versions)?;
        write_atomically(&path, version.text.expose_secret().as_bytes())
    }
}

fn read_sources(path: &Path) -> surehook_store::error::Result<SecretString> {
    std::fs::read_to_string(path).map(Into::into).map_err(Error::during("read the sources"))
}

#[async_trait]
impl SecretSource for SourcesFile {
    async fn text(&self, _: Duration) -> surehook_store::error::Result<SecretString> {
        self.path.as_deref().map_or_else(|| Ok("{}".into()), read_sources)
    }

    async fn current(&self, max_age: Duration) -> surehook_store::error::Result<SecretVersion> {
        let version = SecretVersion::named_by_hash(self.text(max_age).await?);
        if let Err(error) = self.save_copy(&version) {
            tracing::warn!("no copy of the sources is kept: {error:#}");
        }
        Ok(version)
    }

    async fn earlier(&self, id: &str) -> surehook_store::error::Result<SecretString> {
        read_sources(&self.path_of(id))
    }
}

/// Fails if the sources file has mistakes and leaves no source usable. If some source is usable, each poll logs the
/// mistakes instead.
async fn check_sources(path: &Path, inbox: &Inbox) -> Result<()> {
    let written = SourceFile::new(&std::fs::read_to_string(path)?);
    let problems = ActiveSources::new(written.map_err(|why| why.0)).problems();
    if problems.is_empty() {
        return Ok(());
    }
    let in_force = inbound::sources::active(inbox, Duration::ZERO).await;
    let has_usable_source = in_force.is_ok_and(|in_force| in_force.file.all().iter().any(Result::is_ok));
    ensure!(has_usable_source, problems.join("; "));
    Ok(())
}

pub(crate) struct Receiving {
    pub receiver: Inbox,
    pub reconciler: Arc<Reconciler>,
    pub has_sources: bool,
    pub work: Arc<WorkQueue>,
    pub dead_letters: Arc<WorkQueue>,
    /// Posts work messages to the handler named by `--forward`, if there is one.
    pub forwarder: Option<Arc<Forwarder>>,
}

impl Receiving {
    /// Sets up the receiver and the reconciler. `options` must have the admin key and the public URL filled in.
    pub(crate) async fn open(
        options: &Options,
        folder: &DataFolder,
        database: &Database,
        clock: Arc<dyn Clock>,
    ) -> Result<Self> {
        database.db(TABLE, "setup").create_table(false).await?;
        let [work, dead_letters] =
            ["work", "dead-letters"].map(|name| Arc::new(WorkQueue::new(folder.path(name), clock.clone())));
        let sources = Arc::new(SourcesFile { path: options.sources.clone(), versions: folder.path("sources") });
        let inbox = |function| Inbox {
            admin_keys: KeyList::fixed(options.admin_key.as_deref().unwrap_or_default()),
            public_url: options.settings.public_url.clone(),
            ..Inbox::new(
                database.table(TABLE, function),
                database.tap.queue(work.clone(), function),
                sources.clone(),
                clock.clone(),
                Metrics::default(),
            )
        };

        if let Some(path) = &options.sources {
            check_sources(path, &inbox("setup"))
                .await
                .with_context(|| format!("cannot use the sources in {}", path.display()))?;
        }

        let reconciler = Reconciler::new(inbox("reconciler"), database.tap.queue(dead_letters.clone(), "reconciler"))?;
        let forwarder = options.forward.clone().map(|url| Forwarder::new(work.clone(), url)).transpose()?.map(Arc::new);
        Ok(Self {
            receiver: inbox("receiver"),
            reconciler: Arc::new(reconciler),
            has_sources: options.sources.is_some(),
            work,
            dead_letters,
            forwarder,
        })
    }
}
