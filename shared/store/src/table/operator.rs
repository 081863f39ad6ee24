//! The operator's own jobs, keys and sign-ins.

use surehook_core::accounts::portal::OperatorSignIn;
use surehook_core::operator::operator_job::OperatorJob;
use surehook_core::operator::operator_key::OperatorKey;
use surehook_core::values::ids::{Seq, Uid};
use surehook_core::values::time::Time;

use crate::db::value::Key;
use crate::error::Result;
use crate::table::Table;
use crate::table::item::{Item, Stored};
use crate::table::jobs::JobItem;
use crate::table::shard::Shard;
use crate::table::walk::Walk;

/// A sweeper of format 1 lists no job at all if the partition of one does not end in a tenant.
pub(crate) const NO_TENANT: &str = "000000000000000000000000";
pub(crate) const JOB_PREFIX: &str = "job#";
const KEY_PREFIX: &str = "key#";
const SIGN_IN_PREFIX: &str = "signin#";

pub(crate) fn operator_partition() -> String {
    format!("operator#{NO_TENANT}")
}

pub(crate) fn job_key(id: &Seq) -> Key {
    Key { pk: operator_partition(), sk: format!("{JOB_PREFIX}{id}") }
}

fn key_key(id: &Uid) -> Key {
    Key { pk: operator_partition(), sk: format!("{KEY_PREFIX}{id}") }
}

fn sign_in_key(id: &Uid) -> Key {
    Key { pk: operator_partition(), sk: format!("{SIGN_IN_PREFIX}{id}") }
}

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

impl Item for OperatorKey {
    fn key(&self) -> Key {
        key_key(&self.id)
    }
}

impl Item for OperatorSignIn {
    fn key(&self) -> Key {
        sign_in_key(&self.id)
    }

    fn expires(&self) -> Option<Time> {
        Some(self.look.stored_until(self.expires_at))
    }
}

impl JobItem for OperatorJob {
    const KEY_PREFIX: &str = JOB_PREFIX;
}

pub async fn get(table: &Table, id: &Seq) -> Result<Option<Stored<OperatorJob>>> {
    table.get(&job_key(id)).await
}

/// Newest first.
pub fn list<'t>(table: &'t Table, before: Option<&Seq>) -> Walk<'t, OperatorJob> {
    table.walk_prefix(operator_partition(), JOB_PREFIX).backward().after(before.map(|id| job_key(id).sk))
}

/// Those that are not over, in no order.
pub async fn unfinished(table: &Table) -> Result<Vec<Stored<OperatorJob>>> {
    let entries = crate::table::due_index::all_entries(table, Shard::Jobs, Time::MIN..=Time::MAX).await?;
    table.get_all(entries.iter().map(Key::of).filter(|key| key.sk.starts_with(JOB_PREFIX)).collect()).await
}

pub async fn operator_key(table: &Table, id: &Uid) -> Result<Option<Stored<OperatorKey>>> {
    table.get(&key_key(id)).await
}

/// All of them, in the order of their ids.
pub async fn operator_keys(table: &Table) -> Result<Vec<Stored<OperatorKey>>> {
    table.walk_prefix(operator_partition(), KEY_PREFIX).take(usize::MAX).await
}

pub async fn operator_sign_in(table: &Table, id: &Uid) -> Result<Option<Stored<OperatorSignIn>>> {
    table.get(&sign_in_key(id)).await
}

/// Expired ones too, until they are removed.
pub fn operator_sign_ins(table: &Table) -> Walk<'_, OperatorSignIn> {
    table.walk_prefix(operator_partition(), SIGN_IN_PREFIX)
}

/// False if there is no such key.
pub async fn delete_operator_key(table: &Table, id: &Uid) -> Result<bool> {
    table.delete_if_there(&key_key(id)).await
}
