//! Wakes a long retry without writing its row.
//!
//! SQS delays a message by at most 15 minutes, so the sweeper must send the message of a longer wait. Noting that on
//! the row would move its entry in the due index, which costs three write units. Instead the entry stands from the
//! start at the time of the row's rescue, and the sweeper *looks ahead* in the index. Each shard has a [`Horizon`], and
//! whoever moves it forward sends the messages for the entries that it passes.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::delivery::{Delivery, DeliveryState, Waiting};
use crate::timing::{FIRST_RESCUE, LOOKAHEAD, MAX_QUEUE_DELAY};
use crate::value::time::{Time, minutes};

/// A horizon is moved once an entry beyond it is this near. That leaves a few sweeps to send the entry's message in time.
pub const NEAR: Duration = minutes(6);
/// How far ahead a horizon is moved. A row's entry is at least three minutes further off when the row is stored, so the
/// index shows it before a horizon can pass it.
pub const REACH: Duration = minutes(14);
/// The index holds only an entry's keys and time. So the time of a row that waits for the lookahead ends in this many
/// milliseconds, which spares the sweeper from reading other rows.
const TELLTALE_MILLIS: u64 = 999;

/// The time up to which the entries of one shard have had their messages.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Horizon {
    pub shard: u8,
    pub at: Time,
}

/// Whether an entry of the due index with this time may be that of a row which waits for the lookahead.
pub fn may_await_lookahead(entry_at: Time) -> bool {
    entry_at.millis() % 1000 == TELLTALE_MILLIS
}

impl Delivery {
    /// Leaves the row's message to the lookahead, if the sweeper has to send it and the attempt is far enough off.
    pub fn leave_to_lookahead(&mut self, now: Time) {
        let Some(wake_at) = self.wake_at() else { return };
        let DeliveryState::Pending(waiting) = &mut self.state else { return };
        let is_long_wait = waiting.sweep_at == wake_at - LOOKAHEAD && wake_at > now + MAX_QUEUE_DELAY;
        if is_long_wait && !waiting.has_message && waiting.held_by.is_none() {
            let sweep_at = Time::from_millis((wake_at + FIRST_RESCUE).unix_seconds() * 1000 + TELLTALE_MILLIS);
            *waiting = Waiting { sweep_at, has_message: true, awaits_lookahead: true, ..waiting.clone() };
        }
    }

    /// Returns the row as its message is sent for it, if a horizon that moves from `from` to `to` passes its entry.
    pub fn passed_by_horizon(&self, from: Time, to: Time) -> Option<Self> {
        let waiting = self.waiting().filter(|waiting| waiting.awaits_lookahead)?;
        let state = DeliveryState::Pending(Waiting { awaits_lookahead: false, ..waiting.clone() });
        (from < waiting.sweep_at && waiting.sweep_at <= to).then(|| Self { state, ..self.clone() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::delivery::schedule::rescheduled;
    use crate::samples::{at, row};

    #[test]
    fn only_the_horizon_that_passes_a_long_wait_sends_its_message_and_a_rescue_follows_if_that_is_lost() {
        let mut row = rescheduled(&row(), at(1800), 0, at(0));
        row.leave_to_lookahead(at(0));
        assert!(may_await_lookahead(row.waiting().unwrap().sweep_at));
        assert_eq!(row.message_at(at(0)), None);

        let message_at = |from, to| row.passed_by_horizon(at(from), at(to))?.message_at(at(1200));
        assert_eq!([message_at(0, 1900), message_at(1900, 2000), message_at(2000, 2100)], [None, Some(at(1800)), None]);
        assert!(crate::delivery::schedule::swept(&row, at(1921)).unwrap().is_rescued());
    }

    #[test]
    fn a_wait_that_a_horizon_may_have_passed_already_is_left_as_it_is() {
        let long_wait = rescheduled(&row(), at(1800), 0, at(0));
        let mut stored_late = long_wait.clone();
        stored_late.leave_to_lookahead(at(900));
        assert_eq!(stored_late, long_wait);
    }
}
