//! How events stand at subscriptions: the events of one subscription, and the subscriptions of one event.
//!
//! An event can have several rows at a subscription: its first delivery and its resends. The [*deciding* row](deciding)
//! among them says how the event stands there.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard};

use async_recursion::async_recursion as boxed;
use futures::future::try_join_all;
use surehook_core::account::policy::Policy;
use surehook_core::delivery::Delivery;
use surehook_core::delivery::standing::{Standing, deciding_row};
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
use crate::paging::{Continuation, ListPage, PageRequest, TimeRange, TwoWayPage};

/// How many of an event's latest resends to one subscription are read to decide how the event stands there.
const DECIDING_RESENDS: usize = 25;
/// The most that [`DECIDING_RESENDS`] resends cost to read, with their pointers and the first delivery.
const RESENDS_UNITS: u64 = 5 + (DECIDING_RESENDS as u64 + 1) * ROW_UNITS;

/// An event, with the row that decides how it stands at a subscription.
pub struct SentEvent {
    pub event: Event,
    pub row: Delivery,
}

/// Reads one page of a subscription's events. A page can meet an event once for each of its rows, so the reader caches
/// what it has read.
struct SentEventReader<'a> {
    caller: &'a Caller,
    subscription: &'a Subscription,
    cache: Mutex<RowCache>,
}

#[derive(Default)]
struct RowCache {
    /// The rows that have been read. `None` stands for a row that the log does not show.
    rows: BTreeMap<DeliveryId, Option<Delivery>>,
    /// The earliest row of each event, by the event's seq. `None` stands for an event that is not listed.
    earliest: BTreeMap<Seq, Option<DeliveryId>>,
}

impl SentEventReader<'_> {
    fn cache(&self) -> MutexGuard<'_, RowCache> {
        self.cache.lock().expect("never poisoned")
    }

    /// Caches `rows`, which are as they are stored. Returns the rows that the log shows, as it shows them.
    fn remember(&self, rows: Vec<Delivery>) -> Vec<Delivery> {
        let now = self.caller.cx.now();
        let mut shown_rows = Vec::new();
        for row in rows {
            let id = row.id.clone();
            let shown = row.as_logged(self.subscription, &self.caller.policy, now);
            self.cache().rows.insert(id, shown.clone());
            shown_rows.extend(shown);
        }
        shown_rows
    }

    /// Returns the rows `ids` that the log shows. It reads only the rows that are not cached.
    async fn rows(&self, ids: &[DeliveryId]) -> Result<Vec<Delivery>> {
        let unread: Vec<DeliveryId> = ids.iter().filter(|id| !self.cache().rows.contains_key(id)).cloned().collect();
        let read = read_shown(&self.caller.cx, &unread, self.subscription, &self.caller.policy).await?;

        let mut cache = self.cache();
        cache.rows.extend(unread.into_iter().map(|id| (id, None)));
        cache.rows.extend(read.into_iter().map(|row| (row.id.clone(), Some(row))));
        Ok(ids.iter().filter_map(|id| cache.rows[id].clone()).collect())
    }

    /// Returns the event of `row` with its deciding row, if the event is listed and `row` is its earliest row.
    async fn event_listed_at(&self, row: &Delivery) -> Result<Option<SentEvent>> {
        let uid = &self.subscription.uid;
        let is_known_to_be_later =
            self.cache().earliest.get(&row.event_seq).is_some_and(|earliest| earliest.as_ref() != Some(&row.id));
        if is_known_to_be_later {
            return Ok(None);
        }

        // If the log shows the first delivery, a resend is not the earliest row. The first delivery is much cheaper to
        // read than the event.
        let first = DeliveryId { seq: row.event_seq.clone(), subscription_uid: uid.clone() };
        if first != row.id && !self.rows(&[first]).await?.is_empty() {
            return Ok(None);
        }

        let history = repo::history::for_subscription(&self.caller.cx.table, &row.tenant, &row.event, uid).await?;
        let withheld = hold::withholding::withheld(self.caller).await?;
        let is_listed = |found: &History| {
            found.event.seq == row.event_seq && hold::withholding::is_listed(self.caller, &found.event, &withheld)
        };
        let history = history.filter(is_listed);
        let ids: Vec<DeliveryId> = history.iter().flat_map(|history| history.deliveries(uid)).collect();
        let rows = self.rows(&ids).await?;

        let earliest = rows.iter().map(|row| row.id.clone()).min();
        self.cache().earliest.insert(row.event_seq.clone(), earliest.clone());
        if earliest.as_ref() != Some(&row.id) {
            return Ok(None);
        }
        let (Some(history), Some(deciding_row)) = (history, deciding_row(&rows)) else { return Ok(None) };
        Ok(Some(SentEvent { event: history.event, row: deciding_row.clone() }))
    }
}

