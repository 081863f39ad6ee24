//! Summaries of outcomes: how a subscription has been doing lately, and what became of an event at each subscription.

use async_recursion::async_recursion as boxed;
use futures::future::try_join_all;
use surehook_core::event::Event;
use surehook_core::event::history::History;
use surehook_core::subscription::Subscription;
use surehook_core::subscription::condition::SubscriptionCondition;
use surehook_core::value::ids::Uid;
use surehook_core::value::time::Time;
use surehook_store::repo;
use surehook_store::table::item::Stored;

use crate::caller::Caller;
use crate::failure::Result;
use crate::log::sequel::LATEST_RESENDS;
use crate::replay;
use crate::replay::latest::LatestDelivery;

/// How many of a subscription's newest rows its condition is judged by.
const CONDITION_ROWS: usize = 20;

/// Returns how a subscription is doing, judged by the newest rows of its log.
#[boxed]
pub async fn condition(caller: &Caller, subscription: &Subscription) -> Result<SubscriptionCondition> {
    let now = caller.cx.now();
    let query = repo::deliveries::log(&caller.cx.table, subscription, Time::MIN, Time::MAX, None);
    let stored = query.in_pages_of(CONDITION_ROWS).take(CONDITION_ROWS).await?;
    let rows: Vec<_> =
        stored.into_iter().filter_map(|row| row.into_inner().as_logged(subscription, &caller.policy, now)).collect();
    Ok(subscription.condition(&rows, &caller.policy, now))
}

/// Returns how `event` stands at each of `subscriptions`, even if its rows have been trimmed. The entry is `None` for a
/// subscription that the event was not meant for.
#[boxed]
pub async fn latest_at(
    caller: &Caller,
    event: &Event,
    subscriptions: &[Stored<Subscription>],
) -> Result<Vec<Option<LatestDelivery>>> {
    let uids: Vec<&Uid> = subscriptions.iter().map(|subscription| &subscription.uid).collect();
    let history =
        repo::history::with_latest_pointers(&caller.cx.table, &event.tenant, &event.id, &uids, None, LATEST_RESENDS)
            .await?;
    let history = history.as_ref();

    let read_latest = |subscription: &'_ Stored<Subscription>| {
        let was_meant_for_it = |history: &&History| {
            event.was_missed_by(&subscription.uid) || history.deliveries(&subscription.uid).next().is_some()
        };
        let history = history.filter(was_meant_for_it);
        let subscription = subscription.clone();
        async move {
            let Some(history) = history else { return Ok(None) };
            replay::latest::read(&caller.cx, history, &subscription, &caller.policy).await.map(Some)
        }
    };
    Ok(try_join_all(subscriptions.iter().map(read_latest).collect::<Vec<_>>()).await?)
}
