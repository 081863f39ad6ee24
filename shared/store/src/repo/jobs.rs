//! Finds and reads the jobs that are due, whatever their kind. Only the scheduler knows the kinds.

use sha2::{Digest, Sha256};
use surehook_core::job::migration::Migration;
use surehook_core::job::replay::Replay;
use surehook_core::value::ids::Tenant;
use surehook_core::value::time::Time;

use crate::db::value::{Attributes, Key, number_in};
use crate::error::{Error, Result};
use crate::keys::NO_TENANT;
use crate::repo::due_index;
use crate::table::Table;
use crate::table::item::{Item, Stored, decode};
use crate::table::shard::Shard;

/// A record that is a job. It is in the due index's shard [`Shard::Jobs`] for as long as it has work left.
pub trait JobItem: Item {
    /// How the sort key of a job of this kind begins. No other kind's sort key may begin the same way.
    const KEY_PREFIX: &str;
}

/// Names a job. The ids of jobs of one kind sort by age.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct JobId(Key);

impl JobId {
    pub fn of(job: &impl JobItem) -> Self {
        Self(job.key())
    }
}

/// A job as the due index lists it.
pub struct DueJob {
    pub id: JobId,
    /// Whose turns the job takes. Each of the operator's jobs counts as a tenant of its own, so that none waits for
    /// another.
    pub tenant: Tenant,
    pub due_at: Time,
}

impl DueJob {
    pub fn of_replay(replay: &Replay) -> Self {
        Self { id: JobId::of(replay), tenant: replay.tenant.clone(), due_at: replay.id.time() }
    }

    pub fn of_migration(migration: &Migration) -> Self {
        Self { id: JobId::of(migration), tenant: migration.tenant.clone(), due_at: migration.due_at }
    }

    fn of_entry(entry: &Attributes) -> Result<Self> {
        let key = Key::of(entry);
        let due_at = due_index::time_of(entry);
        let tenant = match key.pk.rsplit('#').next().unwrap_or_default() {
            NO_TENANT => Tenant::from_random(Sha256::digest(&key.sk)[..12].try_into().expect("is 12 bytes")),
            tenant => tenant.parse().map_err(Error::during("list the jobs"))?,
        };
        Ok(Self { id: JobId(key), tenant, due_at })
    }
}

/// The item of a job of any kind, as it is stored.
pub struct RawJob(Attributes);

impl RawJob {
    pub fn id(&self) -> JobId {
        JobId(Key::of(&self.0))
    }

    pub fn is_due(&self, now: Time) -> bool {
        number_in(&self.0, "sweep").is_some_and(|millis| millis <= now.millis())
    }

    /// Decodes the job, or returns `None` if it is of another kind than `T`.
    pub fn decode<T: JobItem>(&self) -> Option<Result<Stored<T>>> {
        Key::of(&self.0).sk.starts_with(T::KEY_PREFIX).then(|| decode(self.0.clone()))
    }
}

/// Returns the jobs that fell due from `since` to `until`. Only their entries in the due index are read.
pub async fn due(table: &Table, since: Time, until: Time) -> Result<Vec<DueJob>> {
    due_index::all_entries(table, Shard::Jobs, since..=until).await?.iter().map(DueJob::of_entry).collect()
}

/// Returns the jobs that exist among `ids`, in the order of their ids.
pub async fn get_all(table: &Table, ids: &[JobId]) -> Result<Vec<RawJob>> {
    let mut items = table.fetch_attributes(ids.iter().map(|id| id.0.clone()).collect()).await?;
    items.sort_by_cached_key(Key::of);
    Ok(items.into_iter().map(RawJob).collect())
}
