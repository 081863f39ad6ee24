//! How events stand at subscriptions: one subscription's events, and one event's subscriptions.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard};

use futures::future::try_join_all;
use surehook_core::account::policy::Policy;
use surehook_core::delivery::Delivery;
use surehook_core::delivery::standing::{Standing, deciding};
use surehook_core::event::Event;
use surehook_core::event::filter::EventFilter;
use surehook_core::event::history::{History, Pointer};
use surehook_core::subscription::Subscription;
use surehook_core::value::ids::{DeliveryId, EventId, Seq, SubscriptionId};
use surehook_store::repo;

use crate::budget::{HISTORY_UNITS, ROW_UNITS};
use crate::caller::Caller;
use crate::context::Context;
use crate::failure::Result;
use crate::hold;
use crate::paging::{Continuation, Page, PageRequest, TimeRange, TwoWayPage};

/// How many of an event's latest resends to one subscription say how it stands there.
const TELLING_RESENDS: usize = 25;
/// The most that those resends cost to read, with their pointers and the first delivery.
const RESENDS_UNITS: u64 = 5 + (TELLING_RESENDS as u64 + 1) * ROW_UNITS;

/// An event, with the row that says how it stands.
pub struct SentEvent {
    pub event: Event,
    pub row: Delivery,
}

/// The rows of an event at one subscription, as the log shows them.
pub(crate) async fn rows_of_event(
    cx: &Context,
    history: &History,
    subscription: &Subscription,
    policy: &Policy,
) -> surehook_store::error::Result<Vec<Delivery>> {
    logged(cx, &Vec::from_iter(history.deliveries(&subscription.uid)), subscription, policy).await
}

/// Those of `ids` that the log of `subscription` shows.
async fn logged(
    cx: &Context,
    ids: &[DeliveryId],
    subscription: &Subscription,
    policy: &Policy,
) -> surehook_store::error::Result<Vec<Delivery>> {
    let rows = repo::deliveries::get_all(&cx.table, &subscription.tenant, ids).await?.into_iter();
    Ok(rows.filter_map(|row| row.into_inner().as_logged(subscription, policy, cx.now())).collect())
}

/// Reads for one page of a subscription's events. An event has a row for each resend, so it remembers what it has read.
struct SentReader<'a> {
    caller: &'a Caller,
    subscription: &'a Subscription,
    known: Mutex<KnownRows>,
}

#[derive(Default)]
struct KnownRows {
    /// `None` for a row that the log does not show.
    rows: HashMap<DeliveryId, Option<Delivery>>,
    /// By an event's seq: its earliest row, or `None` if it is not listed.
    earliest: HashMap<Seq, Option<DeliveryId>>,
}

impl SentReader<'_> {
    fn known(&self) -> MutexGuard<'_, KnownRows> {
        self.known.lock().expect("never poisoned")
    }

    /// Takes in `rows` as they are stored, and returns those that the log shows.
    fn note(&self, rows: Vec<Delivery>) -> Vec<Delivery> {
        let now = self.caller.cx.now();
        let note = |row: Delivery| {
            let id = row.id.clone();
            let shown = row.as_logged(self.subscription, &self.caller.policy, now);
            self.known().rows.insert(id, shown.clone());
            shown
        };
        rows.into_iter().filter_map(note).collect()
    }

    /// Those of `ids` that the log shows.
    async fn rows(&self, ids: &[DeliveryId]) -> Result<Vec<Delivery>> {
        let unread: Vec<DeliveryId> = ids.iter().filter(|id| !self.known().rows.contains_key(id)).cloned().collect();
        let read = logged(&self.caller.cx, &unread, self.subscription, &self.caller.policy).await?;
        let mut known = self.known();
        known.rows.extend(unread.into_iter().map(|id| (id, None)));
        known.rows.extend(read.into_iter().map(|row| (row.id.clone(), Some(row))));
        Ok(ids.iter().filter_map(|id| known.rows[id].clone()).collect())
    }

    /// The event of `row`, if `row` is its earliest.
    async fn sent_at(&self, row: &Delivery) -> Result<Option<SentEvent>> {
        let uid = &self.subscription.uid;
        let is_known_to_be_later =
            self.known().earliest.get(&row.event_seq).is_some_and(|earliest| earliest.as_ref() != Some(&row.id));
        if is_known_to_be_later {
            return Ok(None);
        }
        // The first delivery is much cheaper to read than the event.
        let first = DeliveryId { seq: row.event_seq.clone(), subscription: uid.clone() };
        if first != row.id && !self.rows(&[first]).await?.is_empty() {
            return Ok(None);
        }
        let history = repo::history::recent(&self.caller.cx.table, &row.tenant, &row.event, uid).await?;
        let withheld = hold::withholding::withheld(self.caller).await?;
        let is_listed = |found: &History| {
            found.event.seq == row.event_seq && hold::withholding::is_listed(self.caller, &found.event, &withheld)
        };
        let history = history.filter(is_listed);
        let ids: Vec<DeliveryId> = history.iter().flat_map(|history| history.deliveries(uid)).collect();
        let rows = self.rows(&ids).await?;
        let earliest = rows.iter().map(|row| row.id.clone()).min();
        self.known().earliest.insert(row.event_seq.clone(), earliest.clone());
        if earliest.as_ref() != Some(&row.id) {
            return Ok(None);
        }
        Ok(history.zip(deciding(&rows)).map(|(history, row)| SentEvent { event: history.event, row: row.clone() }))
    }
}

