//! Counts an account's events in the current minute over all instances, which shows when it must be sharded.

use surehook_core::account::traffic::Traffic;
use surehook_core::value::ids::Tenant;
use surehook_core::value::time::Time;
use surehook_store::error::Result;
use surehook_store::repo;

use crate::cache::{Cache, NO_EXPIRY};
use crate::publish::rounds::PublishCall;

/// The first format whose functions read shards.
const FORMAT_WITH_SHARDS: u64 = 3;
/// An instance that publishes for more tenants than this in rotation forgets each too soon to see that it is busy.
const MAX_TRACKED_TENANTS: usize = 1000;

/// What this instance has lately published for each tenant.
struct TrafficCache(Cache<Tenant, Traffic>);

impl Default for TrafficCache {
    fn default() -> Self {
        Self(Cache::new(MAX_TRACKED_TENANTS, NO_EXPIRY))
    }
}

impl PublishCall<'_> {
    /// Counts the call's `events`, and returns whether the account is still quiet. A failure is only logged.
    pub(crate) async fn note_traffic(&self, events: usize, now: Time) -> bool {
        let may_start_sharding = self.storage_format >= FORMAT_WITH_SHARDS && self.account.may_start_sharding(now);
        let (is_quiet, addition) = self.with_traffic(now, |traffic| {
            traffic.record(events as u64, now);
            let addition = traffic.take_addition().filter(|_| may_start_sharding);
            (traffic.is_quiet(), addition.map(|events| (traffic.minute, events)))
        });

        if let Some((minute, events)) = addition
            && let Err(error) = self.add_to_stored_count(minute, events, now).await
        {
            tracing::warn!(account = %self.account.id, %error, "an account's traffic was not counted");
        }
        is_quiet
    }

    /// Adds `events` to the count of `minute`, and starts or extends the account's sharding if that count calls for it.
    async fn add_to_stored_count(&self, minute: u64, events: u64, now: Time) -> Result<()> {
        let table = &self.cx.table;
        let events_this_minute = repo::traffic::add(table, &self.account.tenant, events, now).await?;
        self.with_traffic(now, |traffic| traffic.note_stored(minute, events_this_minute));

        if self.account.is_due_for_sharding(events_this_minute, now)
            && let Some(stored) = table.reload(self.account).await?
        {
            table.modify(&stored, |account| account.shard_if_busy(events_this_minute, now)).await?;
            // Void the account's copy too. Publishers that read the copy would not see the change, and go on counting.
            repo::account_copies::invalidate_copy(table, &stored, now).await?;
        }
        Ok(())
    }

    /// Runs `work` on this instance's record of the account's recent traffic.
    fn with_traffic<T>(&self, now: Time, work: impl FnOnce(&mut Traffic) -> T) -> T {
        self.cx.caches.of::<TrafficCache>().0.update(self.account.tenant.clone(), now, Traffic::default, work)
    }
}
