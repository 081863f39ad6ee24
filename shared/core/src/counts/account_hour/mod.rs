//! One hour of one account: which of its logs got rows, and what has been counted of those.
//!
//! The item is stored before the hour's first event or row, and has one entry in the due index for them all. So a new
//! row needs no entry of its own: the count also rescues each row that still waits for its first message.
//!
//! A *scan* reads the hour of one log. It has a *cutoff*, which lies so far back that every row which finished by then
//! is stored as finished. The rows that finished since the previous scan's cutoff are added to the *settled* counts,
//! once and for all, and may then expire. The rows that finish later are *unsettled*, and each scan counts them anew. A
//! log is *open* until a scan has found no unsettled row, and no further row can come.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::counts::hour::Hour;
use crate::counts::summary::RowSummary;
use crate::counts::{Counts, Usage};
use crate::planted::is_bug_planted;
use crate::timing::{FIRST_COUNT_AFTER, FIRST_COUNT_SPREAD, LONGEST_RECOUNT_WAIT, STORED_WITHIN, STRAGGLER_WAIT};
use crate::value::ids::{AccountId, Seq, SubscriptionId, Tenant, Uid};
use crate::value::time::{Time, hours};

const SHORTEST_RECOUNT_WAIT: Duration = hours(1);
/// An hour that is still open is counted again after this many times its age.
const RECOUNT_FACTOR: u32 = 3;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct AccountHour {
    pub tenant: Tenant,
    pub account: AccountId,
    pub hour: Hour,
    /// When the sweeper counts the hour next. `None` once its feed is counted and no log is open.
    pub due_at: Option<Time>,
    /// Whether the hour's items may be in any shard.
    pub is_sharded: bool,
    pub feed: FeedCount,
    pub logs: BTreeMap<Uid, LogCount>,
}

/// The count of an hour's events. It is made once, and may take several sweeps.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct FeedCount {
    pub events: u64,
    /// The last position that has been counted, while the count is under way.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after: Option<Seq>,
    pub is_done: bool,
}

/// The counts of one log's rows in one hour.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LogCount {
    pub subscription: SubscriptionId,
    /// Only a scan with this cutoff or a later one can close the log, since rows may still be added. `None` once the
    /// log is closed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    open_until: Option<Time>,
    /// The cutoff of the last scan.
    settled_through: Time,
    #[serde(default, skip_serializing_if = "Counts::is_empty")]
    settled: Counts,
    #[serde(default, skip_serializing_if = "Counts::is_empty")]
    unsettled: Counts,
    /// The scan that is under way.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    scan: Option<Scan>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Scan {
    /// [`Time::MAX`] for the last scan of a log that is about to be erased.
    cutoff: Time,
    /// The scan has read the log up to here.
    after: Option<Seq>,
    settled: Counts,
    unsettled: Counts,
    /// How many rows could not be decoded.
    unreadable: u64,
}

/// What a writer is about to add to one hour of an account.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Booking {
    pub hour: Hour,
    /// The logs that get rows. There are none for an event that matched no subscription.
    pub logs: BTreeMap<Uid, SubscriptionId>,
    pub is_sharded: bool,
}

impl Booking {
    pub fn of(hour: Hour) -> Self {
        Self { hour, logs: BTreeMap::new(), is_sharded: false }
    }

    /// Whether this booking, once it is stored, makes `other` needless `now`.
    pub fn covers(&self, other: &Self, now: Time) -> bool {
        self.hour == other.hour
            && !self.is_late(now)
            && (self.is_sharded || !other.is_sharded)
            && other.logs.keys().all(|log| self.logs.contains_key(log))
    }

    /// Whether the hour is over, so that a count may have begun.
    pub fn is_late(&self, now: Time) -> bool {
        now > self.hour.end()
    }

    /// Whether rows that were booked at `booked_at`, and are stored only `now`, may have been missed by a count.
    pub fn has_lapsed(&self, booked_at: Time, now: Time) -> bool {
        now > booked_at.max(self.hour.end()) + STRAGGLER_WAIT
    }
}

/// When an hour of `tenant` is first counted. Each tenant has a moment of its own, which spreads the work.
pub fn first_count_at(tenant: &Tenant, hour: Hour) -> Time {
    let random = u64::from_str_radix(&tenant.as_str()[..8], 16).expect("checked to be hex");
    hour.end() + FIRST_COUNT_AFTER + Duration::from_millis(random % FIRST_COUNT_SPREAD.as_millis() as u64)
}

impl AccountHour {
    pub fn new(tenant: &Tenant, account: &AccountId, hour: Hour) -> Self {
        Self {
            tenant: tenant.clone(),
            account: account.clone(),
            hour,
            due_at: Some(first_count_at(tenant, hour)),
            is_sharded: false,
            feed: FeedCount::default(),
            logs: BTreeMap::new(),
        }
    }

    /// Makes sure that a count will meet the rows of `booking`, if they are stored within [`STORED_WITHIN`] of `now`.
    pub fn book(&mut self, booking: &Booking, now: Time) {
        let open_until = self.hour.end().max(now);
        self.is_sharded |= booking.is_sharded;
        for (uid, subscription) in &booking.logs {
            let log = self.logs.entry(uid.clone()).or_insert_with(|| LogCount::new(subscription));
            let has_had_last_scan = log.settled_through == Time::MAX;
            if !has_had_last_scan {
                log.open_until = log.open_until.max(Some(open_until));
            }
        }
        if self.is_counted() && !booking.logs.is_empty() {
            let soon = open_until + FIRST_COUNT_AFTER;
            self.due_at = Some(self.due_at.map_or(soon, |due_at| due_at.min(soon)));
        }
    }

