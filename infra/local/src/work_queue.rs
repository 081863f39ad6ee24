//! The receiver's queues on a laptop. A message is a file, since a 200 promises that it is kept.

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

use crate::folder::write_whole;
use crate::tap::Holder;

const FORWARD_TIMEOUT: Duration = Duration::from_secs(30);
const FORWARD_RETRY: Duration = Duration::from_secs(5);

pub(crate) struct WorkQueue {
    folder: PathBuf,
    clock: Arc<dyn Clock>,
    added: Notify,
}

impl WorkQueue {
    pub(crate) fn new(folder: PathBuf, clock: Arc<dyn Clock>) -> Self {
        Self { folder, clock, added: Notify::new() }
    }

    /// Oldest first.
    fn files(&self) -> Vec<PathBuf> {
        let entries = std::fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let mut files: Vec<_> = entries
            .map(|entry| entry.path())
            .filter(|path| path.extension().is_some_and(|end| end == "json"))
            .collect();
        files.sort();
        files
    }

    pub(crate) fn messages(&self) -> Vec<Box<RawValue>> {
        // One may be forwarded, and so go, while they are read.
        self.files().iter().filter_map(|file| serde_json::from_slice(&std::fs::read(file).ok()?).ok()).collect()
    }
}

impl Holder for WorkQueue {
    fn hold(&self, messages: &[Message]) -> Result<()> {
        std::fs::create_dir_all(&self.folder)?;
        for message in messages {
            write_whole(&self.folder.join(format!("{}.json", fresh::seq(self.clock.now()))), message.body.as_bytes())?;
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
    /// When each refused message was last tried. Held for a whole pass.
    refused: Mutex<HashMap<PathBuf, Instant>>,
}

impl Forwarder {
    pub(crate) fn new(queue: Arc<WorkQueue>, url: Url) -> Result<Self> {
        Ok(Self {
            queue,
            url,
            http: client::build(&[], |client| client.timeout(FORWARD_TIMEOUT))?,
            refused: Mutex::default(),
        })
    }

    pub(crate) async fn run(self: Arc<Self>) {
        loop {
            self.pass(FORWARD_RETRY).await;
            _ = tokio::time::timeout(FORWARD_RETRY, self.queue.added.notified()).await;
        }
    }

    /// Tries every message that has not been refused within `rest`.
    pub(crate) async fn pass(&self, rest: Duration) {
        let mut refused = self.refused.lock().await;
        for file in self.queue.files() {
            if refused.get(&file).is_some_and(|at| at.elapsed() < rest) {
                continue;
            }
            match self.forward(&file).await {
                Ok(()) => drop(refused.remove(&file)),
                Err(error) if refused.insert(file, Instant::now()).is_none() => {
                    tracing::warn!("{error:#}; it stays on the work queue, and is tried every 5 s");
                }
                Err(_) => {}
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
