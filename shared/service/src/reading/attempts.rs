//! Attempts as a list of their own, for one subscription or one event.

use std::slice::from_ref;
use std::sync::Arc;

use futures::future::try_join_all;
use surehook_core::deliveries::attempt::{Attempt, StatusClass};
use surehook_core::deliveries::attempt_id::{AttemptId, AttemptPlace};
use surehook_core::deliveries::delivery::Delivery;
use surehook_core::deliveries::event::Event;
use surehook_core::deliveries::event_filter::EventFilter;
use surehook_core::deliveries::history::Pointer;
use surehook_core::deliveries::standing::Standing;
use surehook_core::deliveries::step::Step;
use surehook_core::subscriptions::subscription::Subscription;
use surehook_core::values::ids::{DeliveryId, Seq, Uid};
use surehook_core::values::time::Time;
use surehook_store::retry::Tries;
use surehook_store::table::item::Stored;
use surehook_store::table::lists::Stretch;

use crate::caller::Caller;
use crate::deliver::commit::{Committer, RowChange};
use crate::failure::{Failure, Result};
use crate::reading::attempt_reader::{AttemptReader, Lead, Leads, attempts_of};
use crate::reading::paging::{Listed, Turn, Window};

/// A place among the attempts of one event.
pub type EventPlace = AttemptPlace<DeliveryId>;

#[derive(Clone)]
pub struct MadeAttempt {
    pub id: AttemptId,
    pub attempt: Attempt,
    pub row: Arc<Delivery>,
    /// Only if it was asked for, and is still listed.
    pub event: Option<Arc<Event>>,
}

pub struct AttemptFilter {
    pub window: Window,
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
    turn: &Turn<AttemptPlace>,
    filter: &AttemptFilter,
    with_events: bool,
) -> Result<Listed<MadeAttempt, AttemptPlace>> {
    let budget = &caller.read_budget();
    let reader = &AttemptReader { caller: caller, subscriptions: from_ref(subscription), filter, with_events };
    let read = |window: Window, past, size| async move {
        let turn = Turn { past, ..*turn };
        let leads = crate::reading::attempts::leads_in_log(
            caller,
            subscription,
            turn.past.as_ref(),
            window.stretch(&turn, size),
        )
        .await?;
        let place_of = |made: &MadeAttempt| {
            Some(made.id.place(&subscription.uid)).filter(|place| window.holds(place.position.time()))
        };
        reader.follow(leads, &turn, budget, place_of).await
    };
    turn.fill_by_time(budget, (filter.window, caller.services.now()), |made| made.attempt.at, read).await
}

/// The next rows of a log, and the next entries of its retries.
async fn leads_in_log(
    caller: &Caller,
    subscription: &Subscription,
    past: Option<&AttemptPlace>,
    stretch: Stretch,
) -> Result<Leads<AttemptPlace>> {
    let table = &caller.services.table;
    let position = past.map(|place| &place.position);
    let (rows, entries) = tokio::try_join!(
        surehook_store::table::lists::rows(&table, subscription, position, stretch),
        surehook_store::table::lists::retries(&table, subscription, past, stretch)
    )?;
    let row_at = |seq: &Seq| Lead {
        end: AttemptPlace::end_of(seq.clone(), stretch.descending),
        delivery: DeliveryId { seq: seq.clone(), subscription: subscription.uid.clone() },
    };
    let sources: [Vec<Lead<AttemptPlace>>; 2] = [
        rows.iter().map(|row| row_at(&row.id.seq)).collect(),
        entries.into_iter().map(|entry| Lead { end: entry.place, delivery: entry.delivery }).collect(),
    ];
    let ends = sources.iter().filter_map(|leads| Some(leads.get(stretch.most - 1)?.end.clone())).collect();
    // The last page may have ended within a row.
    let all = sources.into_iter().flatten().chain(position.map(row_at)).collect();
    Ok(Leads { all, ends, rows, others: Vec::new() })
}

/// The attempts of `event` at `subscriptions`.
pub async fn of_event(
    caller: &Caller,
    event: &Event,
    subscriptions: &[Stored<Subscription>],
    turn: &Turn<EventPlace>,
    filter: &AttemptFilter,
) -> Result<Listed<MadeAttempt, EventPlace>> {
    let reader = &AttemptReader { caller: caller, subscriptions, filter, with_events: false };
    let few_pointers = surehook_store::table::lists::pointers_if_few(&caller.services.table, event).await?;
    let order = EventOrder::of(few_pointers.as_deref());
    let pointers = few_pointers.unwrap_or_default();
    let ids = subscriptions.iter().flat_map(|one| event.deliveries(&pointers, &one.uid)).collect();
    let by_time = &reader.read(ids, Vec::new()).await?;

    let budget = &caller.read_budget();
    let with_many_resends = if order == EventOrder::ResendsByRequest { subscriptions } else { &[] };
    let read = |past, size| async move {
        let turn = Turn { past, ..*turn };
        let leads = crate::reading::attempts::leads_to_resends(caller, event, with_many_resends, &turn, size).await?;
        let place_of = |made: &MadeAttempt| filter.window.holds(made.attempt.at).then(|| order.place(made));
        reader.follow(Leads { others: by_time.clone(), ..leads }, &turn, budget, place_of).await
    };
    turn.fill(budget, read).await
}

