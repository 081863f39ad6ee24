//! An instance's cache of the *restrictions*: the holds that are on, and the rules of the recalls that are running.

use std::sync::Arc;

use surehook_core::delivery::Delivery;
use surehook_core::hold::Hold;
use surehook_core::hold::restrictions::Restrictions;
use surehook_core::timing::RESTRICTIONS_MAX_AGE;
use surehook_core::value::ids::HoldId;
use surehook_core::value::time::Time;
use surehook_store::error::{Error, Result};
use surehook_store::repo;
use surehook_store::table::Table;

use crate::cache::Cache;
use crate::context::Context;

/// How many times the restrictions are read, if each read is so slow that its result is too old when it arrives.
const READ_TRIES: usize = 2;

struct RestrictionsCache(Cache<(), Arc<Restrictions>>);

impl Default for RestrictionsCache {
    fn default() -> Self {
        Self(Cache::new(1, RESTRICTIONS_MAX_AGE))
    }
}

/// Returns the holds and the running recalls, as they were a few seconds ago at most.
pub(crate) async fn current(cx: &Context) -> Result<Arc<Restrictions>> {
    let cache = &cx.caches.of::<RestrictionsCache>().0;
    let _loading = cache.lock_for_loading().await;
    for _ in 0..READ_TRIES {
        let started = cx.now();
        if let Some(restrictions) = cache.get(&(), started) {
            return Ok(restrictions);
        }
        // The result's age counts from the start of the read.
        cache.insert((), read(&cx.table, started).await?.into(), started);
    }

    let too_slow = || Error::new("read the holds", "the table is too slow for them to be up to date");
    cache.get(&(), cx.now()).ok_or_else(too_slow)
}

/// Returns the first of `holds` that keeps `row` from being attempted.
pub(crate) fn covering_hold<'a>(cx: &Context, row: &Delivery, holds: &'a [Hold]) -> Option<&'a HoldId> {
    Hold::covering(holds, row, cx.settings.notice_account.as_ref())
}

async fn read(table: &Table, now: Time) -> Result<Restrictions> {
    let (mut holds, mut recalls) =
        tokio::try_join!(repo::holds::unfinished(table), repo::recalls::running(table, now))?;

    // An operator often starts a recall and then lifts a hold. The two reads above race, and could show the lift
    // without the recall. So the recalls are read again after a lift.
    let any_was_lifted = holds.iter().any(|hold| !hold.is_on());
    if any_was_lifted {
        recalls = repo::recalls::running(table, now).await?;
    }

    holds.retain(Hold::is_on);
    Ok(Restrictions { holds, recalls })
}
