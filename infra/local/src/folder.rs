//! The data folder: its lock, its keys, its table and the clock's offset. `docs/storage.md` lists its files.

use std::fs;
use std::fs::{File, TryLockError};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use surehook_store::fresh;

use crate::database::{Database, TABLE};
use crate::tap::Tap;

/// The version of the data folder's layout.
const FORMAT: u32 = 1;

/// The contents of `keys.json`.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Keys {
    /// The [`FORMAT`] of the folder.
    #[serde(rename = "v")]
    version: u32,
    pub admin_key: String,
    pub publish_key: String,
    pub encryption_key: String,
}

/// The contents of `clock.json`.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct SavedClock {
    offset_ms: u64,
}

pub(crate) struct DataFolder(PathBuf);

impl DataFolder {
    /// Creates the folder if need be, and locks it. The lock is held for as long as the returned file is open.
    pub(crate) fn open(path: &Path) -> Result<(Self, File)> {
        let unusable = || format!("cannot use {} as the data folder; pick another with --data", path.display());
        fs::create_dir_all(path).with_context(unusable)?;
        let lock = File::create(path.join("lock")).with_context(unusable)?;
        match lock.try_lock() {
            Ok(()) => Ok((Self(path.to_owned()), lock)),
            Err(TryLockError::WouldBlock) => bail!(
                "the data folder {} is in use by another `surehook dev`; stop that, or pick another folder with --data",
                path.display()
            ),
            Err(TryLockError::Error(error)) => Err(error).with_context(unusable),
        }
    }

    /// The path of the file or folder `name` in the data folder.
    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    /// Opens the database, with the keys that its secrets are encrypted with. A new folder gets both, and a used folder
    /// must have both.
    pub(crate) async fn open_database(&self, tap: Arc<Tap>, call_timeout: Duration) -> Result<(Keys, Database)> {
        let path = self.path("table.sqlite");
        let Some(keys) = self.read::<Keys>("keys.json")? else {
            let keys_path = self.path("keys.json");
            let database = Database::open(&path, tap, call_timeout)?;
            let (item_count, _) = database.size().await?;
            ensure!(
                item_count == 0,
                "{} is missing, and the secrets in the table need it; put it back",
                keys_path.display()
            );
            // The keys are written last, so that a folder whose first start is killed still counts as new.
            database.db(TABLE, "setup").create_table(true).await?;
            return Ok((self.create_keys()?, database));
        };

        ensure!(keys.version <= FORMAT, "{} was made by a later Surehook; upgrade", self.0.display());
        let table_is_lost =
            || anyhow!("{} is empty or missing; put it back, or delete the folder to start anew", path.display());
        // Checked before the file is opened, since SQLite would then delete the log that lies beside an empty file.
        ensure!(fs::metadata(&path).is_ok_and(|file| file.len() > 0), table_is_lost());
        let database = Database::open(&path, tap, call_timeout)?;
        ensure!(database.has_tables().await?, table_is_lost());
        Ok((keys, database))
    }

    fn create_keys(&self) -> Result<Keys> {
        let [admin_key, publish_key, encryption_key] =
            ["admin", "publish", "encryption"].map(|kind| format!("{kind}_{}", fresh::token()));
        let keys = Keys { version: FORMAT, admin_key, publish_key, encryption_key };
        self.write("keys.json", &keys)?;
        Ok(keys)
    }

    /// How far the clock has been moved in earlier runs.
    pub(crate) fn clock_offset(&self) -> Result<Duration> {
        Ok(Duration::from_millis(self.read::<SavedClock>("clock.json")?.unwrap_or_default().offset_ms))
    }

    pub(crate) fn save_clock_offset(&self, offset: Duration) -> Result<()> {
        self.write("clock.json", &SavedClock { offset_ms: offset.as_millis() as u64 })
    }

    /// Reads the JSON file `name`. `None` if it does not exist.
    fn read<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let path = self.path(name);
        if !path.exists() {
            return Ok(None);
        }
        let read = || anyhow::Ok(serde_json::from_slice(&fs::read(&path)?)?);
        read().map(Some).with_context(|| format!("cannot read {}", path.display()))
    }

    fn write(&self, name: &str, value: &impl Serialize) -> Result<()> {
        write_atomically(&self.path(name), &serde_json::to_vec_pretty(value)?)
    }
}

/// Writes all of a file or none of it, readable by its owner alone.
pub(crate) fn write_atomically(path: &Path, bytes: &[u8]) -> Result<()> {
    let write = || {
        let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        file.write_all(bytes)?;
        file.as_file().sync_all()?;
        anyhow::Ok(file.persist(path)?)
    };
    write().map(drop).with_context(|| format!("cannot write {}", path.display()))
}
