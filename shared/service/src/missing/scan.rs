//! A walk through a subscription's gap, oldest first, over the feed and the log side by side.
//!
//! An event's first delivery has the event's own place. So the log, which is cheap to read, settles most events.
//! Only one that failed or has no row is looked up.

use std::collections::BTreeMap;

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

use crate::budget::{ROW_UNITS, ReadBudget, event_units};
use crate::context::Context;
use crate::missing::trace;
use crate::missing::trace::FirstRow;
use crate::paging::TimeRange;

/// The most entries, and the most rows, that one step reads.
const STEP: u64 = 250;
/// The most that an event's latest pointers cost to read.
const POINTER_UNITS: u64 = 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Missing {
    pub missing: u64,
    /// The deliveries that wait for a retry.
    pub waiting: u64,
    /// False if the count stopped at its bound. The numbers are then lower bounds.
    pub is_complete: bool,
}

impl Missing {
    pub const NONE: Self = Self { missing: 0, waiting: 0, is_complete: true };
}

pub struct MissingEvent {
    pub subscription: SubscriptionId,
    pub id: EventId,
    pub kind: EventType,
    pub published_at: Time,
    /// False if it came while the subscription was off, and was never resent.
    pub has_failed: bool,
    place: Seq,
}

/// Where a walk may stop before its budget is spent.
#[derive(Clone, Copy)]
pub(crate) enum Goal {
    All,
    /// Once it has found so many missing events.
    Events(usize),
    /// At the first thing that is missing or waiting.
    FirstOpen,
}

/// What the feed and the log have at one place.
struct ScanPlace {
    at: Seq,
    entry: Option<FeedEntry>,
    row: Option<Delivery>,
    /// That of the entry's event, if it had to be looked up and is there.
    history: Option<History>,
}

impl ScanPlace {
    fn within<'p>(places: &'p mut BTreeMap<Seq, Self>, at: &Seq) -> &'p mut Self {
        places.entry(at.clone()).or_insert_with(|| Self { at: at.clone(), entry: None, row: None, history: None })
    }
}

enum Finding {
    Settled,
    Waiting,
    Missing(MissingEvent),
}

pub(crate) struct GapScan<'a> {
    /// With a meter of its own, so that walks can run side by side.
    cx: Context,
    account: &'a Account,
    subscription: &'a Subscription,
    policy: &'a Policy,
    budget: ReadBudget,
    step: usize,
    began: Time,
    extent: Extent,
    /// The last place that is done.
    reached: Seq,
    is_through: bool,
    /// The last place before the first that is missing or waiting.
    clear_to: Seq,
    first_open: Option<Seq>,
    events: Vec<MissingEvent>,
    waiting: u64,
}

