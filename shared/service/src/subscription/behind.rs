//! Notes and lists the subscriptions whose attempts start late.

use async_recursion::async_recursion as boxed;
use surehook_core::delivery::Delivery;
use surehook_core::subscription::Subscription;
use surehook_core::subscription::lag::{Lag, NOTE_INTERVAL};
use surehook_core::value::ids::Uid;
use surehook_core::value::time::Time;
use surehook_store::repo;
use surehook_store::repo::unhealthy::{UnhealthyCursor, UnhealthyItems};

use crate::cache::Cache;
use crate::context::Context;
use crate::failure::Result;
use crate::subscription::unhealthy::UnhealthyPage;

const MAX_REMEMBERED_NOTES: usize = 1000;

/// The subscriptions whose lag this instance has just noted.
struct Noted(Cache<Uid, ()>);

impl Default for Noted {
    fn default() -> Self {
        Self(Cache::new(MAX_REMEMBERED_NOTES, NOTE_INTERVAL))
    }
}

/// Notes that the subscription of the waiting `row` is behind, if an attempt that starts `now` is late. A failure is
/// only logged.
pub(crate) async fn note_if_late(cx: &Context, row: &Delivery, now: Time) {
    let Some(lag) = Lag::of(row, now) else { return };
    let noted = &cx.caches.of::<Noted>().0;
    if noted.get(&lag.uid, cx.now()).is_some() {
        return;
    }
    noted.insert(lag.uid.clone(), (), cx.now());
    if let Err(error) = repo::lags::note(&cx.table, &lag).await {
        tracing::warn!(account = %lag.account, subscription = %lag.subscription, %error, "its lag was not noted");
    }
}

/// Returns by how many seconds `subscription` is behind, if it is.
#[boxed]
pub async fn seconds_of(cx: &Context, subscription: &Subscription) -> Result<Option<u64>> {
    let lag = repo::lags::get(&cx.table, subscription, cx.now()).await?;
    Ok(lag.filter(|_| subscription.is_active()).map(|lag| lag.seconds))
}

/// Returns a page of the subscriptions that are behind, and by how many seconds each is.
#[boxed]
pub async fn list(cx: &Context, cursor: Option<&UnhealthyCursor>, limit: usize) -> Result<(UnhealthyPage, Vec<u64>)> {
    let (UnhealthyItems { found, total, next }, lags) =
        repo::unhealthy::behind(&cx.table, cursor, limit, cx.now()).await?;
    let with_seconds = found.into_iter().filter_map(|(account, subscription)| {
        let lag = lags.iter().find(|lag| lag.uid == subscription.uid && subscription.is_active())?;
        Some(((account, subscription), lag.seconds))
    });
    let (found, seconds): (Vec<_>, _) = with_seconds.unzip();

    let is_only_page = cursor.is_none() && next.is_none();
    let total = if is_only_page { found.len() as u64 } else { total };
    Ok((UnhealthyPage { found, total, next, is_complete: true }, seconds))
}
