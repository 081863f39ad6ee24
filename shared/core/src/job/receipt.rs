//! Which deliveries a bulk replay has made or brought forward, so that its owner can be told what came of them.
//!
//! The log cannot tell. A retry may be anywhere in it, and a trimmed row is not there at all.

use serde::{Deserialize, Serialize};

use crate::delivery::Delivery;
use crate::delivery::standing::Standing;
use crate::event::history::Pointer;
use crate::job::replay::Replay;
use crate::value::ids::{EventId, Seq, Tenant};
use crate::value::time::Time;

/// Of one slice of a replay.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Receipt {
    pub tenant: Tenant,
    pub replay: Seq,
    /// From 0. A slice that is done twice has the same.
    pub number: u32,
    /// Emptied once all of them have ended.
    pub deliveries: Vec<ReceiptEntry>,
    /// How they ended, from then on.
    pub ended: Arrivals,
    pub stored_until: Time,
}

/// Enough to find a delivery's row, or its pointer.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReceiptEntry {
    pub event: EventId,
    pub seq: Seq,
    /// The request that made it. `None` for a first delivery.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<Seq>,
}

impl ReceiptEntry {
    pub fn of_row(row: &Delivery) -> Self {
        Self { event: row.event.clone(), seq: row.id.seq.clone(), by: row.request.clone() }
    }

    pub fn of_pointer(pointer: &Pointer) -> Self {
        Self { event: pointer.event.clone(), seq: pointer.delivery.seq.clone(), by: Some(pointer.request.clone()) }
    }
}

impl Replay {
    /// `None` if there is nothing to list, or nobody to read it.
    pub fn next_receipt(&mut self, deliveries: Vec<ReceiptEntry>) -> Option<Receipt> {
        if deliveries.is_empty() || self.dry_run || self.part_of.is_some() {
            return None;
        }
        self.receipts += 1;
        Some(Receipt {
            tenant: self.tenant.clone(),
            replay: self.id.clone(),
            number: self.receipts - 1,
            deliveries,
            ended: Arrivals::default(),
            stored_until: self.stored_until,
        })
    }
}

/// How some deliveries stand.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Arrivals {
    pub delivered: u64,
    pub failed: u64,
    pub canceled: u64,
    /// Waiting after an attempt of the replay's that failed.
    pub retrying: u64,
    /// Waiting for the attempt that the replay asked for.
    pub untried: u64,
}

impl Arrivals {
    pub fn total(self) -> u64 {
        self.delivered + self.failed + self.canceled + self.waiting()
    }

    pub fn waiting(self) -> u64 {
        self.retrying + self.untried
    }

    pub fn add(&mut self, standing: Standing) {
        *match standing {
            Standing::Delivered => &mut self.delivered,
            Standing::Failed => &mut self.failed,
            Standing::Canceled => &mut self.canceled,
            Standing::Retrying => &mut self.retrying,
            Standing::Untried => &mut self.untried,
        } += 1;
    }

    pub fn plus(self, more: Self) -> Self {
        Self {
            delivered: self.delivered + more.delivered,
            failed: self.failed + more.failed,
            canceled: self.canceled + more.canceled,
            retrying: self.retrying + more.retrying,
            untried: self.untried + more.untried,
        }
    }
}

impl Delivery {
    /// How it stands for a replay that began at `began`. An attempt from before that says nothing about the replay.
    pub fn standing_since(&self, began: Time) -> Standing {
        match self.standing() {
            Standing::Retrying if self.attempts.last().is_some_and(|last| last.at < began) => Standing::Untried,
            standing => standing,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::delivery::schedule;
    use crate::samples::*;

    #[test]
    fn a_retry_that_was_brought_forward_is_untried_until_its_next_attempt() {
        let failed_at = |second| schedule::after_attempt(&row(), &answered(500, second), &policy(json!({})), 0, 0);
        assert_eq!(failed_at(9).standing_since(at(10)), Standing::Untried);
        assert_eq!(failed_at(10).standing_since(at(10)), Standing::Retrying);
    }
}
