//! Stands in for the receiver's queues. Each message is a file, since the receiver's 200 promises that the message is
//! kept.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use reqwest::Url;
use reqwest::header::CONTENT_TYPE;
use serde_json::value::RawValue;
use surehook_http::client;
use surehook_http::explaining::explain;
use surehook_store::clock::Clock;
use surehook_store::error::Error;
use surehook_store::fresh;
use surehook_store::queue::Message;
use tokio::sync::{Mutex, Notify};

use crate::folder::write_atomically;
use crate::tap::MessageStore;

const FORWARD_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a message that the handler did not take waits for its next try.
const FORWARD_RETRY: Duration = Duration::from_secs(5);

pub(crate) struct WorkQueue {
    folder: PathBuf,
    clock: Arc<dyn Clock>,
    /// Wakes the forwarder when a message is added.
    added: Notify,
}

impl WorkQueue {
    pub(crate) fn new(folder: PathBuf, clock: Arc<dyn Clock>) -> Self {
        Self { folder, clock, added: Notify::new() }
    }

    /// The messages' files, oldest first.
    fn files(&self) -> Vec<PathBuf> {
        let entries = std::fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let mut files: Vec<_> = entries
            .map(|entry| entry.path())
            .filter(|path| path.extension().is_some_and(|extension| extension == "json"))
            .collect();
        files.sort();
        files
    }

    pub(crate) fn messages(&self) -> Vec<Box<RawValue>> {
        // A file that cannot be read is skipped, since the forwarder may have deleted it meanwhile.
        self.files().iter().filter_map(|file| serde_json::from_slice(&std::fs::read(file).ok()?).ok()).collect()
    }
}

impl MessageStore for WorkQueue {
    fn enqueue(&self, messages: &[Message]) -> Result<()> {
        std::fs::create_dir_all(&self.folder)?;
        for message in messages {
            write_atomically(
                &self.folder.join(format!("{}.json", fresh::seq(self.clock.now()))),
                message.body.as_bytes(),
            )?;
        }
        self.added.notify_one();
        Ok(())
    }
}

/// Posts each work message to the user's handler, and deletes it on a 2xx.
pub(crate) struct Forwarder {
    queue: Arc<WorkQueue>,
    url: Url,
    http: reqwest::Client,
    /// When each message that failed was last tried. The lock is held for a whole pass over the queue.
    failed_at: Mutex<HashMap<PathBuf, Instant>>,
}

impl Forwarder {
    pub(crate) fn new(queue: Arc<WorkQueue>, url: Url) -> Result<Self> {
        Ok(Self {
            queue,
            url,
            http: client::build(&[], |client| client.timeout(FORWARD_TIMEOUT))?,
            failed_at: Mutex::default(),
        })
    }

    /// Forwards messages as they arrive, and retries those that failed. Never returns.
    pub(crate) async fn run(self: Arc<Self>) {
        loop {
            self.forward_all(FORWARD_RETRY).await;
            _ = tokio::time::timeout(FORWARD_RETRY, self.queue.added.notified()).await;
        }
    }

    /// Tries to forward every message, except those that failed less than `retry_delay` ago.
    pub(crate) async fn forward_all(&self, retry_delay: Duration) {
        let mut failed_at = self.failed_at.lock().await;
        for file in self.queue.files() {
            if failed_at.get(&file).is_some_and(|at| at.elapsed() < retry_delay) {
                continue;
            }
            match self.forward(&file).await {
                Ok(()) => _ = failed_at.remove(&file),
                Err(error) => {
                    let is_first_failure = failed_at.insert(file, Instant::now()).is_none();
                    if is_first_failure {
                        tracing::warn!("{error:#}; it stays on the work queue, and is tried every 5 s");
                    }
                }
            }
        }
    }

    async fn forward(&self, file: &Path) -> Result<()> {
        let request =
            self.http.post(self.url.clone()).header(CONTENT_TYPE, "application/json").body(std::fs::read(file)?);
        let status = request.send().await.map_err(|error| Error::new("forward a message", explain(&error)))?.status();
        anyhow::ensure!(status.is_success(), "could not forward a message: the handler answered {status}");
        Ok(std::fs::remove_file(file)?)
    }
}
