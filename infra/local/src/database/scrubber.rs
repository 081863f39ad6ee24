//! Removes erased data from the database's files.
//!
//! SQLite leaves what it deletes in free pages and in its write-ahead log. So an erasure is followed by a *scrub*,
//! which rebuilds the database and empties the log. A file beside the database records that a scrub is pending, so that
//! a crash does not lose it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::tap::Call;

/// The request body of a write that removes an event's data, a subscription or an account contains one of these texts.
/// A user's own text cannot match, since its quotes would be escaped once more.
const SIGNS_OF_ERASING: [&str; 7] = [
    r#""data":{"B":""}"#,
    r#""erased":{"BOOL":true}"#,
    r#"SET \"erased\"=?"#,
    // The job of an erasure, which drops its tag when it ends.
    r#""erase":{"BOOL":true}"#,
    r#""expunged":{"BOOL":true}"#,
    r#""pk":{"S":"X#"#,
    r#""sk":{"S":"purge#"#,
];

#[derive(Clone)]
pub(crate) struct Scrubber {
    database: PathBuf,
    /// The file that exists while a scrub is pending.
    pending_file: PathBuf,
}

impl Scrubber {
    pub(crate) fn new(database: &Path) -> Self {
        Self { database: database.to_owned(), pending_file: database.with_file_name("scrub-owed") }
    }

    /// Requests a scrub if `call` is a write that erases data.
    pub(crate) fn watch(&self, call: Call<'_>) {
        let is_write = !call.operation.contains("Get") && call.operation != "Query";
        if is_write && SIGNS_OF_ERASING.iter().any(|sign| call.body.contains(sign)) {
            self.request_scrub();
        }
    }

    /// Records on disk that a scrub is pending.
    pub(crate) fn request_scrub(&self) {
        if let Err(error) = std::fs::File::create(&self.pending_file) {
            tracing::error!(%error, "erased data may stay in the free pages of the table's file");
        }
    }

    /// Rebuilds the database and empties its log, if a scrub is pending. This is safe only on the database's thread,
    /// where no write can come between the two steps.
    pub(crate) fn scrub_if_pending(&self, engine: &dynoxide::Database) -> Result<()> {
        if !self.pending_file.exists() {
            return Ok(());
        }

        engine.vacuum()?;
        let connection = rusqlite::Connection::open(&self.database)?;
        connection.busy_timeout(Duration::from_millis(100))?;
        let is_busy: bool = connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0))?;
        ensure!(!is_busy, "another program is reading {}", self.database.display());
        Ok(std::fs::remove_file(&self.pending_file)?)
    }
}
