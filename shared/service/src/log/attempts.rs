//! Attempts as a list of their own, for one subscription or one event.

use std::slice::from_ref;
use std::sync::Arc;

use futures::future::try_join_all;
use surehook_core::delivery::Delivery;
use surehook_core::delivery::attempt::{Attempt, StatusClass};
use surehook_core::delivery::attempt_id::{AttemptId, AttemptPlace};
use surehook_core::delivery::standing::Standing;
use surehook_core::delivery::step::Step;
use surehook_core::event::Event;
use surehook_core::event::filter::EventFilter;
use surehook_core::event::history::Pointer;
use surehook_core::subscription::Subscription;
use surehook_core::value::ids::{DeliveryId, Seq, Uid};
use surehook_core::value::time::Time;
use surehook_store::repo;
use surehook_store::repo::lists::RangeRead;
use surehook_store::retry::Tries;
use surehook_store::table::item::Stored;

use crate::caller::Caller;
use crate::deliver::commit::{Committer, RowChange};
use crate::failure::{Failure, Result};
use crate::log;
use crate::log::attempt_reader::{AttemptReader, Lead, Leads, attempts_of};
use crate::paging::{PageRequest, TimeRange, TwoWayPage};

/// A place among the attempts of one event.
pub(crate) type EventPlace = AttemptPlace<DeliveryId>;

#[derive(Clone)]
pub struct MadeAttempt {
    pub id: AttemptId,
    pub attempt: Attempt,
    pub row: Arc<Delivery>,
    /// Only if it was asked for, and is still listed.
    pub event: Option<Arc<Event>>,
}

pub struct AttemptFilter {
    pub window: TimeRange,
    pub events: EventFilter,
    /// An attempt is either delivered or failed.
    pub standing: Option<Standing>,
    pub status_class: Option<StatusClass>,
}

impl AttemptFilter {
    pub(crate) fn takes_outcome(&self, attempt: &Attempt) -> bool {
        self.standing.is_none_or(|wanted| wanted == attempt.standing())
            && self.status_class.is_none_or(|class| class == StatusClass::of(attempt))
    }
}

/// How the attempts of one event are ordered.
#[derive(Clone, Copy, PartialEq)]
enum EventOrder {
    ByTime,
    /// The event has too many resends to read at once, so the attempts of each stand where it was asked for.
    ResendsByRequest,
}

impl EventOrder {
    /// `few_pointers` is `None` if the event has many.
    fn of(few_pointers: Option<&[Pointer]>) -> Self {
        if few_pointers.is_some() { Self::ByTime } else { Self::ResendsByRequest }
    }

    fn place(self, MadeAttempt { id, row, .. }: &MadeAttempt) -> EventPlace {
        id.place_in_event(&row.id.subscription, row.request.as_ref().filter(|_| self == Self::ResendsByRequest))
    }
}

pub async fn of_subscription(
    caller: &Caller,
    subscription: &Stored<Subscription>,
    request: &PageRequest<AttemptPlace>,
    filter: &AttemptFilter,
    with_events: bool,
) -> Result<TwoWayPage<MadeAttempt, AttemptPlace>> {
    let budget = &caller.read_budget();
    let reader = &AttemptReader { caller, subscriptions: from_ref(subscription), filter, with_events };
    let read = |window: TimeRange, past, size| async move {
        let request = PageRequest { past, ..*request };
        let leads = leads_in_log(caller, subscription, request.past.as_ref(), window.range(&request, size)).await?;
        let place_of = |made: &MadeAttempt| {
            Some(made.id.place(&subscription.uid)).filter(|place| window.holds(place.position.time()))
        };
        reader.follow(leads, &request, budget, place_of).await
    };
    request.fill_by_time(budget, (filter.window, caller.cx.now()), |made| made.attempt.at, read).await
}

/// The next rows of a log, and the next entries of its retries.
async fn leads_in_log(
    caller: &Caller,
    subscription: &Subscription,
    past: Option<&AttemptPlace>,
    range: RangeRead,
) -> Result<Leads<AttemptPlace>> {
    let table = &caller.cx.table;
    let position = past.map(|place| &place.position);
    let (rows, entries) = tokio::try_join!(
        repo::lists::rows(table, subscription, position, range),
        repo::lists::retries(table, subscription, past, range)
    )?;
    let row_at = |seq: &Seq| Lead {
        end: AttemptPlace::end_of(seq.clone(), range.descending),
        delivery: DeliveryId { seq: seq.clone(), subscription: subscription.uid.clone() },
    };
    let sources: [Vec<Lead<AttemptPlace>>; 2] = [
        rows.iter().map(|row| row_at(&row.id.seq)).collect(),
        entries.into_iter().map(|entry| Lead { end: entry.place, delivery: entry.delivery }).collect(),
    ];
    let ends = sources.iter().filter_map(|leads| Some(leads.get(range.most - 1)?.end.clone())).collect();
    // The last page may have ended within a row.
    let all = sources.into_iter().flatten().chain(position.map(row_at)).collect();
    Ok(Leads { all, ends, rows, others: Vec::new() })
}

