//! The item of the upgrade gate, which says what storage format every running function knows.

use std::time::Duration;

use serde_dynamo::AttributeValue;
use surehook_core::planted::is_bug_planted;
use surehook_core::upgrade_gate::{FORMAT, UpgradeGate};
use surehook_core::value::time::{Time, seconds};

use crate::db::value::Key;
use crate::error::{Error, Result};
use crate::keys::{ACCOUNTS, operator_partition};
use crate::table::Table;
use crate::table::item::{Item, Stored, decode};

/// How often an instance reads the gate, until the gate has reached the instance's own format.
const READ_INTERVAL: Duration = seconds(10);

fn gate_key() -> Key {
    Key { pk: operator_partition(), sk: "gate".into() }
}

impl Item for UpgradeGate {
    fn key(&self) -> Key {
        gate_key()
    }
}

/// Returns the storage format that every running function knows.
pub async fn running_format(table: &Table, now: Time) -> Result<u64> {
    match last_read(table) {
        Some((format, read_at)) if format >= FORMAT || now < read_at + READ_INTERVAL => Ok(format),
        _ => Ok(remember(table, &*read_or_create(table).await?, now)),
    }
}

/// Whether the running format is `format` or later. This needs no clock: until the answer is yes, each call reads the
/// gate.
pub async fn has_reached_format(table: &Table, format: u64) -> Result<bool> {
    if last_running_format(table) >= format {
        return Ok(true);
    }
    let gate = read_or_create(table).await?;
    Ok(remember(table, &gate, Time::MIN) >= format)
}

/// Records that this version's sweeper has run. Enough such runs raise the gate.
pub async fn note_sweep(table: &Table, now: Time) -> Result<()> {
    if last_running_format(table) < FORMAT
        && let Some(gate) = table.modify(&read_or_create(table).await?, |gate| gate.note_sweep(FORMAT, now)).await?
    {
        remember(table, &gate, now);
    }
    Ok(())
}

/// Raises the gate at once, for a process that runs every function itself.
pub async fn raise(table: &Table, now: Time) -> Result<()> {
    let raised = UpgradeGate::at(FORMAT);
    table.put(&raised).await?;
    remember(table, &raised, now);
    Ok(())
}

/// Returns the running format as far as this instance knows, without a read. It is 1 until the gate has been read.
pub(crate) fn last_running_format(table: &Table) -> u64 {
    last_read(table).map_or(1, |(format, _)| format)
}

/// Reads the gate, and stores it first if the table has none.
async fn read_or_create(table: &Table) -> Result<Stored<UpgradeGate>> {
    let stored = async || table.get_attributes(&gate_key()).await?.map(decode).transpose();
    if let Some(gate) = stored().await? {
        return Ok(gate);
    }
    let format = if is_bug_planted("format 4 is written beside the release") {
        FORMAT
    } else {
        format_before_the_gate(table).await?
    };
    match table.insert(&UpgradeGate::at(format)).await? {
        Some(gate) => Ok(gate),
        None => stored().await?.ok_or_else(|| Error::new("read the upgrade gate", "it was deleted")),
    }
}

/// Works out the running format of a table that has no gate yet. Format 3 stored whether its own upgrade was over, and
/// a table without accounts needs no upgrade.
async fn format_before_the_gate(table: &Table) -> Result<u64> {
    let overlap = table.get_attributes(&Key { pk: operator_partition(), sk: "overlap#3".into() }).await?;
    if let Some(overlap) = overlap {
        let is_over = overlap.get("isOver") == Some(&AttributeValue::Bool(true));
        return Ok(if is_over { 3 } else { 1 });
    }

    let first_account = table.query_partition::<()>(ACCOUNTS.into()).in_pages_of(1).raw_page().await?;
    Ok(if first_account.is_empty() { FORMAT } else { 1 })
}

fn last_read(table: &Table) -> Option<(u64, Time)> {
    *table.known_format.lock().expect("never poisoned")
}

/// Caches the gate's running format, and returns that format.
fn remember(table: &Table, gate: &UpgradeGate, now: Time) -> u64 {
    *table.known_format.lock().expect("never poisoned") = Some((gate.running_format, now));
    gate.running_format
}
