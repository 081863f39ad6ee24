//! Erases deleted subscriptions and accounts.

use std::time::Duration;

use surehook_core::time::minutes;
use surehook_store::Result;
use surehook_store::table::{Erasure, Stored};

use super::run::Sweep;

/// A call that began before the deletion may write for this long after it, so one pass comes later.
const STRAGGLERS: Duration = minutes(2);

impl Sweep<'_> {
    pub(super) async fn erase(&self, erasure: Stored<Erasure>) -> Result<()> {
        let (table, began) = (&self.services.table, self.services.now());
        if began < erasure.due_at {
            return Ok(());
        }
        let quiet_at = erasure.deleted_at + STRAGGLERS;
        let due_at = match table.erase(&erasure, self.deadline).await? {
            true if began >= quiet_at => None,
            true => Some(quiet_at),
            false => Some(self.services.now()),
        };
        match due_at {
            Some(due_at) => drop(table.replace(&erasure, &Erasure { due_at, ..(*erasure).clone() }).await?),
            None => table.delete(&*erasure).await?,
        }
        self.count(|report| report.erased += 1);
        Ok(())
    }
}
