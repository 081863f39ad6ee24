//! What an instance knows of the holds that are on and the recalls that are running.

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

struct KnownRestrictions(Cache<(), Arc<Restrictions>>);

impl Default for KnownRestrictions {
    fn default() -> Self {
        Self(Cache::new(1, RESTRICTIONS_MAX_AGE))
    }
}

/// The holds and the running recalls, as they were a few seconds ago at most.
pub(crate) async fn current(cx: &Context) -> Result<Arc<Restrictions>> {
    let cache = &cx.caches.of::<KnownRestrictions>().0;
    let _loading = cache.lock_for_loading().await;
    // A slow read can be too old by the time that it ends.
    for _ in 0..2 {
        let began = cx.now();
        if let Some(restrictions) = cache.get(&(), began) {
            return Ok(restrictions);
        }
        cache.insert((), read(&cx.table, began).await?.into(), began);
    }
    let too_slow = || Error::new("read the holds", "the table is too slow for them to be up to date");
    cache.get(&(), cx.now()).ok_or_else(too_slow)
}

/// The first of `holds` that keeps `row` from being attempted.
pub(crate) fn covering<'a>(cx: &Context, row: &Delivery, holds: &'a [Hold]) -> Option<&'a HoldId> {
    Hold::covering(holds, row, cx.settings.notice_account.as_ref())
}

async fn read(table: &Table, now: Time) -> Result<Restrictions> {
    let (mut holds, mut recalls) = tokio::try_join!(repo::holds::with_jobs(table), repo::recalls::running(table, now))?;
    // People start a recall and then lift their hold. Whoever sees the lift must see that recall too.
    if !holds.iter().all(Hold::is_on) {
        recalls = repo::recalls::running(table, now).await?;
    }
    holds.retain(Hold::is_on);
    Ok(Restrictions { holds, recalls })
}
