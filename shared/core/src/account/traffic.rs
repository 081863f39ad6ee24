//! What one instance has published for one account in the current minute.
//!
//! No instance sees an account's whole traffic. So each adds its events to a stored count for the minute, which decides
//! when the account is [sharded](crate::account::sharding).

use crate::account::sharding::BUSY_EVENTS;
use crate::value::time::Time;

/// An instance first adds its events to the stored count when it has this many. Later it waits for as many as it has
/// added so far, so that a busy minute takes few writes.
const FIRST_ADDITION: u64 = 25;
/// An account is quiet until an instance has published this many of its events in a minute.
const QUIET_EVENTS: u64 = 60;

#[derive(Debug, Default)]
pub struct Traffic {
    /// The minute, counted from 1970.
    pub minute: u64,
    events: u64,
    previous_minute_events: u64,
    /// How many of `events` have been added to the stored count.
    added: u64,
    /// The stored count, as it was after this instance's last addition.
    stored: u64,
}

impl Traffic {
    /// Notes that `events` are being published.
    pub fn record(&mut self, events: u64, now: Time) {
        let minute = now.unix_seconds() / 60;
        if minute != self.minute {
            let previous_minute_events = if minute == self.minute + 1 { self.events } else { 0 };
            *self = Self { minute, previous_minute_events, ..Self::default() };
        }
        self.events += events;
    }

    pub fn is_quiet(&self) -> bool {
        self.events.max(self.previous_minute_events) <= QUIET_EVENTS
    }

    /// Takes the events that are to be added to the stored count, if they are worth a write.
    pub fn take_addition(&mut self) -> Option<u64> {
        let unadded = self.events - self.added;
        let worth_a_write = self.added.min(BUSY_EVENTS.saturating_sub(self.stored)).max(FIRST_ADDITION);
        if unadded < worth_a_write {
            return None;
        }
        self.added = self.events;
        Some(unadded)
    }

    /// Notes what the stored count of `minute` has come to.
    pub fn note_stored(&mut self, minute: u64, stored: u64) {
        if minute == self.minute {
            self.stored = self.stored.max(stored);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::at;

    #[test]
    fn the_stored_count_shows_a_busy_minute_at_its_last_event_after_few_writes() {
        let (mut traffic, mut stored, mut writes) = (Traffic::default(), 0, 0);
        for _ in 0..BUSY_EVENTS {
            traffic.record(1, at(0));
            if let Some(events) = traffic.take_addition() {
                (stored, writes) = (stored + events, writes + 1);
                traffic.note_stored(traffic.minute, stored);
            }
        }
        assert_eq!((stored, writes), (BUSY_EVENTS, 8));
    }

    #[test]
    fn an_account_is_quiet_again_after_a_whole_quiet_minute() {
        let mut traffic = Traffic::default();
        let quiet = [(60, 0), (1, 0), (1, 60), (1, 120)].map(|(events, second)| {
            traffic.record(events, at(second));
            traffic.is_quiet()
        });
        assert_eq!(quiet, [true, false, false, true]);
    }
}
