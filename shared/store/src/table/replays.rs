//! Bulk replays.

use surehook_core::jobs::replay::Replay;
use surehook_core::values::ids::{Seq, Tenant};
use surehook_core::values::time::Time;

use crate::db::value::Key;
use crate::error::Result;
use crate::table::Table;
use crate::table::accounts::tenant_partition;
use crate::table::item::{Item, Stored};
use crate::table::jobs::JobItem;
use crate::table::shard::Shard;
use crate::table::walk::Walk;

pub(crate) const PREFIX: &str = "replay#";

pub(crate) fn replay_key(tenant: &Tenant, id: &Seq) -> Key {
    Key { pk: tenant_partition(tenant), sk: format!("{PREFIX}{id}") }
}

impl Item for Replay {
    const VERSION: u64 = 4;

    fn key(&self) -> Key {
        replay_key(&self.tenant, &self.id)
    }

    /// A reader of format 1 would send what a dry run only counts, and more than the others ask for.
    /// One of format 3 would recover events that have arrived or were dismissed.
    fn version(&self) -> u64 {
        if self.recovers {
            return 4;
        }
        if self.dry_run || self.resending.is_some() || self.only_undelivered { 2 } else { 1 }
    }

    fn due(&self) -> Option<(Shard, Time)> {
        Some((Shard::Jobs, self.due_at?))
    }

    fn expires(&self) -> Option<Time> {
        self.due_at.is_none().then_some(self.stored_until)
    }
}

impl JobItem for Replay {
    const KEY_PREFIX: &str = PREFIX;
}

pub async fn get(table: &Table, tenant: &Tenant, id: &Seq) -> Result<Option<Stored<Replay>>> {
    table.get(&replay_key(tenant, id)).await
}

/// Those of `ids` that are stored.
pub async fn get_all(table: &Table, ids: &[(Tenant, Seq)]) -> Result<Vec<Stored<Replay>>> {
    table.get_all(ids.iter().map(|(tenant, id)| replay_key(tenant, id)).collect()).await
}

/// Newest first.
pub fn list<'t>(table: &'t Table, tenant: &Tenant, before: Option<&Seq>) -> Walk<'t, Replay> {
    table.walk_prefix(tenant_partition(tenant), PREFIX).backward().after(before.map(|id| replay_key(tenant, id).sk))
}
