//! The jobs that are due, of every kind.

use surehook_core::ids::Tenant;
use surehook_core::replay::Replay;
use surehook_core::time::Time;

use super::item::{Key, number_in};
use super::reads::Fetched;
use super::{Erasure, Item, Shard, Stored, Table, replays};
use crate::{Error, Result};

pub enum Job {
    Replay(Box<Stored<Replay>>),
    Erasure(Stored<Erasure>),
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
    pub tenant: Tenant,
    pub due_at: Time,
}

fn job_in(fetched: &Fetched, key: &Key) -> Result<Option<Job>> {
    Ok(match key.sk.starts_with(replays::PREFIX) {
        true => fetched.get(key)?.map(|replay| Job::Replay(Box::new(replay))),
        false => fetched.get(key)?.map(Job::Erasure),
    })
}

impl Table {
    /// All that fell due from `since` to `until`. It reads only their keys, a thousand at a time.
    pub async fn due_jobs(&self, since: Time, until: Time) -> Result<Vec<DueJob>> {
        let (mut jobs, mut start) = (Vec::new(), None);
        loop {
            let (entries, next) = self.due_entries(Shard::Jobs, since..=until, start, 1000).await?;
            for entry in entries {
                let (key, due_at) = (Key::of(&entry), Time::from_millis(number_in(&entry, "sweep").unwrap_or(0)));
                let tenant = key.pk.rsplit('#').next().unwrap_or_default().parse();
                jobs.push(DueJob { tenant: tenant.map_err(Error::during("list the jobs"))?, id: JobId(key), due_at });
            }
            start = next;
            if start.is_none() {
                return Ok(jobs);
            }
        }
    }

    /// Each of `ids` as it is now, or `None` where it is gone. One that cannot be read fails alone.
    pub async fn jobs(&self, ids: &[JobId]) -> Result<Vec<Result<Option<Job>>>> {
        let fetched = self.fetch(ids.iter().map(|id| id.0.clone()).collect::<Vec<_>>()).await?;
        Ok(ids.iter().map(|id| job_in(&fetched, &id.0)).collect())
    }
}
