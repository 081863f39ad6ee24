//! What has come of things: a subscription's latest attempts, and an event's deliveries.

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
use crate::log::sequel::LATEST_REPLAYS;
use crate::replay;
use crate::replay::latest::Latest;

/// How many of a subscription's newest rows tell its condition.
const TELLING_ROWS: usize = 20;

pub async fn condition(caller: &Caller, subscription: &Subscription) -> Result<SubscriptionCondition> {
    let (query, now) =
        (repo::deliveries::log(&caller.cx.table, subscription, Time::MIN, Time::MAX, None), caller.cx.now());
    let rows = query.in_pages_of(TELLING_ROWS).take(TELLING_ROWS).await?.into_iter();
    let rows: Vec<_> = rows.filter_map(|row| row.into_inner().as_logged(subscription, &caller.policy, now)).collect();
    Ok(subscription.condition(&rows, &caller.policy, now))
}

/// For each of `subscriptions`: how `event` stands there, even if its rows are trimmed.
/// `None` if it was not meant for it.
pub async fn latest_at(
    caller: &Caller,
    event: &Event,
    subscriptions: &[Stored<Subscription>],
) -> Result<Vec<Option<Latest>>> {
    let uids: Vec<&Uid> = subscriptions.iter().map(|one| &one.uid).collect();
    let history =
        repo::history::partial(&caller.cx.table, &event.tenant, &event.id, &uids, None, LATEST_REPLAYS).await?;
    let history = history.as_ref();
    let at = |subscription: &'_ Stored<Subscription>| {
        let is_meant = |history: &&History| {
            event.was_missed_by(&subscription.uid) || history.deliveries(&subscription.uid).next().is_some()
        };
        let (history, subscription) = (history.filter(is_meant), subscription.clone());
        async move {
            let Some(history) = history else { return Ok(None) };
            replay::latest::read(&caller.cx, history, &subscription, &caller.policy).await.map(Some)
        }
    };
    Ok(try_join_all(subscriptions.iter().map(at).collect::<Vec<_>>()).await?)
}
