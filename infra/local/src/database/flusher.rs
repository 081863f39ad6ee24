//! Brings SQLite's write-ahead log to disk in the background. Otherwise each checkpoint waits for
//! 4 MB of it, and so does every call behind that checkpoint.

use std::fs::File;
use std::path::Path;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::time::Duration;

const INTERVAL: Duration = Duration::from_millis(50);

/// The thread ends with the last clone.
#[derive(Clone)]
pub struct Flusher(SyncSender<()>);

impl Flusher {
    pub fn start(database: &Path) -> std::io::Result<Self> {
        let mut log = database.as_os_str().to_owned();
        log.push("-wal");
        // Closing a file drops the process's locks on it, but SQLite holds none on the log.
        let log = File::options().append(true).open(log)?;
        let (sender, writes) = sync_channel(1);
        std::thread::Builder::new().name("database-disk".into()).spawn(move || {
            for () in writes {
                std::thread::sleep(INTERVAL);
                // SQLite flushes for itself where it must, and reports a failure then.
                _ = log.sync_data();
            }
        })?;
        Ok(Self(sender))
    }

    /// Call after each write.
    pub fn nudge(&self) {
        _ = self.0.try_send(());
    }
}
