//! What an instance knows of the holds that are on and the recalls that are running.

use std::sync::Arc;

use surehook_core::deliveries::delivery::Delivery;
use surehook_core::operator::hold::Hold;
use surehook_core::operator::restrictions::Restrictions;
use surehook_core::timing::RESTRICTIONS_MAX_AGE;
use surehook_core::values::ids::HoldId;
use surehook_core::values::time::Time;
use surehook_store::error::{Error, Result};
use surehook_store::table::Table;

use crate::cache::Cache;
use crate::services::Services;

struct KnownRestrictions(Cache<(), Arc<Restrictions>>);

impl Default for KnownRestrictions {
    fn default() -> Self {
        Self(Cache::new(1, RESTRICTIONS_MAX_AGE))
    }
}

/// The holds and the running recalls, as they were a few seconds ago at most.
pub async fn current(cx: &Services) -> Result<Arc<Restrictions>> {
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
pub(crate) fn covering<'a>(cx: &Services, row: &Delivery, holds: &'a [Hold]) -> Option<&'a HoldId> {
    Hold::covering(holds, row, cx.settings.notice_account.as_ref())
}

async fn read(table: &Table, now: Time) -> Result<Restrictions> {
    let (mut holds, mut recalls) = tokio::try_join!(
        surehook_store::table::holds::with_jobs(&table),
        surehook_store::table::recalls::running(&table, now)
    )?;
    // People start a recall and then lift their hold. Whoever sees the lift must see that recall too.
    if !holds.iter().all(Hold::is_on) {
        recalls = surehook_store::table::recalls::running(&table, now).await?;
    }
    holds.retain(Hold::is_on);
    Ok(Restrictions { holds, recalls })
}
