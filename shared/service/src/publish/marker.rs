//! Writes an account's *marker* for the current minute.
//!
//! A row's own entry in the due index costs two writes. So a busy log is named on the marker instead, and the sweeper
//! later reads that minute of the log for rows that still wait. The marker also counts the account's events across all
//! instances, which shows when the account must be sharded.

use std::collections::BTreeMap;

use futures::future::try_join_all;
use surehook_core::delivery::marker::{Marker, Traffic};
use surehook_core::planted::is_bug_planted;
use surehook_core::value::ids::{DeliveryId, Tenant};
use surehook_core::value::time::Time;
use surehook_store::error::Result;
use surehook_store::repo;

use crate::cache::{Cache, NO_EXPIRY};
use crate::publish::rounds::PublishCall;

/// The first format whose sweeper checks markers.
const FORMAT_WITH_MARKERS: u64 = 3;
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
    /// Names the busy logs of `row_ids` on this minute's marker, and counts the call's events there.
    ///
    /// A failure is only logged. The rows then get entries of their own in the due index.
    pub(crate) async fn update_marker(&self, event_count: usize, row_ids: &[DeliveryId], now: Time) {
        if self.storage_format >= FORMAT_WITH_MARKERS
            && let Err(error) = self.try_update_marker(event_count, row_ids, now).await
        {
            tracing::warn!(account = %self.account.id, %error, "a marker was not written, so its rows get entries of their own");
        }
    }

    /// Whether a stored marker stands for the row, so that the row needs no entry of its own in the due index.
    pub(crate) fn is_covered_by_marker(&self, row_id: &DeliveryId, now: Time) -> bool {
        self.with_traffic(now, |traffic| traffic.covers(row_id, now))
    }

    /// Writes the markers of `row_ids` again, if a sweep may have checked those markers before the rows were stored.
    pub(crate) async fn rewrite_markers_if_late(&self, row_ids: Vec<&DeliveryId>) -> Result<()> {
        if is_bug_planted("a late row is not marked again") {
            return Ok(());
        }
        let now = self.cx.now();
        let mut markers_by_minute = BTreeMap::<Time, Marker>::new();
        for row_id in row_ids {
            let marker = Marker::of_row(&self.account.tenant, row_id);
            if self.storage_format >= FORMAT_WITH_MARKERS && marker.may_have_been_swept(now) {
                markers_by_minute.entry(marker.since).and_modify(|merged| merged.absorb(&marker)).or_insert(marker);
            }
        }

        let adding = markers_by_minute.values().map(|marker| repo::markers::add(&self.cx.table, marker));
        try_join_all(adding.collect::<Vec<_>>()).await.map(drop)
    }

    async fn try_update_marker(&self, event_count: usize, row_ids: &[DeliveryId], now: Time) -> Result<()> {
        // The count serves only to decide on sharding.
        let events_to_count = if self.account.may_start_sharding(now) { event_count as u64 } else { 0 };
        let Some(addition) = self.with_traffic(now, |traffic| traffic.record_publish(events_to_count, row_ids, now))
        else {
            return Ok(());
        };
        if is_bug_planted("a marker counts before it is stored") {
            self.with_traffic(now, |traffic| traffic.confirm(&addition));
        }
        let events_this_minute = repo::markers::add(&self.cx.table, &addition).await?;
        self.with_traffic(now, |traffic| traffic.confirm(&addition));

        self.shard_account_if_busy(events_this_minute, now).await
    }

    /// Starts or extends the account's sharding if `events_this_minute`, counted over all instances, calls for that.
    async fn shard_account_if_busy(&self, events_this_minute: u64, now: Time) -> Result<()> {
        let table = &self.cx.table;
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
        let tenant = &self.account.tenant;
        self.cx.caches.of::<TrafficCache>().0.update(
            tenant.clone(),
            now,
            || Traffic::new(tenant, self.cx.busy_rows, now),
            work,
        )
    }
}
