//! Resending or canceling the deliveries that somebody has picked from a list on the dashboard.
//!
//! A person who asks to resend an event wants it to arrive once. So a delivery that is still waiting is tried now, and
//! no second delivery is made beside it.

use std::collections::{BTreeMap, BTreeSet};

use async_recursion::async_recursion as boxed;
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
use crate::log::sequel::LaterDelivery;
use crate::{deliver, log, replay};

/// The picked deliveries, sorted by what can be done for them. An event appears at most once for each subscription.
#[derive(Default)]
pub struct Picked {
    /// The deliveries that failed, and whose events no later delivery has made up for.
    pub undelivered: Vec<Delivery>,
    /// The deliveries whose events have arrived, by that delivery or by a later one.
    pub arrived: Vec<Delivery>,
    /// The deliveries that still wait. A picked delivery that failed is replaced here by a later one that waits.
    pub waiting: Vec<Delivery>,
    /// How many picked deliveries cannot be sent: the subscription is off, or the row or its event is gone.
    pub unsendable: usize,
    /// The account's active subscriptions.
    subscriptions: Vec<Stored<Subscription>>,
}

/// The bulk replays that [`resend`] has started.
pub struct StartedReplays {
    pub replays: Vec<Replay>,
    /// Whether some subscriptions got no replay, because a rate limit was reached.
    pub is_partial: bool,
}

impl Picked {
    fn subscription_of(&self, row: &Delivery) -> &Stored<Subscription> {
        let found = self.subscriptions.iter().find(|subscription| subscription.uid == row.id.subscription_uid);
        found.expect("was sorted by it")
    }
}

/// Reads the deliveries `ids`, and sorts them by what can be done for them.
#[boxed]
pub async fn classify(caller: &Caller, ids: &[DeliveryId]) -> Result<Picked> {
    let mut subscriptions = caller.subscriptions().await?;
    subscriptions.retain(|subscription| subscription.is_active());
    let stored = repo::deliveries::get_all(&caller.cx.table, &caller.account.tenant, ids).await?;
    let rows = log::shown_among(caller, stored.into_iter().map(Stored::into_inner), &subscriptions);
    let mut rows = keep_sendable(caller, rows).await?;

    let mut picked = Picked { unsendable: ids.len() - rows.len(), subscriptions, ..Picked::default() };
    let mut later_deliveries = log::sequel::of_rows(caller, &rows, &picked.subscriptions).await?;

    // Of the rows for one event and one subscription, only the newest counts.
    rows.sort_by(|a, b| b.id.cmp(&a.id));
    let mut seen = BTreeSet::new();
    rows.retain(|row| seen.insert((row.event_seq.clone(), row.id.subscription_uid.clone())));

    for row in rows {
        match (row.status(), later_deliveries.remove(&row.id)) {
            (Status::Pending, _) => picked.waiting.push(row),
            (Status::Failed, Some(LaterDelivery::Waiting(later))) => picked.waiting.push(*later),
            (Status::Failed, None) => picked.undelivered.push(row),
            (Status::Delivered, _) | (_, Some(LaterDelivery::Arrived(_))) => picked.arrived.push(row),
        }
    }
    Ok(picked)
}

/// Tries the waiting deliveries now, and sends the other events again. With `only_undelivered`, it leaves out the
/// events that have arrived.
#[boxed]
pub async fn resend(caller: &Caller, picked: &Picked, only_undelivered: bool) -> Result<StartedReplays> {
    let started = start_replays(caller, picked, only_undelivered).await?;

    let retries = picked.waiting.iter().map(|row| deliver::manual::retry(caller, picked.subscription_of(row), row));
    try_join_all(retries.map(ignore_if_finished).collect::<Vec<_>>()).await?;
    Ok(started)
}

/// Cancels the waiting deliveries.
#[boxed]
pub async fn cancel(caller: &Caller, picked: &Picked) -> Result<()> {
    let cancels = picked.waiting.iter().map(|row| deliver::manual::cancel(caller, picked.subscription_of(row), row));
    try_join_all(cancels.map(ignore_if_finished).collect::<Vec<_>>()).await.map(drop)
}

/// Starts one bulk replay for each subscription with events to send again, which uses little of the hourly limit.
async fn start_replays(caller: &Caller, picked: &Picked, only_undelivered: bool) -> Result<StartedReplays> {
    let arrived: &[Delivery] = if only_undelivered { &[] } else { &picked.arrived };
    let mut by_subscription: BTreeMap<&SubscriptionId, (&Subscription, Vec<EventId>)> = BTreeMap::new();
    for row in picked.undelivered.iter().chain(arrived) {
        let (_, ids) = by_subscription.entry(&row.subscription).or_insert((picked.subscription_of(row), Vec::new()));
        ids.push(row.event.clone());
    }

    let call_id = caller.cx.ids_for_call().seq;
    let mut started = StartedReplays { replays: Vec::new(), is_partial: false };
    for (subscription, ids) in by_subscription.into_values() {
        let replay_id = call_id.for_subscription(&subscription.uid);
        let replay = Replay::new(replay_id, subscription, Selection::Ids { ids, done: 0 });
        match replay::store(caller, Replay { only_undelivered, ..replay }).await {
            Ok(replay) => started.replays.push(replay),
            // Some replays are running already. An error would invite the person to send all the events again.
            Err(Failure::RateLimited { .. }) if !started.replays.is_empty() => started.is_partial = true,
            Err(failure) => return Err(failure),
        }
    }
    Ok(started)
}

/// Keeps those of `rows` that wait, or whose events can be sent again.
///
/// If the read budget runs out, the remaining rows are judged without their events. That is safe, since a replay checks
/// each event again, and reports those that it does not find.
async fn keep_sendable(caller: &Caller, mut rows: Vec<Delivery>) -> Result<Vec<Delivery>> {
    let now = caller.cx.now();
    let budget = caller.read_budget();
    let mut can_be_sent = Vec::new();
    for batch in budget.batches(&rows, EVENT_UNITS) {
        for event in repo::events::of_rows(&caller.cx.table, &Vec::from_iter(batch)).await? {
            can_be_sent.push(event.is_ok_and(|event| event.is_retained(&caller.policy, now) && !event.is_recalled()));
        }
    }

    let mut judged_by_event = can_be_sent.into_iter();
    rows.retain(|row| {
        let judged_by_row = !row.erased && now < row.event_seq.time() + caller.policy.retention();
        judged_by_event.next().unwrap_or(judged_by_row) || row.waiting().is_some()
    });
    Ok(rows)
}

/// Awaits a retry or a cancel. It is no error if the delivery has finished since it was picked.
async fn ignore_if_finished(change: impl Future<Output = Result<Delivery>>) -> Result<()> {
    match change.await {
        Err(Failure::DeliveryFinished(_)) => Ok(()),
        other => other.map(drop),
    }
}
