//! The operator's own jobs.

use surehook_core::job::operator_job::OperatorJob;
use surehook_core::value::ids::Seq;
use surehook_core::value::time::Time;

use crate::db::value::Key;
use crate::error::Result;
use crate::keys::{JOB_PREFIX, job_key, operator_partition};
use crate::repo::due_index;
use crate::repo::jobs::JobItem;
use crate::table::Table;
use crate::table::item::{Item, Stored};
use crate::table::query::RangeQuery;
use crate::table::shard::Shard;

impl Item for OperatorJob {
    fn key(&self) -> Key {
        job_key(&self.id)
    }

    fn due(&self) -> Option<(Shard, Time)> {
        Some((Shard::Jobs, self.due_at?))
    }

    fn expires(&self) -> Option<Time> {
        self.due_at.is_none().then(|| self.stored_until())
    }
}

impl JobItem for OperatorJob {
    const KEY_PREFIX: &str = JOB_PREFIX;
}

pub async fn get(table: &Table, id: &Seq) -> Result<Option<Stored<OperatorJob>>> {
    table.get(&job_key(id)).await
}

/// Queries the jobs, newest first.
pub fn list<'t>(table: &'t Table, before: Option<&Seq>) -> RangeQuery<'t, OperatorJob> {
    table.query_prefix(operator_partition(), JOB_PREFIX).backward().after(before.map(|id| job_key(id).sk))
}

/// Returns the jobs that are not over, in no order.
pub async fn unfinished(table: &Table) -> Result<Vec<Stored<OperatorJob>>> {
    let entries = due_index::all_entries(table, Shard::Jobs, Time::MIN..=Time::MAX).await?;
    table.get_all(entries.iter().map(Key::of).filter(|key| key.sk.starts_with(JOB_PREFIX)).collect()).await
}
