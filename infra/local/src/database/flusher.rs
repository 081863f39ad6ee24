//! Syncs SQLite's write-ahead log to disk in the background. Otherwise each SQLite checkpoint would wait for 4 MB of
//! the log to be written, and so would every call behind that checkpoint.

use std::fs::File;
use std::path::Path;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::time::Duration;

/// How long writes are gathered before a sync.
const INTERVAL: Duration = Duration::from_millis(50);

/// A handle on the thread that syncs the log. The thread ends when the last clone is dropped.
#[derive(Clone)]
pub struct Flusher(SyncSender<()>);

impl Flusher {
    /// Starts the thread for the SQLite file at `database`, whose write-ahead log must exist.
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

    /// Schedules a sync of what has been written so far, and returns at once.
    pub fn nudge(&self) {
        _ = self.0.try_send(());
    }
}
