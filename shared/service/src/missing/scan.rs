//! Scans a subscription's gap, oldest first, reading the feed and the log side by side.
//!
//! A *place* is a seq in the feed or the log. An event's first delivery has the event's own place. So the log, which is
//! cheap to read, settles most events. Only an event whose row has failed, or that has no row, is looked up.
//!
//! A place is *open* if it has a missing event or a waiting delivery, and otherwise *settled*. The gap can be narrowed
//! up to the first open place.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::future::try_join_all;
use surehook_core::account::Account;
use surehook_core::account::policy::Policy;
use surehook_core::delivery::Delivery;
use surehook_core::event::FeedEntry;
use surehook_core::event::history::History;
use surehook_core::subscription::gap::Extent;
use surehook_core::subscription::missing::Trace;
use surehook_core::subscription::{Subscription, gap};
use surehook_core::value::ids::{EventId, EventType, Seq, SubscriptionId};
use surehook_core::value::time::{Time, seconds};
use surehook_store::clock::Deadline;
use surehook_store::error::Result;
use surehook_store::repo;
use surehook_store::repo::lists::RangeRead;

use crate::budget::{POINTER_UNITS, ROW_UNITS, ReadBudget, event_units};
use crate::context::Context;
use crate::missing::trace;
use crate::missing::trace::FirstRow;
use crate::paging::TimeRange;

/// The most feed entries, and the most rows, that one read fetches.
const MAX_READ_SIZE: u64 = 250;
/// A read fetches one item for every so many units of the scan's budget, so that a small budget makes small reads.
const BUDGET_UNITS_PER_ITEM: u64 = 8;
/// A scan stops after this long, even if its budget is not spent.
const MAX_SCAN_TIME: Duration = seconds(8);

/// The result of counting a subscription's missing events.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct MissingCounts {
    /// How many events are missing.
    pub missing: u64,
    /// How many deliveries wait for a retry.
    pub waiting: u64,
    /// False if the count stopped at its budget or its time limit. The numbers are then lower bounds.
    pub is_complete: bool,
}

impl MissingCounts {
    pub const NONE: Self = Self { missing: 0, waiting: 0, is_complete: true };
}

pub struct MissingEvent {
    pub subscription: SubscriptionId,
    pub id: EventId,
    pub kind: EventType,
    pub published_at: Time,
    /// False if the event has had no delivery: it came while the subscription was off, and was never resent.
    pub has_failed: bool,
    /// The position of the event's feed entry.
    place: Seq,
}

/// Where a scan may stop before its budget is spent.
#[derive(Clone, Copy)]
pub(crate) enum Goal {
    /// At the end of the gap.
    All,
    /// Once the scan has found more than this many missing events.
    MoreEventsThan(usize),
    /// At the first place that has a missing event or a waiting delivery.
    FirstOpen,
}

/// What the feed and the log have at one place.
struct ScanPlace {
    at: Seq,
    entry: Option<FeedEntry>,
    row: Option<Delivery>,
    /// The history of the entry's event, if the event had to be looked up and was found.
    history: Option<History>,
}

impl ScanPlace {
    fn get_or_insert<'p>(places: &'p mut BTreeMap<Seq, Self>, at: &Seq) -> &'p mut Self {
        places.entry(at.clone()).or_insert_with(|| Self { at: at.clone(), entry: None, row: None, history: None })
    }
}

/// Whether a place is settled, or why it is open.
enum PlaceVerdict {
    Settled,
    Waiting,
    Missing(MissingEvent),
}

/// A scan of one subscription's gap, with what it has found so far.
pub(crate) struct GapScan<'a> {
    /// A context with its own count of read units, so that scans that run side by side each keep their own budget.
    cx: Context,
    account: &'a Account,
    subscription: &'a Subscription,
    policy: &'a Policy,
    budget: ReadBudget,
    /// How many feed entries, and how many rows, one read fetches.
    read_size: usize,
    began: Time,
    /// The part of the feed and the log that is to be scanned.
    extent: Extent,
    /// The last place that has been judged.
    reached: Seq,
    /// Whether the scan has come to the end of `extent`.
    is_complete: bool,
    /// The last place before the first open place.
    settled_to: Seq,
    /// The first place that has a missing event or a waiting delivery.
    first_open: Option<Seq>,
    events: Vec<MissingEvent>,
    waiting: u64,
}