/// The attempts of `event` at `subscriptions`.
pub async fn of_event(
    caller: &Caller,
    event: &Event,
    subscriptions: &[Stored<Subscription>],
    request: &PageRequest<EventPlace>,
    filter: &AttemptFilter,
) -> Result<TwoWayPage<MadeAttempt, EventPlace>> {
    let reader = &AttemptReader { caller, subscriptions, filter, with_events: false };
    let few_pointers = repo::lists::pointers_if_few(&caller.cx.table, event).await?;
    let order = EventOrder::of(few_pointers.as_deref());
    let pointers = few_pointers.unwrap_or_default();
    let ids = subscriptions.iter().flat_map(|one| event.deliveries(&pointers, &one.uid)).collect();
    let by_time = &reader.read(ids, Vec::new()).await?;

    let budget = &caller.read_budget();
    let with_many_resends = if order == EventOrder::ResendsByRequest { subscriptions } else { &[] };
    let read = |past, size| async move {
        let request = PageRequest { past, ..*request };
        let leads = leads_to_resends(caller, event, with_many_resends, &request, size).await?;
        let place_of = |made: &MadeAttempt| filter.window.holds(made.attempt.at).then(|| order.place(made));
        reader.follow(Leads { others: by_time.clone(), ..leads }, &request, budget, place_of).await
    };
    request.fill(budget, read).await
}

/// The next `size` resends of `event` to each of `subscriptions`.
async fn leads_to_resends(
    caller: &Caller,
    event: &Event,
    subscriptions: &[Stored<Subscription>],
    request: &PageRequest<EventPlace>,
    size: usize,
) -> Result<Leads<EventPlace>> {
    // One more, for the resend within which the last page may have ended.
    let range = TimeRange { since: Time::MIN, until: Time::MAX }.range(request, size + 1);
    let from = request.past.as_ref().map(|place| &place.position.seq);
    let reading: Vec<_> =
        subscriptions.iter().map(|one| repo::lists::pointers(&caller.cx.table, event, &one.uid, from, range)).collect();
    let sources = try_join_all(reading).await?;
    let end_of = |pointer: &Pointer| {
        let position = DeliveryId { seq: pointer.request.clone(), ..pointer.delivery.clone() };
        AttemptPlace::end_of(position, request.descending)
    };
    let ends = sources.iter().filter_map(|pointers| pointers.get(size)).map(end_of).collect();
    let in_log = sources.iter().flatten().filter(|one| one.is_resend_of(event) && one.trimmed.is_none());
    let all = in_log.map(|pointer| Lead { end: end_of(pointer), delivery: pointer.delivery.clone() }).collect();
    Ok(Leads { all, ends, rows: Vec::new(), others: Vec::new() })
}

/// Where [`attempts_for`] lists the attempt `id`. For one that is gone, its time is near enough.
pub async fn place_of_attempt(caller: &Caller, event: &Event, id: &AttemptId) -> Result<EventPlace> {
    match get(caller, event, id).await {
        Ok(made) => {
            Ok(EventOrder::of(repo::lists::pointers_if_few(&caller.cx.table, event).await?.as_deref()).place(&made))
        }
        Err(Failure::NoAttempt) => {
            let position = DeliveryId { seq: Seq::last_at(id.time()), subscription: Uid::from_random([0; 8]) };
            Ok(AttemptPlace { position, number: 0 })
        }
        Err(failure) => Err(failure),
    }
}

pub async fn get(caller: &Caller, event: &Event, id: &AttemptId) -> Result<MadeAttempt> {
    let table = &caller.cx.table;
    let subscriptions = caller.subscriptions().await?;
    let ids: Vec<DeliveryId> = subscriptions.iter().map(|one| id.delivery(&one.uid)).collect();
    let rows = repo::deliveries::get_all(table, &event.tenant, &ids).await?.into_iter().map(Stored::into_inner);
    let rows = log::shown_among(caller, rows, &subscriptions);
    let row = rows.into_iter().find(|row| row.event_seq == event.seq).ok_or(Failure::NoAttempt)?;
    attempts_of(repo::archives::with_all_attempts(table, row).await?)
        .find(|made| made.id == *id)
        .ok_or(Failure::NoAttempt)
}

/// Removes the body that the endpoint answered with.
pub async fn expunge_answer(caller: &Caller, made: &MadeAttempt) -> Result<()> {
    let table = &caller.cx.table;
    if made.attempt.expunged {
        return Ok(());
    }
    let number = made.attempt.number;
    let committer = Committer::new(&caller.cx, &[]);
    let mut tries = Tries::to("expunge an answer");
    loop {
        let row = table.reload(&*made.row).await?.ok_or(Failure::NoAttempt)?;
        let is_stored = match RowChange::of(&caller.cx, &row, Step::ExpungeAnswer { number }) {
            Some(change) => committer.commit(vec![change]).await.remove(0)?.is_some(),
            None if row.waiting().is_some() => return Err(Failure::AttemptUnderWay),
            // The row is finished, and the answer is only in its archives.
            None => true,
        };
        if is_stored {
            return Ok(repo::archives::expunge_answer(table, &row, number).await?);
        }
        tries.lost().await?;
    }
}