/// Each event stands at its earliest row, so that sending it again does not move it.
pub async fn sent_to(
    caller: &Caller,
    subscription: &Subscription,
    request: &PageRequest<Seq>,
    window: TimeRange,
    filter: &EventFilter,
    standing: Option<Standing>,
) -> Result<TwoWayPage<SentEvent, Seq>> {
    let budget = &caller.read_budget();
    let reader = &SentReader { caller, subscription, known: Mutex::default() };
    let read = |window: TimeRange, past: Option<Seq>, size| async move {
        let rows =
            repo::lists::rows(&caller.cx.table, subscription, past.as_ref(), window.range(request, size)).await?;
        let mut reached = rows.last().filter(|_| rows.len() == size).map(|row| row.id.seq.clone());
        let mut rows = reader.note(rows);
        rows.retain(|row| filter.may_take(&row.kind, &row.channels));
        let mut found = Vec::new();
        for some in budget.batches(&rows, HISTORY_UNITS + RESENDS_UNITS) {
            found.extend(try_join_all(some.iter().map(|row| reader.sent_at(row)).collect::<Vec<_>>()).await?);
        }
        if found.len() < rows.len() {
            reached = Some(rows[found.len() - 1].id.seq.clone());
        }
        let is_wanted =
            |sent: &SentEvent| filter.takes(&sent.event) && standing.is_none_or(|own| own == sent.row.standing());
        Ok(Page { items: found.into_iter().flatten().filter(is_wanted).collect(), next: reached })
    };
    request.fill_by_time(budget, (window, caller.cx.now()), |sent| sent.row.created_at(), read).await
}

/// Where [`sent_to`] lists the event with `id`, or did.
pub async fn position_at(caller: &Caller, subscription: &Subscription, id: &EventId) -> Result<Option<Seq>> {
    let history = repo::history::recent(&caller.cx.table, &subscription.tenant, id, &subscription.uid).await?;
    let Some(history) = history else { return Ok(None) };
    let in_log =
        rows_of_event(&caller.cx, &history, subscription, &caller.policy).await?.into_iter().map(|row| row.id).min();
    Ok(in_log.or_else(|| history.deliveries(&subscription.uid).min()).map(|id| id.seq))
}

/// The subscriptions that have rows for `event`, each with the row that says how it stands there.
pub async fn destinations_of(
    caller: &Caller,
    event: &Event,
    request: &PageRequest<SubscriptionId>,
) -> Result<TwoWayPage<(Subscription, Delivery), SubscriptionId>> {
    let subscriptions = request.ahead_in(caller.subscriptions().await?, |one| one.id.clone());
    let all_pointers = repo::lists::pointers_if_few(&caller.cx.table, event).await?;
    let budget = caller.read_budget();
    let mut rows = Vec::new();
    for some in budget.batches(&subscriptions, RESENDS_UNITS) {
        let reading: Vec<_> =
            some.iter().map(|one| deciding_row(caller, event, one, all_pointers.as_deref())).collect();
        rows.extend(try_join_all(reading).await?);
        if rows.iter().flatten().count() > request.limit {
            break;
        }
    }
    let reached = (rows.len() < subscriptions.len()).then(|| subscriptions[rows.len() - 1].id.clone());
    let found = subscriptions.into_iter().zip(rows).filter_map(|(one, row)| Some((one.into_inner(), row?)));
    Ok(match (TwoWayPage::of(found, request.limit), reached) {
        (TwoWayPage { items, next: None }, Some(reached)) => {
            TwoWayPage { items, next: Some(Continuation::Past(reached)) }
        }
        (page, _) => page,
    })
}

/// `all_pointers` are those of `event`, if they have been read.
async fn deciding_row(
    caller: &Caller,
    event: &Event,
    subscription: &Subscription,
    all_pointers: Option<&[Pointer]>,
) -> Result<Option<Delivery>> {
    let uid = &subscription.uid;
    let pointers = match all_pointers {
        Some(all) => all.to_vec(),
        None => repo::history::pointers(&caller.cx.table, &event.tenant, &event.id, uid, None, TELLING_RESENDS).await?,
    };
    let ids: Vec<DeliveryId> = event.deliveries(&pointers, uid).collect();
    Ok(deciding(&logged(&caller.cx, &ids, subscription, &caller.policy).await?).cloned())
}