impl<'a> GapScan<'a> {
    /// Prepares a scan with a read budget of `units`. Returns `None` if the subscription has no gap.
    pub(crate) fn new(
        cx: &Context,
        account: &'a Account,
        subscription: &'a Subscription,
        policy: &'a Policy,
        units: u64,
    ) -> Option<Self> {
        let cx = cx.metered();
        let began = cx.now();
        let extent = gap::extent(subscription, began)?;
        Some(Self {
            budget: ReadBudget::small(&cx.table, units),
            read_size: (units / BUDGET_UNITS_PER_ITEM).clamp(1, MAX_READ_SIZE) as usize,
            reached: extent.after.clone(),
            is_complete: false,
            settled_to: extent.after.clone(),
            first_open: None,
            events: Vec::new(),
            waiting: 0,
            cx,
            account,
            subscription,
            policy,
            began,
            extent,
        })
    }

    /// Limits the scan to `window`, and to the places past `after`.
    ///
    /// Such a scan skips a part of the gap, so its findings must not be used to narrow the gap.
    pub(crate) fn restrict_to(&mut self, window: TimeRange, after: Option<&Seq>) {
        self.reached = self.reached.clone().max(Seq::first_at(window.since));
        if let Some(after) = after {
            self.reached = self.reached.clone().max(after.clone());
        }
        self.extent.until = self.extent.until.min(window.until);
    }

    /// Scans until the gap ends, `goal` is reached, or the budget or the time runs out. It always makes some progress.
    pub(crate) async fn run(&mut self, goal: Goal) -> Result<()> {
        let deadline = Deadline::after(MAX_SCAN_TIME);
        let must_stop = |scan: &Self| scan.has_reached(goal) || scan.budget.is_spent() || deadline.has_passed();
        loop {
            let (mut places, is_last) = self.next_places().await?;

            // Places are first looked up and then judged. Both cost reads, so each is done in batches that fit the
            // budget.
            while !places.is_empty() {
                let len = self.batch_len(&places, |place| self.units_to_look_up(place));
                try_join_all(places[..len].iter_mut().map(|place| self.look_up(place)).collect::<Vec<_>>()).await?;
                let mut looked_up: Vec<_> = places.drain(..len).collect();

                while !looked_up.is_empty() {
                    let len = self.batch_len(&looked_up, |place| self.units_to_judge(place));
                    let batch: Vec<_> = looked_up.drain(..len).collect();
                    let verdicts =
                        try_join_all(batch.iter().map(|place| self.judge(place)).collect::<Vec<_>>()).await?;
                    for (place, verdict) in batch.iter().zip(verdicts) {
                        self.record(place, verdict);
                    }

                    let has_places_left = !places.is_empty() || !looked_up.is_empty();
                    if has_places_left && must_stop(self) {
                        return Ok(());
                    }
                }
            }

            self.is_complete = is_last;
            if is_last || must_stop(self) {
                return Ok(());
            }
        }
    }

    pub(crate) fn counts(&self) -> MissingCounts {
        MissingCounts { missing: self.events.len() as u64, waiting: self.waiting, is_complete: self.is_complete }
    }

    /// Returns up to `limit` of the missing events that were found, and the place after which there may be more.
    pub(crate) fn into_events(mut self, limit: usize) -> (Vec<MissingEvent>, Option<Seq>) {
        if self.events.len() > limit {
            self.events.truncate(limit);
            let last = self.events.last().map(|event| event.place.clone());
            return (self.events, last);
        }
        (self.events, (!self.is_complete).then_some(self.reached))
    }

