//! Takes erased data out of the database's files.
//!
//! SQLite leaves what it deletes in free pages and in its write-ahead log. So after an erasure the database is rebuilt,
//! and the log emptied. A file beside the database says that this is owed, so that no crash forgets it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::tap::Call;

/// A write that removes an event's data, a subscription or an account has one of these. No user's text can, since
/// its quotes would be escaped once more.
const SIGNS_OF_ERASING: [&str; 7] = [
    r#""data":{"B":""}"#,
    r#""erased":{"BOOL":true}"#,
    r#"SET \"erased\"=?"#,
    // The job of an erasure, which forgets its tag at its end.
    r#""erase":{"BOOL":true}"#,
    r#""expunged":{"BOOL":true}"#,
    r#""pk":{"S":"X#"#,
    r#""sk":{"S":"purge#"#,
];

#[derive(Clone)]
pub(crate) struct Scrubber {
    database: PathBuf,
    owed: PathBuf,
}

impl Scrubber {
    pub(crate) fn new(database: &Path) -> Self {
        Self { database: database.to_owned(), owed: database.with_file_name("scrub-owed") }
    }

    /// Sees each call before it is carried out.
    pub(crate) fn watch(&self, call: Call<'_>) {
        let is_write = !call.operation.contains("Get") && call.operation != "Query";
        if is_write && SIGNS_OF_ERASING.iter().any(|sign| call.body.contains(sign)) {
            self.owe();
        }
    }

    pub(crate) fn owe(&self) {
        if let Err(error) = std::fs::File::create(&self.owed) {
            tracing::error!(%error, "erased data may stay in the free pages of the table's file");
        }
    }

    /// It must run on the database's thread, so that no write comes between its steps.
    pub(crate) fn scrub_if_owed(&self, engine: &dynoxide::Database) -> Result<()> {
        if !self.owed.exists() {
            return Ok(());
        }
        engine.vacuum()?;
        let connection = rusqlite::Connection::open(&self.database)?;
        connection.busy_timeout(Duration::from_millis(100))?;
        let is_busy: bool = connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0))?;
        ensure!(!is_busy, "another program is reading {}", self.database.display());
        Ok(std::fs::remove_file(&self.owed)?)
    }
}
