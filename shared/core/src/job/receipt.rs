//! Which deliveries a bulk replay has added or brought forward, so that its owner can see what came of them.
//!
//! The log cannot answer that: a retry may be anywhere in the log, and a trimmed row is not there at all.

use serde::{Deserialize, Serialize};

use crate::delivery::Delivery;
use crate::delivery::standing::Standing;
use crate::event::history::Pointer;
use crate::job::replay::Replay;
use crate::value::ids::{EventId, Seq, Tenant};
use crate::value::time::Time;

/// The deliveries that one slice of a replay added or brought forward.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Receipt {
    pub tenant: Tenant,
    pub replay: Seq,
    /// Counts a replay's receipts from 0. A slice that is done twice writes the same number.
    pub number: u32,
    /// Emptied once all of the deliveries have ended.
    pub deliveries: Vec<ReceiptEntry>,
    /// How the deliveries ended. All zero until `deliveries` is emptied.
    pub ended: StandingCounts,
    pub stored_until: Time,
}

/// Enough to find a delivery's row, or its pointer.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReceiptEntry {
    pub event: EventId,
    pub seq: Seq,
    /// The request that added the delivery. `None` for an event's first delivery.
    #[serde(rename = "by", default, skip_serializing_if = "Option::is_none")]
    pub request: Option<Seq>,
}

impl ReceiptEntry {
    pub fn of_row(row: &Delivery) -> Self {
        Self { event: row.event.clone(), seq: row.id.seq.clone(), request: row.resend_request.clone() }
    }

    pub fn of_pointer(pointer: &Pointer) -> Self {
        Self { event: pointer.event.clone(), seq: pointer.delivery.seq.clone(), request: Some(pointer.request.clone()) }
    }
}

impl Replay {
    /// Counts and returns the replay's next receipt. `None` if there are no `deliveries`, or if nobody would read the
    /// receipt, as for a dry run or a part of the operator's replay.
    pub fn next_receipt(&mut self, deliveries: Vec<ReceiptEntry>) -> Option<Receipt> {
        if deliveries.is_empty() || self.dry_run || self.part_of.is_some() {
            return None;
        }

        let number = self.receipts;
        self.receipts += 1;
        Some(Receipt {
            tenant: self.tenant.clone(),
            replay: self.id.clone(),
            number,
            deliveries,
            ended: StandingCounts::default(),
            stored_until: self.stored_until,
        })
    }
}

/// Counts of a replay's deliveries, by their standing.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct StandingCounts {
    pub delivered: u64,
    pub failed: u64,
    pub canceled: u64,
    /// Waiting again, after an attempt that failed since the replay began.
    pub retrying: u64,
    /// Waiting for the attempt that the replay asked for.
    pub untried: u64,
}

impl StandingCounts {
    pub fn total(self) -> u64 {
        self.delivered + self.failed + self.canceled + self.waiting()
    }

    pub fn waiting(self) -> u64 {
        self.retrying + self.untried
    }

    pub fn add(&mut self, standing: Standing) {
        let count = match standing {
            Standing::Delivered => &mut self.delivered,
            Standing::Failed => &mut self.failed,
            Standing::Canceled => &mut self.canceled,
            Standing::Retrying => &mut self.retrying,
            Standing::Untried => &mut self.untried,
        };
        *count += 1;
    }

    pub fn plus(self, other: Self) -> Self {
        Self {
            delivered: self.delivered + other.delivered,
            failed: self.failed + other.failed,
            canceled: self.canceled + other.canceled,
            retrying: self.retrying + other.retrying,
            untried: self.untried + other.untried,
        }
    }
}

impl Delivery {
    /// The delivery's standing for a replay that began at `began`. An earlier attempt says nothing about the replay, so
    /// a delivery that has had only such attempts counts as untried.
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
