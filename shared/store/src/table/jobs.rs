//! The jobs that are due, of every kind.

use sha2::{Digest, Sha256};
use surehook_core::hold::Hold;
use surehook_core::ids::Tenant;
use surehook_core::migration::{Migration, Review};
use surehook_core::operator_job::OperatorJob;
use surehook_core::purge::Purge;
use surehook_core::replay::Replay;
use surehook_core::time::Time;

use super::item::{Attributes, Key, number_in};
use super::operator::NO_TENANT;
use super::reads::Fetched;
use super::{Erasure, Item, Shard, Stored, Table, Upgrade, holds, migration, operator, purge, replays, upgrade};
use crate::{Error, Result};

pub enum Job {
    Replay(Box<Stored<Replay>>),
    Erasure(Stored<Erasure>),
    Operator(Box<Stored<OperatorJob>>),
    Hold(Stored<Hold>),
    Upgrade(Stored<Upgrade>),
    Purge(Stored<Purge>),
    Review(Stored<Review>),
    Migration(Stored<Migration>),
}

impl Job {
    pub fn due_at(&self) -> Option<Time> {
        match self {
            Self::Replay(replay) => replay.due_at,
            Self::Erasure(erasure) => Some(erasure.due_at),
            Self::Operator(job) => job.due_at,
            Self::Hold(hold) => hold.due_at,
            Self::Upgrade(upgrade) => upgrade.due_at,
            Self::Purge(purge) => Some(purge.due_at),
            Self::Review(review) => review.due_at,
            Self::Migration(migration) => Some(migration.due_at),
        }
    }
}

/// Names a job. Those of one kind sort by age.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct JobId(Key);

impl JobId {
    pub fn of(job: &impl Item) -> Self {
        Self(job.key())
    }
}

/// A job as the due index lists it.
pub struct DueJob {
    pub id: JobId,
    /// Each of the operator's jobs counts as a tenant of its own, so that none waits for another.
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

    fn of(entry: &Attributes) -> Result<Self> {
        let (key, due_at) = (Key::of(entry), Time::from_millis(number_in(entry, "sweep").unwrap_or(0)));
        let tenant = match key.pk.rsplit('#').next().unwrap_or_default() {
            NO_TENANT => Tenant::from_random(Sha256::digest(&key.sk)[..12].try_into().expect("is 12 bytes")),
            tenant => tenant.parse().map_err(Error::during("list the jobs"))?,
        };
        Ok(Self { id: JobId(key), tenant, due_at })
    }
}

fn job_in(fetched: &Fetched, key: &Key) -> Result<Option<Job>> {
    Ok(match &key.sk {
        sk if sk.starts_with(replays::PREFIX) => fetched.get(key)?.map(Box::new).map(Job::Replay),
        sk if sk.starts_with(operator::JOB_PREFIX) => fetched.get(key)?.map(Box::new).map(Job::Operator),
        sk if sk.starts_with(holds::PREFIX) => fetched.get(key)?.map(Job::Hold),
        sk if sk.starts_with(upgrade::PREFIX) => fetched.get(key)?.map(Job::Upgrade),
        sk if sk.starts_with(purge::PREFIX) => fetched.get(key)?.map(Job::Purge),
        sk if sk == migration::REVIEW => fetched.get(key)?.map(Job::Review),
        sk if sk == migration::MIGRATION => fetched.get(key)?.map(Job::Migration),
        _ => fetched.get(key)?.map(Job::Erasure),
    })
}

impl Table {
    /// All that fell due from `since` to `until`. It reads only their keys.
    pub async fn due_jobs(&self, since: Time, until: Time) -> Result<Vec<DueJob>> {
        self.all_due_entries(Shard::Jobs, since..=until).await?.iter().map(DueJob::of).collect()
    }

    /// Each of `ids` as it is now, or `None` where it is gone. One that cannot be read fails alone.
    pub async fn jobs(&self, ids: &[JobId]) -> Result<Vec<Result<Option<Job>>>> {
        let fetched = self.fetch(ids.iter().map(|id| id.0.clone()).collect::<Vec<_>>()).await?;
        Ok(ids.iter().map(|id| job_in(&fetched, &id.0)).collect())
    }
}
