//! The health check: whether the table can be written.

use async_recursion::async_recursion as boxed;
use surehook_core::value::time::seconds;
use surehook_store::clock::Clock;
use surehook_store::error::Result;
use surehook_store::repo;
use surehook_store::table::Table;

use crate::cache::{Cache, Caches};
use crate::context::Context;
use crate::hold;

/// The result of this instance's last probe. Anyone may ask for a health check, so the result is reused for a few
/// seconds.
struct LastProbe(Cache<(), Result<()>>);

impl Default for LastProbe {
    fn default() -> Self {
        Self(Cache::new(1, seconds(3)))
    }
}

/// Fails unless the table can be written. It writes a probe item, or reuses a result that is a few seconds old.
pub(crate) async fn check_table(table: &Table, caches: &Caches, clock: &dyn Clock) -> Result<()> {
    let cache = &caches.of::<LastProbe>().0;
    let _loading = cache.lock_for_loading().await;
    if let Some(result) = cache.get(&(), clock.now()) {
        return result;
    }

    let result = repo::probe::write(table, clock.now()).await;
    cache.insert((), result.clone(), clock.now());
    result
}

/// Whether the sending side can read and write its table.
#[boxed]
pub async fn check_health(cx: &Context) -> bool {
    let checked = tokio::try_join!(hold::restrictions::current(cx), check_table(&cx.table, &cx.caches, &*cx.clock));
    checked.inspect_err(|error| tracing::error!(%error, "not healthy")).is_ok()
}