    /// All that needs no further booking while the hour lasts.
    pub fn booked(&self) -> Booking {
        let logs = self.logs.iter().map(|(uid, log)| (uid.clone(), log.subscription.clone()));
        Booking { hour: self.hour, logs: logs.collect(), is_sharded: self.is_sharded }
    }

    /// Whether the hour has had its first count.
    pub fn is_counted(&self) -> bool {
        self.due_at != Some(first_count_at(&self.tenant, self.hour))
    }

    /// Starts a scan of each open log, unless an earlier sweep has begun the count.
    pub fn start_count(&mut self, now: Time) {
        let has_begun = self.logs.values().any(|log| log.is_being_scanned() && !log.is_last_scan());
        if !has_begun {
            self.logs.values_mut().for_each(|log| log.start_scan(now));
        }
    }

    /// Books the next count, if one is needed. Call when every open log has just been scanned.
    pub fn finish_count(&mut self, now: Time) {
        let wait = (now.since(self.hour.end()) * RECOUNT_FACTOR).clamp(SHORTEST_RECOUNT_WAIT, LONGEST_RECOUNT_WAIT);
        self.due_at = self.logs.values().any(LogCount::is_open).then_some(now + wait);
    }

    /// The counts of all logs, or of those of the subscriptions that have had the id `subscription`.
    pub fn counts(&self, subscription: Option<&SubscriptionId>) -> Counts {
        let logs = self.logs.values().filter(|log| subscription.is_none_or(|id| log.subscription == *id));
        logs.flat_map(|log| [&log.settled, &log.unsettled]).sum()
    }

    pub fn usage(&self) -> Usage {
        let Counts { deliveries, attempts, .. } = self.counts(None);
        Usage { events: self.feed.events, deliveries, attempts }
    }

    /// Whether a count still needs the row of `log` with this summary.
    pub fn needs(&self, log: &Uid, summary: &RowSummary) -> bool {
        // An attempt that was under way can leave a second summary, with a somewhat later time.
        let is_settled =
            |log: &LogCount| summary.finished_at.is_some_and(|at| at + STORED_WITHIN <= log.settled_through);
        self.logs.get(log).is_none_or(|log| log.is_open() && !is_settled(log))
    }
}

impl LogCount {
    fn new(subscription: &SubscriptionId) -> Self {
        Self {
            subscription: subscription.clone(),
            open_until: None,
            settled_through: Time::MIN,
            settled: Counts::default(),
            unsettled: Counts::default(),
            scan: None,
        }
    }

    pub fn is_open(&self) -> bool {
        self.open_until.is_some()
    }

    pub fn is_being_scanned(&self) -> bool {
        self.scan.is_some()
    }

    /// Whether the scan under way is the last, since the log is about to be erased.
    pub fn is_last_scan(&self) -> bool {
        self.scan.as_ref().is_some_and(|scan| scan.cutoff == Time::MAX)
    }

    /// Starts a scan, if the log is open and none is under way.
    fn start_scan(&mut self, now: Time) {
        if self.is_open() && self.scan.is_none() {
            let margin = if is_bug_planted("a count's cutoff is the present") { Duration::ZERO } else { STORED_WITHIN };
            self.scan = Some(Scan::new((now - margin).max(self.settled_through)));
        }
    }

    /// Starts the scan that settles every row, if the log is open. Call only when nothing writes to the log any more.
    pub fn start_last_scan(&mut self) {
        if self.is_open() && !self.is_last_scan() {
            self.scan = Some(Scan::new(Time::MAX));
        }
    }

    /// How far the scan under way has read the log.
    pub fn scanned_to(&self) -> Option<&Seq> {
        self.scan.as_ref()?.after.as_ref()
    }

    /// Adds the next rows to the scan under way. `reached` is where they end, or `None` at the end of the hour.
    pub fn add_to_scan(&mut self, rows: Vec<RowSummary>, unreadable: u64, reached: Option<Seq>) {
        let Some(mut scan) = self.scan.take() else { return };
        for row in rows {
            match row.finished_at {
                Some(at) if at <= self.settled_through && !is_bug_planted("a settled row is counted again") => {}
                Some(at) if at <= scan.cutoff => row.add_to(&mut scan.settled),
                None if scan.cutoff == Time::MAX => row.failed_if_waiting().add_to(&mut scan.settled),
                _ => row.add_to(&mut scan.unsettled),
            }
        }
        scan.unreadable += unreadable;

        match reached {
            Some(_) => self.scan = Some(Scan { after: reached, ..scan }),
            None => self.end_scan(scan),
        }
    }

    fn end_scan(&mut self, scan: Scan) {
        self.unsettled = scan.unsettled;
        if scan.unreadable > 0 && scan.cutoff != Time::MAX {
            // Such a row may have finished before the cutoff. So nothing is settled until it can be read.
            self.unsettled += &scan.settled;
            return;
        }

        self.settled += &scan.settled;
        self.settled_through = scan.cutoff;
        if self.unsettled.is_empty() {
            self.open_until.take_if(|until| *until <= scan.cutoff);
        }
    }
}

impl Scan {
    fn new(cutoff: Time) -> Self {
        Self { cutoff, after: None, settled: Counts::default(), unsettled: Counts::default(), unreadable: 0 }
    }
}

#[cfg(test)]
mod tests;
