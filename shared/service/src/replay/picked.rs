//! Resending as a person means it: what still waits is tried now and not sent twice.

use std::collections::{BTreeMap, HashSet};

use futures::future::try_join_all;
use surehook_core::delivery::{Delivery, Status};
use surehook_core::job::replay::Replay;
use surehook_core::job::selection::Selection;
use surehook_core::subscription::Subscription;
use surehook_core::value::ids::{DeliveryId, EventId, SubscriptionId};
use surehook_store::repo;
use surehook_store::table::item::Stored;

use crate::budget::EVENT_UNITS;
use crate::caller::Caller;
use crate::failure::{Failure, Result};
use crate::log::sequel::Sequel;
use crate::{deliver, log, replay};

/// Deliveries that somebody picked, by what can be done for them. Each event is there once for a subscription.
#[derive(Default)]
pub struct Picked {
    pub undelivered: Vec<Delivery>,
    pub arrived: Vec<Delivery>,
    pub waiting: Vec<Delivery>,
    /// How many cannot be sent: their subscription is off, or they or their events are gone.
    pub unsendable: usize,
    subscriptions: Vec<Stored<Subscription>>,
}

pub struct StartedReplays {
    pub replays: Vec<Replay>,
    /// Whether some subscriptions got none, such as at an hourly limit.
    pub is_partial: bool,
}

impl Picked {
    fn subscription_of(&self, row: &Delivery) -> &Stored<Subscription> {
        self.subscriptions.iter().find(|one| one.uid == row.id.subscription).expect("was sorted by it")
    }
}

pub async fn sort(caller: &Caller, ids: &[DeliveryId]) -> Result<Picked> {
    let mut subscriptions = caller.subscriptions().await?;
    subscriptions.retain(|one| one.is_active());
    let stored = repo::deliveries::get_all(&caller.cx.table, &caller.account.tenant, ids).await?;
    let rows = log::shown_among(caller, stored.into_iter().map(Stored::into_inner), &subscriptions);
    let mut rows = sendable(caller, rows).await?;

    let mut picked = Picked { unsendable: ids.len() - rows.len(), subscriptions, ..Picked::default() };
    let (mut sequels, mut seen) = (log::sequel::of_rows(caller, &rows, &picked.subscriptions).await?, HashSet::new());
    rows.sort_by(|a, b| b.id.cmp(&a.id));
    for row in rows.into_iter().filter(|row| seen.insert((row.event_seq.clone(), row.id.subscription.clone()))) {
        match (row.status(), sequels.remove(&row.id)) {
            (Status::Pending, _) => picked.waiting.push(row),
            (Status::Failed, Some(Sequel::Waiting(later))) => picked.waiting.push(*later),
            (Status::Failed, None) => picked.undelivered.push(row),
            (Status::Delivered, _) | (_, Some(Sequel::Arrived(_))) => picked.arrived.push(row),
        }
    }
    Ok(picked)
}

/// Those of `rows` that wait, or whose events can be sent again. If the events are too large to read them all,
/// the later rows are judged by what they say themselves. A replay checks each event again, and names those it lacks.
async fn sendable(caller: &Caller, mut rows: Vec<Delivery>) -> Result<Vec<Delivery>> {
    let now = caller.cx.now();
    let budget = caller.read_budget();
    let mut can_be_sent = Vec::new();
    for some in budget.batches(&rows, EVENT_UNITS) {
        for event in repo::events::of_rows(&caller.cx.table, &Vec::from_iter(some)).await? {
            can_be_sent.push(event.is_ok_and(|event| event.is_retained(&caller.policy, now) && !event.is_recalled()));
        }
    }
    let mut by_event = can_be_sent.into_iter();
    rows.retain(|row| {
        let by_row = !row.erased && now < row.event_seq.time() + caller.policy.retention();
        by_event.next().unwrap_or(by_row) || row.waiting().is_some()
    });
    Ok(rows)
}

/// Tries the waiting ones now. The others become one bulk replay for each subscription, so that they use up
/// little of the hourly limit.
pub async fn resend(caller: &Caller, picked: &Picked, only_undelivered: bool) -> Result<StartedReplays> {
    let mut events: BTreeMap<&SubscriptionId, (&Subscription, Vec<EventId>)> = BTreeMap::new();
    for row in picked.undelivered.iter().chain(picked.arrived.iter().filter(|_| !only_undelivered)) {
        let entry = events.entry(&row.subscription).or_insert((picked.subscription_of(row), Vec::new()));
        entry.1.push(row.event.clone());
    }
    let (call, mut started) = (caller.cx.new_ids().seq, StartedReplays { replays: Vec::new(), is_partial: false });
    for (subscription, ids) in events.into_values() {
        let replay =
            Replay::new(call.for_subscription(&subscription.uid), subscription, Selection::Ids { ids, done: 0 });
        match replay::store(caller, Replay { only_undelivered, ..replay }).await {
            Ok(replay) => started.replays.push(replay),
            // A refusal would invite sending them all again.
            Err(Failure::RateLimited { .. }) if !started.replays.is_empty() => started.is_partial = true,
            Err(failure) => return Err(failure),
        }
    }
    let retries = picked.waiting.iter().map(|row| deliver::manual::retry(caller, picked.subscription_of(row), row));
    try_join_all(retries.map(unless_finished).collect::<Vec<_>>()).await?;
    Ok(started)
}

/// Cancels the waiting ones.
pub async fn cancel(caller: &Caller, picked: &Picked) -> Result<()> {
    let cancels = picked.waiting.iter().map(|row| deliver::manual::cancel(caller, picked.subscription_of(row), row));
    try_join_all(cancels.map(unless_finished).collect::<Vec<_>>()).await.map(drop)
}

async fn unless_finished(steering: impl Future<Output = Result<Delivery>>) -> Result<()> {
    match steering.await {
        Err(Failure::DeliveryFinished(_)) => Ok(()),
        other => other.map(drop),
    }
}
