//! Bulk replays.

use surehook_core::job::replay::Replay;
use surehook_core::value::ids::{Seq, Tenant};
use surehook_core::value::time::Time;

use crate::db::value::Key;
use crate::error::Result;
use crate::keys::{REPLAY_PREFIX, replay_key, tenant_partition};
use crate::repo::jobs::JobItem;
use crate::table::Table;
use crate::table::item::{Item, Stored};
use crate::table::query::RangeQuery;
use crate::table::shard::Shard;

impl Item for Replay {
    const LATEST_FORMAT: u64 = 4;

    fn key(&self) -> Key {
        replay_key(&self.tenant, &self.id)
    }

    /// A reader of format 1 would send what a dry run only counts, and would ignore `svix_task` and `only_undelivered`.
    /// A reader of format 3 would recover events that have arrived or were dismissed.
    fn min_format(&self) -> u64 {
        if self.is_recovery {
            return 4;
        }
        if self.dry_run || self.svix_task.is_some() || self.only_undelivered { 2 } else { 1 }
    }

    fn due(&self) -> Option<(Shard, Time)> {
        Some((Shard::Jobs, self.due_at?))
    }

    fn expires(&self) -> Option<Time> {
        self.due_at.is_none().then_some(self.stored_until)
    }
}

impl JobItem for Replay {
    const KEY_PREFIX: &str = REPLAY_PREFIX;
}

pub async fn get(table: &Table, tenant: &Tenant, id: &Seq) -> Result<Option<Stored<Replay>>> {
    table.get(&replay_key(tenant, id)).await
}

/// Returns the replays that exist among `ids`.
pub async fn get_all(table: &Table, ids: &[(Tenant, Seq)]) -> Result<Vec<Stored<Replay>>> {
    table.get_all(ids.iter().map(|(tenant, id)| replay_key(tenant, id)).collect()).await
}

/// Queries a tenant's replays, newest first.
pub fn list<'t>(table: &'t Table, tenant: &Tenant, before: Option<&Seq>) -> RangeQuery<'t, Replay> {
    table
        .query_prefix(tenant_partition(tenant), REPLAY_PREFIX)
        .backward()
        .after(before.map(|id| replay_key(tenant, id).sk))
}