/// Returns a page of the events that have rows in the log of `subscription`.
///
/// Each event is listed at its earliest row, so that resending an event does not move it.
#[boxed]
pub async fn sent_to(
    caller: &Caller,
    subscription: &Subscription,
    request: &PageRequest<Seq>,
    window: TimeRange,
    filter: &EventFilter,
    standing: Option<Standing>,
) -> Result<TwoWayPage<SentEvent, Seq>> {
    let budget = &caller.read_budget();
    let reader = &SentEventReader { caller, subscription, cache: Mutex::default() };
    let read_round = |window: TimeRange, past: Option<Seq>, size| async move {
        let range = window.to_read(request, size);
        let rows = repo::lists::rows(&caller.cx.table, subscription, past.as_ref(), range).await?;
        let may_have_more = rows.len() == size;
        let mut reached = if may_have_more { rows.last().map(|row| row.id.seq.clone()) } else { None };
        let mut rows = reader.remember(rows);
        rows.retain(|row| filter.may_match(&row.kind, &row.channels));

        let mut found = Vec::new();
        for batch in budget.batches(&rows, HISTORY_UNITS + RESENDS_UNITS) {
            let reads: Vec<_> = batch.iter().map(|row| reader.event_listed_at(row)).collect();
            found.extend(try_join_all(reads).await?);
        }
        // If the budget ran out, the round ends at the last row that was looked up.
        if found.len() < rows.len() {
            reached = Some(rows[found.len() - 1].id.seq.clone());
        }

        let is_wanted = |sent: &SentEvent| {
            filter.matches(&sent.event) && standing.is_none_or(|wanted| wanted == sent.row.standing())
        };
        Ok(ListPage { items: found.into_iter().flatten().filter(is_wanted).collect(), next: reached })
    };
    request.fill_by_time(budget, window, caller.cx.now(), |sent| sent.row.created_at(), read_round).await
}

/// Returns the place at which [`sent_to`] lists the event `id`, or listed it before its rows left the log.
#[boxed]
pub async fn position_at(caller: &Caller, subscription: &Subscription, id: &EventId) -> Result<Option<Seq>> {
    let history =
        repo::history::for_subscription(&caller.cx.table, &subscription.tenant, id, &subscription.uid).await?;
    let Some(history) = history else { return Ok(None) };
    let rows = rows_of_event(&caller.cx, &history, subscription, &caller.policy).await?;
    let earliest_in_log = rows.into_iter().map(|row| row.id).min();
    let earliest = earliest_in_log.or_else(|| history.deliveries(&subscription.uid).min());
    Ok(earliest.map(|id| id.seq))
}

/// Returns a page of the subscriptions that have rows for `event`, each with the event's deciding row there.
#[boxed]
pub async fn destinations_of(
    caller: &Caller,
    event: &Event,
    request: &PageRequest<SubscriptionId>,
) -> Result<TwoWayPage<(Subscription, Delivery), SubscriptionId>> {
    let subscriptions = request.sorted_ahead(caller.subscriptions().await?, |subscription| subscription.id.clone());
    let all_pointers = repo::lists::pointers_if_few(&caller.cx.table, event).await?;

    let budget = caller.read_budget();
    let mut rows = Vec::new();
    for batch in budget.batches(&subscriptions, RESENDS_UNITS) {
        let reads =
            batch.iter().map(|subscription| read_deciding_row(caller, event, subscription, all_pointers.as_deref()));
        rows.extend(try_join_all(reads.collect::<Vec<_>>()).await?);
        if rows.iter().flatten().count() > request.limit {
            break;
        }
    }
    let stopped_early = rows.len() < subscriptions.len();
    let reached = stopped_early.then(|| subscriptions[rows.len() - 1].id.clone());

    let found =
        subscriptions.into_iter().zip(rows).filter_map(|(subscription, row)| Some((subscription.into_inner(), row?)));
    let mut page = TwoWayPage::of(found, request.limit);
    if page.next.is_none() {
        page.next = reached.map(Continuation::Past);
    }
    Ok(page)
}

/// Reads the rows of the event of `history` at one subscription, as the log shows them.
pub(crate) async fn rows_of_event(
    cx: &Context,
    history: &History,
    subscription: &Subscription,
    policy: &Policy,
) -> surehook_store::error::Result<Vec<Delivery>> {
    let ids: Vec<DeliveryId> = history.deliveries(&subscription.uid).collect();
    read_shown(cx, &ids, subscription, policy).await
}

/// Reads the rows `ids` as the log of `subscription` shows them, and leaves out the rows that it does not show.
async fn read_shown(
    cx: &Context,
    ids: &[DeliveryId],
    subscription: &Subscription,
    policy: &Policy,
) -> surehook_store::error::Result<Vec<Delivery>> {
    let rows = repo::deliveries::get_all(&cx.table, &subscription.tenant, ids).await?.into_iter();
    Ok(rows.filter_map(|row| row.into_inner().as_logged(subscription, policy, cx.now())).collect())
}

/// Reads the row that decides how `event` stands at `subscription`. `all_pointers` are all of the event's pointers, if
/// they have been read already.
async fn read_deciding_row(
    caller: &Caller,
    event: &Event,
    subscription: &Subscription,
    all_pointers: Option<&[Pointer]>,
) -> Result<Option<Delivery>> {
    let uid = &subscription.uid;
    let pointers = match all_pointers {
        Some(all) => all.to_vec(),
        None => {
            repo::history::pointers(&caller.cx.table, &event.tenant, &event.id, uid, None, DECIDING_RESENDS).await?
        }
    };
    let ids: Vec<DeliveryId> = event.deliveries(&pointers, uid).collect();
    let rows = read_shown(&caller.cx, &ids, subscription, &caller.policy).await?;
    Ok(deciding_row(&rows).cloned())
}