/// The next `size` resends of `event` to each of `subscriptions`.
async fn leads_to_resends(
    caller: &Caller,
    event: &Event,
    subscriptions: &[Stored<Subscription>],
    turn: &Turn<EventPlace>,
    size: usize,
) -> Result<Leads<EventPlace>> {
    // One more, for the resend within which the last page may have ended.
    let stretch = Window { since: Time::MIN, until: Time::MAX }.stretch(turn, size + 1);
    let from = turn.past.as_ref().map(|place| &place.position.seq);
    let reading: Vec<_> = subscriptions
        .iter()
        .map(|one| surehook_store::table::lists::pointers(&caller.services.table, event, &one.uid, from, stretch))
        .collect();
    let sources = try_join_all(reading).await?;
    let end_of = |pointer: &Pointer| {
        let position = DeliveryId { seq: pointer.request.clone(), ..pointer.delivery.clone() };
        AttemptPlace::end_of(position, turn.descending)
    };
    let ends = sources.iter().filter_map(|pointers| pointers.get(size)).map(end_of).collect();
    let in_log = sources.iter().flatten().filter(|one| one.is_resend_of(event) && one.trimmed.is_none());
    let all = in_log.map(|pointer| Lead { end: end_of(pointer), delivery: pointer.delivery.clone() }).collect();
    Ok(Leads { all, ends, rows: Vec::new(), others: Vec::new() })
}

/// Where [`attempts_for`] lists the attempt `id`. For one that is gone, its time is near enough.
pub async fn place_of_attempt(caller: &Caller, event: &Event, id: &AttemptId) -> Result<EventPlace> {
    match crate::reading::attempts::get(caller, event, id).await {
        Ok(made) => Ok(EventOrder::of(
            surehook_store::table::lists::pointers_if_few(&caller.services.table, event).await?.as_deref(),
        )
        .place(&made)),
        Err(Failure::NoAttempt) => {
            let position = DeliveryId { seq: Seq::last_at(id.time()), subscription: Uid::from_random([0; 8]) };
            Ok(AttemptPlace { position, number: 0 })
        }
        Err(failure) => Err(failure),
    }
}

pub async fn get(caller: &Caller, event: &Event, id: &AttemptId) -> Result<MadeAttempt> {
    let table = &caller.services.table;
    let subscriptions = caller.subscriptions().await?;
    let ids: Vec<DeliveryId> = subscriptions.iter().map(|one| id.delivery(&one.uid)).collect();
    let rows = surehook_store::table::deliveries::get_all(&table, &event.tenant, &ids)
        .await?
        .into_iter()
        .map(Stored::into_inner);
    let rows = crate::reading::log::shown_among(caller, rows, &subscriptions);
    let row = rows.into_iter().find(|row| row.event_seq == event.seq).ok_or(Failure::NoAttempt)?;
    attempts_of(surehook_store::table::sheaves::with_all_attempts(&table, row).await?)
        .find(|made| made.id == *id)
        .ok_or(Failure::NoAttempt)
}

/// Removes the body that the endpoint answered with.
pub async fn expunge_answer(caller: &Caller, made: &MadeAttempt) -> Result<()> {
    let table = &caller.services.table;
    if made.attempt.expunged {
        return Ok(());
    }
    let number = made.attempt.number;
    let committer = Committer::new(&caller.services, &[]);
    let mut tries = Tries::to("expunge an answer");
    loop {
        let row = table.reload(&*made.row).await?.ok_or(Failure::NoAttempt)?;
        match RowChange::of(&caller.services, &row, Step::ExpungeAnswer { number }) {
            None if row.waiting().is_some() => return Err(Failure::AttemptUnderWay),
            None => {}
            Some(change) => {
                if committer.commit(vec![change]).await.remove(0)?.is_none() {
                    tries.lost().await?;
                    continue;
                }
            }
        }
        return Ok(surehook_store::table::sheaves::expunge_answer(&table, &row, number).await?);
    }
}
