//! A *marker* is one entry in the due index that stands for a minute of a busy account's new rows.
//!
//! A row's own entry costs two writes, and is nearly always gone again within a second. So a marker names the logs
//! whose new rows get no entry. When the marker falls due, the sweeper reads its minute of those logs, and rescues each
//! row that still waits.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::planted::is_bug_planted;
use crate::timing::{CLOCK_SKEW, FIRST_RESCUE};
use crate::value::ids::{DeliveryId, Tenant, Uid};
use crate::value::time::{Time, minutes, seconds};

const MINUTE: Duration = minutes(1);
/// A log is busy once one instance has written this many rows to it in a minute. That is worth a marker's four writes.
pub const BUSY_ROWS: u64 = 8;
/// An instance adds its events to the marker's count once it has this many.
const EVENTS_PER_COUNT: u64 = 25;
/// How long after a marker's minute the write of one of its rows may still begin without an entry in the due index.
const LATE_WRITE_GRACE: Duration = seconds(30);

/// Stands in the due index for the rows that one tenant's busy logs got in one minute.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Marker {
    pub tenant: Tenant,
    /// The start of the marker's minute.
    pub since: Time,
    /// The subscriptions whose logs may have rows without an entry.
    #[serde(default)]
    pub logs: BTreeSet<Uid>,
    /// Whether such rows may be in any shard of those logs.
    #[serde(rename = "isSpread", default)]
    pub is_sharded: bool,
    /// About how many events the account has published in this minute. The count decides when the account is sharded.
    pub events: u64,
}

impl Marker {
    /// Makes an empty marker for the minute that `time` is in. Each tenant's minutes begin at a moment of their own, so
    /// that tenants do not all write their markers at once.
    pub fn of(tenant: &Tenant, time: Time) -> Self {
        let phase = u64::from_str_radix(&tenant.as_str()[..8], 16).expect("checked to be hex");
        let since = time - Duration::from_millis((time.millis() + phase) % MINUTE.as_millis() as u64);
        Self { tenant: tenant.clone(), since, logs: BTreeSet::new(), is_sharded: false, events: 0 }
    }

    /// Makes the smallest marker that covers `row`.
    pub fn of_row(tenant: &Tenant, row: &DeliveryId) -> Self {
        let logs = [row.subscription_uid.clone()].into();
        Self { logs, is_sharded: row.seq.is_sharded(), ..Self::of(tenant, row.seq.time()) }
    }

    /// The last moment of the marker's minute.
    pub fn until(&self) -> Time {
        self.since + MINUTE - Duration::from_millis(1)
    }

    /// When the sweeper checks the marker: the time at which the minute's last row would be rescued, if it had an entry
    /// of its own.
    pub fn due_at(&self) -> Time {
        self.since + MINUTE + FIRST_RESCUE
    }

    /// Whether a sweep may already have read the marker's minute, and so missed a row that was written only `now`.
    pub fn may_have_been_swept(&self, now: Time) -> bool {
        now + 2 * CLOCK_SKEW >= self.due_at()
    }

    /// Makes the marker also cover the rows of `other`, a marker of the same minute.
    pub fn absorb(&mut self, other: &Self) {
        self.logs.extend(other.logs.iter().cloned());
        self.is_sharded |= other.is_sharded;
    }

    fn covers(&self, row: &DeliveryId) -> bool {
        let is_in_minute = (self.since..=self.until()).contains(&row.seq.time());
        (is_in_minute || is_bug_planted("a marker covers a row of another minute"))
            && self.logs.contains(&row.subscription_uid)
            && (self.is_sharded || !row.seq.is_sharded())
    }
}

/// What one instance has published for one tenant lately. It decides which logs go on the marker.
pub struct Traffic {
    /// How many rows in a minute make a log busy.
    busy_rows: u64,
    /// As much of the current minute's marker as this instance knows to be stored.
    confirmed: Marker,
    /// How many rows each log has got in the current minute.
    rows: BTreeMap<Uid, u64>,
    previous_minute_rows: BTreeMap<Uid, u64>,
    /// The events that have not yet been added to a marker's count.
    uncounted_events: u64,
}

impl Traffic {
    pub fn new(tenant: &Tenant, busy_rows: u64, now: Time) -> Self {
        Self {
            busy_rows,
            confirmed: Marker::of(tenant, now),
            rows: BTreeMap::new(),
            previous_minute_rows: BTreeMap::new(),
            uncounted_events: 0,
        }
    }