    pub(crate) fn units_read(&self) -> u64 {
        self.cx.table.units_read()
    }

    /// Whether the scan stopped before the end of the gap without finding an open place.
    pub(crate) fn can_narrow_further(&self) -> bool {
        !self.is_complete && self.first_open.is_none()
    }

    /// Returns when the missing event that keeps the gap from narrowing was published. Returns `None` unless the first
    /// open place has a missing event.
    pub(crate) fn blocking_event_published_at(&self) -> Option<Time> {
        let first = self.events.first()?;
        (self.first_open.as_ref() == Some(&first.place)).then_some(first.published_at)
    }

    /// Whether [`narrow`](Self::narrow) would change the gap enough to be worth a write.
    pub(crate) fn is_worth_storing(&self) -> bool {
        let mut narrowed = self.subscription.clone();
        gap::open_if_unknown(&mut narrowed, self.began);
        self.narrow(&mut narrowed);

        let moves_start = self.settled_to > self.extent.after && narrowed.gap != self.subscription.gap;
        let closes_gap = gap::extent(&narrowed, self.began).is_none();
        moves_start || closes_gap || self.subscription.gap.is_unknown()
    }

    /// Cuts the places that the scan found to be settled from the start of the gap of `subscription`.
    pub(crate) fn narrow(&self, subscription: &mut Subscription) {
        let is_all_settled = self.is_complete && self.first_open.is_none();
        let settled_to = if is_all_settled { Seq::last_at(self.extent.until) } else { self.settled_to.clone() };
        gap::narrow(subscription, &self.extent, &settled_to, self.began);
    }

    fn has_reached(&self, goal: Goal) -> bool {
        match goal {
            Goal::All => false,
            Goal::MoreEventsThan(limit) => self.events.len() > limit,
            Goal::FirstOpen => self.first_open.is_some(),
        }
    }

    /// Reads the next places in their order, and says whether they are the last.
    ///
    /// The feed is read before the log. A publish writes its rows before its entry, so no entry is seen without its
    /// row.
    async fn next_places(&self) -> Result<(Vec<ScanPlace>, bool)> {
        let table = &self.cx.table;
        let after = Some(&self.reached);
        let until = self.extent.until;

        // A delivery can still wait when its event is past retention, so the log is read from further back.
        let retained_since = self.reached.time().max(self.began - self.policy.retention());
        let entries = repo::feed::list(table, self.account, retained_since, until, after)
            .in_pages_of(self.read_size)
            .take(self.read_size)
            .await?;
        let feed_end = entries.get(self.read_size - 1).map(|last| last.position.clone());

        let until = feed_end.as_ref().map_or(until, Seq::time);
        let range = RangeRead { since: self.reached.time(), until, descending: false, limit: self.read_size };
        let rows = repo::lists::rows(table, self.subscription, after, range).await?;
        let log_end = rows.get(self.read_size - 1).map(|last| last.id.seq.clone());

        let mut places: BTreeMap<Seq, ScanPlace> = BTreeMap::new();
        for entry in entries {
            let place = ScanPlace::get_or_insert(&mut places, &entry.position);
            place.entry = Some(entry.into_inner());
        }
        for row in rows {
            let place = ScanPlace::get_or_insert(&mut places, &row.id.seq);
            place.row = Some(row);
        }

        // A read that came back full may have more behind it. Only the places that both reads cover are whole.
        let end = feed_end.into_iter().chain(log_end).min();
        places.retain(|at, _| end.as_ref().is_none_or(|end| at <= end));
        Ok((places.into_values().collect(), end.is_none()))
    }

    /// Returns how many of `places` the budget has room for at once, and at least one. `max_units` gives the most that
    /// a place can cost.
    fn batch_len(&self, places: &[ScanPlace], max_units: impl Fn(&ScanPlace) -> u64) -> usize {
        let room = self.budget.room_for(1);
        let mut units = 0;
        let fits = |place: &&ScanPlace| {
            units += max_units(place);
            units <= room
        };
        places.iter().take_while(fits).count().max(1)
    }

