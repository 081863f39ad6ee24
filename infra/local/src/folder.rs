//! The data folder: its lock, its keys and the clock's offset. `docs/storage.md` lists its files.

use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use surehook_store::fresh;

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Keys {
    v: u32,
    pub admin_key: String,
    pub publish_key: String,
    pub encryption_key: String,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct SavedClock {
    offset_ms: u64,
}

pub(crate) struct Folder(PathBuf);

impl Folder {
    /// The folder is ours for as long as the returned file is open.
    pub fn open(path: &Path) -> Result<(Self, File)> {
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

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    /// Made with the folder.
    pub fn keys(&self) -> Result<Keys> {
        match self.read::<Keys>("keys.json")? {
            Some(keys) if keys.v > FORMAT => bail!("{} was made by a later Surehook; upgrade", self.0.display()),
            Some(keys) => Ok(keys),
            None if self.path("table.sqlite").exists() => {
                bail!(
                    "{} is missing, and the secrets in the table need it; put it back",
                    self.path("keys.json").display()
                )
            }
            None => {
                let [admin_key, publish_key, encryption_key] =
                    ["admin", "publish", "encryption"].map(|kind| format!("{kind}_{}", fresh::token()));
                let keys = Keys { v: FORMAT, admin_key, publish_key, encryption_key };
                self.write("keys.json", &keys).map(|()| keys)
            }
        }
    }

    pub fn clock_offset(&self) -> Result<Duration> {
        Ok(Duration::from_millis(self.read::<SavedClock>("clock.json")?.unwrap_or_default().offset_ms))
    }

    pub fn save_clock_offset(&self, offset: Duration) -> Result<()> {
        self.write("clock.json", &SavedClock { offset_ms: offset.as_millis() as u64 })
    }

    fn read<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let path = self.path(name);
        let read = || anyhow::Ok(serde_json::from_slice(&fs::read(&path)?)?);
        path.exists().then(read).transpose().with_context(|| format!("cannot read {}", path.display()))
    }

    fn write(&self, name: &str, value: &impl Serialize) -> Result<()> {
        write_whole(&self.path(name), &serde_json::to_vec_pretty(value)?)
    }
}

/// Writes all of a file or none of it, readable by its owner alone.
pub(crate) fn write_whole(path: &Path, bytes: &[u8]) -> Result<()> {
    let write = || {
        let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        file.write_all(bytes)?;
        file.as_file().sync_all()?;
        anyhow::Ok(file.persist(path)?)
    };
    write().map(drop).with_context(|| format!("cannot write {}", path.display()))
}