    /// Counts a publish of `events` events, which makes `rows`. Returns what the stored marker lacks, if anything: logs
    /// that have become busy, or enough events to be worth a write.
    pub fn record_publish(&mut self, events: u64, rows: &[DeliveryId], now: Time) -> Option<Marker> {
        let mut addition = Marker::of(&self.confirmed.tenant, now);
        if addition.since < self.confirmed.since {
            return None;
        }
        if addition.since > self.confirmed.since {
            // A new minute has begun.
            let previous = std::mem::replace(self, Self::new(&addition.tenant, self.busy_rows, now));
            if addition.since == previous.confirmed.since + MINUTE {
                self.previous_minute_rows = previous.rows;
            }
        }

        for row in rows {
            *self.rows.entry(row.subscription_uid.clone()).or_default() += 1;
        }
        for row in rows {
            if self.is_busy(&row.subscription_uid) && !self.confirmed.covers(row) {
                addition.logs.insert(row.subscription_uid.clone());
                addition.is_sharded |= row.seq.is_sharded();
            }
        }

        self.uncounted_events += events;
        if addition.logs.is_empty() && self.uncounted_events < EVENTS_PER_COUNT {
            return None;
        }
        Some(Marker { events: std::mem::take(&mut self.uncounted_events), ..addition })
    }

    /// Notes that `addition` is stored, so that the rows it covers need no entry. An addition for another minute is
    /// ignored.
    pub fn confirm(&mut self, addition: &Marker) {
        if addition.since == self.confirmed.since {
            self.confirmed.absorb(addition);
        }
    }

    /// Whether `row`, if it is written `now`, needs no entry of its own in the due index.
    pub fn covers(&self, row: &DeliveryId, now: Time) -> bool {
        self.confirmed.covers(row) && now <= self.confirmed.until() + LATE_WRITE_GRACE
    }

    fn is_busy(&self, log: &Uid) -> bool {
        let has_enough = |counts: &BTreeMap<Uid, u64>| counts.get(log).is_some_and(|&rows| rows >= self.busy_rows);
        has_enough(&self.rows) || has_enough(&self.previous_minute_rows)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::at;
    use crate::value::ids::Seq;

    /// A tenant's traffic, and the start of its minute.
    fn traffic() -> (Traffic, Time) {
        let traffic = Traffic::new(&Tenant::from_random([9; 12]), BUSY_ROWS, at(1000));
        let since = traffic.confirmed.since;
        (traffic, since)
    }

    fn row(log: u8, time: Time) -> DeliveryId {
        DeliveryId { seq: Seq::counted(time, 0), subscription_uid: Uid::from_random([log; 8]) }
    }

    #[test]
    fn only_a_busy_log_is_marked_and_only_a_confirmed_marker_covers_a_row() {
        let (mut traffic, now) = traffic();
        let (busy, quiet) = (row(1, now), row(2, now));
        assert_eq!(traffic.record_publish(7, &vec![busy.clone(); 7], now), None);
        let addition = traffic.record_publish(1, &[busy.clone(), quiet.clone()], now).unwrap();
        assert_eq!((addition.events, addition.logs.len(), traffic.covers(&busy, now)), (8, 1, false));
        traffic.confirm(&addition);
        assert_eq!([&busy, &quiet].map(|row| traffic.covers(row, now)), [true, false]);
        assert_eq!(traffic.record_publish(1, std::slice::from_ref(&busy), now), None);

        let sharded = DeliveryId { seq: busy.seq.sharded(), ..busy };
        assert!(!traffic.covers(&sharded, now) && traffic.record_publish(1, &[sharded], now).unwrap().is_sharded);
    }

    #[test]
    fn a_row_of_another_minute_or_one_that_is_begun_late_keeps_its_own_entry() {
        let (mut traffic, since) = traffic();
        let addition = traffic.record_publish(8, &vec![row(1, since); 8], since).unwrap();
        traffic.confirm(&addition);
        let covers = |made: Time, now: u64| traffic.covers(&row(1, made), since + seconds(now));
        assert!(covers(since, 89) && covers(addition.until(), 89));
        assert!(!covers(since, 90) && !covers(since - Duration::from_millis(1), 0) && !covers(since + MINUTE, 60));
        assert_eq!([159, 160].map(|now| addition.may_have_been_swept(since + seconds(now))), [false, true]);
    }

    #[test]
    fn a_log_that_was_busy_a_minute_ago_is_marked_at_once_and_a_late_confirmation_counts_for_nothing() {
        let (mut traffic, since) = traffic();
        let first = traffic.record_publish(8, &vec![row(1, since); 8], since).unwrap();
        let (next, later) = (since + MINUTE, since + minutes(2));
        assert_eq!(traffic.record_publish(1, &[row(1, next)], next).unwrap().since, next);
        traffic.confirm(&first);
        assert!(!traffic.covers(&row(1, next), next));
        assert_eq!(traffic.record_publish(1, &[row(1, later)], later), None);
    }

    #[test]
    fn events_that_make_no_row_are_counted_too() {
        let (mut traffic, now) = traffic();
        assert_eq!(
            [24, 1].map(|events| traffic.record_publish(events, &[], now).map(|one| one.events)),
            [None, Some(25)]
        );
    }
}