impl<'a> GapScan<'a> {
    /// `None` if the subscription has no gap.
    pub(crate) fn new(
        cx: &Context,
        account: &'a Account,
        subscription: &'a Subscription,
        policy: &'a Policy,
        units: u64,
    ) -> Option<Self> {
        let (cx, began) = (cx.metered(), cx.now());
        let extent = gap::extent(subscription, began)?;
        Some(Self {
            budget: ReadBudget::small(&cx.table, units),
            step: (units / 8).clamp(1, STEP) as usize,
            reached: extent.after.clone(),
            is_through: false,
            clear_to: extent.after.clone(),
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

    /// For a list. The walk then says nothing about the gap.
    pub(crate) fn keep_within(&mut self, window: TimeRange, after: Option<&Seq>) {
        self.reached = self.reached.clone().max(Seq::first_at(window.since));
        self.reached = after.into_iter().fold(self.reached.clone(), |one, other| one.max(other.clone()));
        self.extent.until = self.extent.until.min(window.until);
    }

    pub(crate) async fn run(&mut self, goal: Goal) -> Result<()> {
        let deadline = Deadline::after(seconds(8));
        let must_stop = |scan: &Self| scan.has_reached(goal) || scan.budget.is_spent() || deadline.has_passed();
        loop {
            let (mut places, is_last) = self.next_places().await?;
            while !places.is_empty() {
                let amount = self.fitting(&places, |place| self.units_to_look_up(place));
                try_join_all(places[..amount].iter_mut().map(|place| self.look_up(place)).collect::<Vec<_>>()).await?;
                let mut looked_up = Vec::from_iter(places.drain(..amount));
                while !looked_up.is_empty() {
                    let amount = self.fitting(&looked_up, |place| self.units_to_judge(place));
                    let judged = Vec::from_iter(looked_up.drain(..amount));
                    let verdicts =
                        try_join_all(judged.iter().map(|place| self.judge(place)).collect::<Vec<_>>()).await?;
                    judged.iter().zip(verdicts).for_each(|(place, verdict)| self.record(place, verdict));
                    if places.len() + looked_up.len() > 0 && must_stop(self) {
                        return Ok(());
                    }
                }
            }
            self.is_through = is_last;
            if is_last || must_stop(self) {
                return Ok(());
            }
        }
    }

    pub(crate) fn missing(&self) -> Missing {
        Missing { missing: self.events.len() as u64, waiting: self.waiting, is_complete: self.is_through }
    }

    /// Up to `most` of the events that it has found, and the place after which there may be more.
    pub(crate) fn into_events(mut self, most: usize) -> (Vec<MissingEvent>, Option<Seq>) {
        if self.events.len() > most {
            self.events.truncate(most);
            let last = self.events.last().map(|event| event.place.clone());
            return (self.events, last);
        }
        (self.events, (!self.is_through).then_some(self.reached))
    }

    pub(crate) fn units_read(&self) -> u64 {
        self.cx.table.units_read()
    }

    /// Whether it stopped only because of its budget, with nothing open so far.
    pub(crate) fn can_narrow_further(&self) -> bool {
        !self.is_through && self.first_open.is_none()
    }

    /// When the first thing that is open was published, if that is a missing event.
    pub(crate) fn stuck_at_missing(&self) -> Option<Time> {
        let first = self.events.first()?;
        (self.first_open.as_ref() == Some(&first.place)).then_some(first.published_at)
    }

    /// Whether [`narrow`](Self::narrow) is worth a write.
    pub(crate) fn has_news(&self) -> bool {
        let mut narrowed = self.subscription.clone();
        gap::open_if_unknown(&mut narrowed, self.began);
        self.narrow(&mut narrowed);
        let has_passed_some = self.clear_to > self.extent.after && narrowed.gap != self.subscription.gap;
        has_passed_some || self.subscription.gap.is_unknown() || gap::extent(&narrowed, self.began).is_none()
    }

    pub(crate) fn narrow(&self, subscription: &mut Subscription) {
        let is_all_clear = self.is_through && self.first_open.is_none();
        let clear_to = if is_all_clear { Seq::last_at(self.extent.until) } else { self.clear_to.clone() };
        gap::narrow(subscription, &self.extent, &clear_to, self.began);
    }

    fn has_reached(&self, goal: Goal) -> bool {
        match goal {
            Goal::All => false,
            Goal::Events(most) => self.events.len() > most,
            Goal::FirstOpen => self.first_open.is_some(),
        }
    }

    /// The next places in their order, and whether they are the last.
    /// The feed is read first, since a publish writes its rows before its entry.
    async fn next_places(&self) -> Result<(Vec<ScanPlace>, bool)> {
        let (table, after, until) = (&self.cx.table, Some(&self.reached), self.extent.until);
        // A delivery can still wait when its event is past retention, so the log is read from further back.
        let retained_since = self.reached.time().max(self.began - self.policy.retention());
        let entries = repo::feed::list(table, self.account, retained_since, until, after)
            .in_pages_of(self.step)
            .take(self.step)
            .await?;
        let feed_end = entries.get(self.step - 1).map(|last| last.position.clone());
        let until = feed_end.as_ref().map_or(until, Seq::time);
        let range = RangeRead { since: self.reached.time(), until, descending: false, most: self.step };
        let rows = repo::lists::rows(table, self.subscription, after, range).await?;
        let log_end = rows.get(self.step - 1).map(|last| last.id.seq.clone());

        let mut places: BTreeMap<Seq, ScanPlace> = BTreeMap::new();
        for entry in entries {
            let place = ScanPlace::within(&mut places, &entry.position);
            place.entry = Some(entry.into_inner());
        }
        for row in rows {
            let place = ScanPlace::within(&mut places, &row.id.seq);
            place.row = Some(row);
        }
        let end = feed_end.into_iter().chain(log_end).min();
        places.retain(|at, _| end.as_ref().is_none_or(|end| at <= end));
        Ok((places.into_values().collect(), end.is_none()))
    }

    /// How many of `places` the budget has room for at once, and at least one.
    fn fitting(&self, places: &[ScanPlace], most_units: impl Fn(&ScanPlace) -> u64) -> usize {
        let (room, mut units) = (self.budget.room_for(1), 0);
        let fits = |place: &&ScanPlace| {
            units += most_units(place);
            units <= room
        };
        places.iter().take_while(fits).count().max(1)
    }

    fn units_to_look_up(&self, place: &ScanPlace) -> u64 {
        self.to_look_up(place).map_or(0, |entry| event_units(entry.bytes) + POINTER_UNITS)
    }

    /// Each delivery may take its row and its pointer.
    fn units_to_judge(&self, place: &ScanPlace) -> u64 {
        let deliveries = place.history.as_ref().map_or(0, |history| history.deliveries(&self.subscription.uid).count());
        deliveries as u64 * (ROW_UNITS + 1)
    }

    /// As of the walk's start, so that a row does not grow too old between two questions about it.
    fn trace(&self, row: &Delivery) -> Trace {
        Trace::of_row(row, self.subscription, self.policy, self.began)
    }

    /// The event at `place`, unless the log has said enough about it.
    fn to_look_up<'p>(&self, place: &'p ScanPlace) -> Option<&'p FeedEntry> {
        let may_be_missing = place.row.as_ref().is_none_or(|row| self.trace(row).has_failed());
        place.entry.as_ref().filter(|entry| may_be_missing && !entry.ping)
    }

    async fn look_up(&self, place: &mut ScanPlace) -> Result<()> {
        let Some(entry) = self.to_look_up(place) else { return Ok(()) };
        let history =
            repo::history::recent(&self.cx.table, &entry.tenant, &entry.event, &self.subscription.uid).await?;
        place.history = history.filter(|history| history.event.is_listed_by(entry));
        Ok(())
    }

    async fn judge(&self, place: &ScanPlace) -> Result<Finding> {
        let Some((entry, history)) = place.entry.as_ref().zip(place.history.as_ref()) else {
            let is_waiting = place.row.as_ref().is_some_and(|row| self.trace(row).is_waiting());
            return Ok(if is_waiting { Finding::Waiting } else { Finding::Settled });
        };
        let Self { cx, subscription, policy, .. } = self;
        let is_in_place = entry.position == entry.event_seq;
        let first_row = if is_in_place { FirstRow::Read(place.row.as_ref()) } else { FirstRow::NotRead };
        let traces = trace::read_all(cx, history, first_row, subscription, policy).await?;
        Ok(if subscription.lacks(&history.event, &traces, policy, cx.now()) {
            Finding::Missing(MissingEvent {
                subscription: subscription.id.clone(),
                id: entry.event.clone(),
                kind: entry.kind.clone(),
                published_at: entry.event_seq.time(),
                has_failed: !traces.is_empty(),
                place: entry.position.clone(),
            })
        } else if traces.iter().any(Trace::is_waiting) {
            Finding::Waiting
        } else {
            Finding::Settled
        })
    }

    fn record(&mut self, place: &ScanPlace, verdict: Finding) {
        let at = &place.at;
        let waits = |row: &Delivery| row.waits_for_retry(self.subscription, self.policy, self.cx.now());
        self.waiting += u64::from(place.row.as_ref().is_some_and(waits));
        match (&self.first_open, &verdict) {
            (None, Finding::Settled) => self.clear_to = at.clone(),
            (None, _) => self.first_open = Some(at.clone()),
            (Some(_), _) => {}
        }
        if let Finding::Missing(event) = verdict {
            self.events.push(event);
        }
        self.reached = at.clone();
    }
}
