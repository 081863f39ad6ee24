//! Counts how often each text has been seen. The counts spill into a temporary file, so that memory does not grow with
//! them.

use anyhow::{Context, Result};
use rusqlite::Connection;

const SET_UP: &str = "
    PRAGMA temp_store = FILE;
    PRAGMA cache_size = -256;
    PRAGMA journal_mode = OFF;
    CREATE TABLE seen (text TEXT PRIMARY KEY, repeats INTEGER) WITHOUT ROWID;
    BEGIN";
const ADD: &str = "INSERT INTO seen VALUES (?, 0) ON CONFLICT DO UPDATE SET repeats = repeats + 1 RETURNING repeats";
const NO_ROOM: &str = "cannot write a temporary file; set TMPDIR to a folder that has room";

pub(crate) struct Repeats(Connection);

impl Repeats {
    pub(crate) fn new() -> Result<Self> {
        // Without a name, SQLite makes a private file, and removes it at the end.
        let database = Connection::open("").context(NO_ROOM)?;
        database.execute_batch(SET_UP).context(NO_ROOM)?;
        Ok(Self(database))
    }

    /// Counts `text`, and returns how often it was added before.
    pub(crate) fn add(&mut self, text: &str) -> Result<i64> {
        self.0.prepare_cached(ADD)?.query_row([text], |row| row.get(0)).context(NO_ROOM)
    }
}
