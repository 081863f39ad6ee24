//! Bulk replays.

use surehook_core::ids::{Seq, Tenant};
use surehook_core::replay::Replay;
use surehook_core::time::Time;

use super::accounts::tenant_partition;
use super::item::Key;
use super::{Item, Shard, Stored, Table};
use crate::Result;

pub(super) const PREFIX: &str = "replay#";

fn replay_key(tenant: &Tenant, id: &Seq) -> Key {
    Key { pk: tenant_partition(tenant), sk: format!("{PREFIX}{id}") }
}

impl Item for Replay {
    fn key(&self) -> Key {
        replay_key(&self.tenant, &self.id)
    }

    fn due(&self) -> Option<(Shard, Time)> {
        Some((Shard::Jobs, self.due_at?))
    }

    fn expires(&self) -> Option<Time> {
        self.due_at.is_none().then_some(self.stored_until)
    }
}

impl Table {
    pub async fn replay(&self, tenant: &Tenant, id: &Seq) -> Result<Option<Stored<Replay>>> {
        self.get(&replay_key(tenant, id)).await
    }
}
