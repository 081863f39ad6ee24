//! The item of the [upgrade gate](surehook_core::gate), and what an instance remembers of it.

use std::sync::Mutex;
use std::time::Duration;

use surehook_core::gate::{FORMAT, Gate};
use surehook_core::operator_job::Accounts;
use surehook_core::time::{Time, seconds};

use super::Table;
use super::item::{Item, Key, Stored};
use super::operator::operator_partition;
use crate::{Error, Result};

const ASKED_EVERY: Duration = seconds(10);

/// The running format as this instance last read it, and when.
pub(super) type KnownGate = Mutex<Option<(u64, Time)>>;

fn gate_key() -> Key {
    Key { pk: operator_partition(), sk: "gate".into() }
}

impl Item for Gate {
    fn key(&self) -> Key {
        gate_key()
    }
}

impl Table {
    /// The storage format that every running function knows. Once that is our own, an instance asks no more.
    pub async fn running_format(&self, now: Time) -> Result<u64> {
        match self.last_read_of_gate() {
            Some((format, read_at)) if format >= FORMAT || now < read_at + ASKED_EVERY => Ok(format),
            _ => Ok(self.remember_gate(&*self.gate().await?, now)),
        }
    }

    /// Whether the running format is `format` or later, for a caller without a clock. Until it is, each call reads.
    pub(super) async fn has_reached_format(&self, format: u64) -> Result<bool> {
        Ok(self.last_running_format() >= format || self.remember_gate(&*self.gate().await?, Time::MIN) >= format)
    }

    /// For the sweeper, whose runs raise the gate.
    pub async fn count_down_gate(&self, now: Time) -> Result<()> {
        if self.last_running_format() < FORMAT
            && let Some(gate) = self.modify(&self.gate().await?, |gate| gate.note_sweep(FORMAT, now)).await?
        {
            self.remember_gate(&gate, now);
        }
        Ok(())
    }

    /// Raises the gate at once, for a process that runs every function itself.
    pub async fn open_gate(&self, now: Time) -> Result<()> {
        let open = Gate::at(FORMAT);
        self.put(&open).await?;
        self.remember_gate(&open, now);
        Ok(())
    }

    /// The running format as far as this instance knows, without a read.
    pub(super) fn last_running_format(&self) -> u64 {
        self.last_read_of_gate().map_or(1, |(format, _)| format)
    }

    /// The first call ever stores the gate.
    async fn gate(&self) -> Result<Stored<Gate>> {
        if let Some(gate) = self.get(&gate_key()).await? {
            return Ok(gate);
        }
        let first = Gate::at(self.format_before_the_gate().await?);
        match self.insert(&first).await? {
            Some(gate) => Ok(gate),
            None => self.reload(&first).await?.ok_or_else(|| Error::new("read the upgrade gate", "it was deleted")),
        }
    }

    /// Format 3 stored whether its own upgrade was over. A table that nothing has used needs no upgrade.
    async fn format_before_the_gate(&self) -> Result<u64> {
        let overlap = self.get_attributes(&Key { pk: operator_partition(), sk: "overlap#3".into() }).await?;
        Ok(match overlap {
            Some(overlap) if overlap.get("isOver").is_some_and(|is_over| is_over.as_bool() == Ok(&true)) => 3,
            None if self.next_accounts(&Accounts::default(), 1).await?.is_empty() => FORMAT,
            _ => 1,
        })
    }

    fn last_read_of_gate(&self) -> Option<(u64, Time)> {
        *self.known_gate.lock().expect("never poisoned")
    }

    fn remember_gate(&self, gate: &Gate, now: Time) -> u64 {
        *self.known_gate.lock().expect("never poisoned") = Some((gate.running_format, now));
        gate.running_format
    }
}