    /// The most that [`look_up`](Self::look_up) costs for `place`.
    fn units_to_look_up(&self, place: &ScanPlace) -> u64 {
        self.entry_to_look_up(place).map_or(0, |entry| event_units(entry.bytes) + POINTER_UNITS)
    }

    /// The most that [`judge`](Self::judge) costs for `place`. For each delivery it may read the row and the pointer.
    fn units_to_judge(&self, place: &ScanPlace) -> u64 {
        let deliveries = place.history.as_ref().map_or(0, |history| history.deliveries(&self.subscription.uid).count());
        deliveries as u64 * (ROW_UNITS + 1)
    }

    /// Returns how `row` stood when the scan began. The time is fixed, so that a row cannot expire between two
    /// questions about it.
    fn trace(&self, row: &Delivery) -> Trace {
        Trace::of_row(row, self.subscription, self.policy, self.began)
    }

    /// Returns the feed entry at `place`, unless it is a ping or the row there shows that its event is not missing.
    fn entry_to_look_up<'p>(&self, place: &'p ScanPlace) -> Option<&'p FeedEntry> {
        let may_be_missing = place.row.as_ref().is_none_or(|row| self.trace(row).has_failed());
        place.entry.as_ref().filter(|entry| may_be_missing && !entry.hidden)
    }

    /// Reads the history of the event at `place` into the place, if that event may be missing.
    async fn look_up(&self, place: &mut ScanPlace) -> Result<()> {
        let Some(entry) = self.entry_to_look_up(place) else { return Ok(()) };
        let history =
            repo::history::for_subscription(&self.cx.table, &entry.tenant, &entry.event, &self.subscription.uid)
                .await?;
        place.history = history.filter(|history| history.event.is_listed_by(entry));
        Ok(())
    }

    /// Decides whether `place` is settled. For an event that was looked up, this reads what became of each delivery.
    async fn judge(&self, place: &ScanPlace) -> Result<PlaceVerdict> {
        let (Some(entry), Some(history)) = (&place.entry, &place.history) else {
            let is_waiting = place.row.as_ref().is_some_and(|row| self.trace(row).is_waiting());
            return Ok(if is_waiting { PlaceVerdict::Waiting } else { PlaceVerdict::Settled });
        };

        let Self { cx, subscription, policy, .. } = self;
        // The entry of a publish that was completed late has a later place than the event's first row.
        let is_at_first_row = entry.position == entry.event_seq;
        let first_row = if is_at_first_row { FirstRow::Read(place.row.as_ref()) } else { FirstRow::NotRead };
        let traces = trace::read_all(cx, history, first_row, subscription, policy).await?;
        Ok(if subscription.is_missing(&history.event, &traces, policy, cx.now()) {
            PlaceVerdict::Missing(MissingEvent {
                subscription: subscription.id.clone(),
                id: entry.event.clone(),
                kind: entry.kind.clone(),
                published_at: entry.event_seq.time(),
                has_failed: !traces.is_empty(),
                place: entry.position.clone(),
            })
        } else if traces.iter().any(Trace::is_waiting) {
            PlaceVerdict::Waiting
        } else {
            PlaceVerdict::Settled
        })
    }

    /// Adds the verdict on `place` to the scan's findings, and moves the scan past that place.
    fn record(&mut self, place: &ScanPlace, verdict: PlaceVerdict) {
        let at = &place.at;
        let waits = |row: &Delivery| row.waits_for_retry(self.subscription, self.policy, self.cx.now());
        self.waiting += u64::from(place.row.as_ref().is_some_and(waits));

        if self.first_open.is_none() {
            match verdict {
                PlaceVerdict::Settled => self.settled_to = at.clone(),
                PlaceVerdict::Waiting | PlaceVerdict::Missing(_) => self.first_open = Some(at.clone()),
            }
        }
        if let PlaceVerdict::Missing(event) = verdict {
            self.events.push(event);
        }
        self.reached = at.clone();
    }
}
