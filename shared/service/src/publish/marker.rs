//! A publish's dealings with the marker of its minute, which also tells when to spread the account.

use std::collections::BTreeMap;

use futures::future::try_join_all;
use surehook_core::delivery::marker::{Marker, Traffic};
use surehook_core::value::ids::{DeliveryId, Tenant};
use surehook_core::value::time::Time;
use surehook_store::error::Result;
use surehook_store::repo;

use crate::cache::{Cache, NO_EXPIRY};
use crate::publish::rounds::PublishCall;

/// What this instance has lately published for each tenant.
struct KnownTraffic(Cache<Tenant, Traffic>);

impl Default for KnownTraffic {
    /// An instance that takes turns among more tenants than this sees none of them busy.
    fn default() -> Self {
        Self(Cache::new(1000, NO_EXPIRY))
    }
}

impl PublishCall<'_> {
    fn with_traffic<T>(&self, now: Time, work: impl FnOnce(&mut Traffic) -> T) -> T {
        let tenant = &self.account.tenant;
        self.cx.caches.of::<KnownTraffic>().0.update(tenant.clone(), now, || Traffic::new(tenant, now), work)
    }

    /// Names the busy logs of `rows` on the marker of this minute. If that fails, the rows get due entries of their own.
    pub(crate) async fn mark(&self, events: usize, rows: &[DeliveryId], now: Time) {
        if self.format >= 3
            && let Err(error) = self.try_mark(events, rows, now).await
        {
            tracing::warn!(account = %self.account.id, %error, "a busy account's publish costs more than it need");
        }
    }

    async fn try_mark(&self, events: usize, rows: &[DeliveryId], now: Time) -> Result<()> {
        let table = &self.cx.table;
        let events = if self.account.may_start_sharding(now) { events as u64 } else { 0 };
        let Some(addition) = self.with_traffic(now, |traffic| traffic.take_in(events, rows, now)) else {
            return Ok(());
        };
        let events = repo::markers::add(table, &addition).await?;
        self.with_traffic(now, |traffic| traffic.confirm(&addition));

        if self.account.is_due_for_sharding(events, now)
            && let Some(stored) = table.reload(self.account).await?
        {
            table.modify(&stored, |account| account.shard_if_busy(events, now)).await?;
            // Or its copy would have publishers go on counting.
            repo::account_copies::announce_account(table, &stored, now).await?;
        }
        Ok(())
    }

    pub(crate) fn is_marked(&self, row: &DeliveryId, now: Time) -> bool {
        self.with_traffic(now, |traffic| traffic.covers(row, now))
    }

    /// Writes the markers of `rows` again if a sweep may have checked those before the rows were stored.
    pub(crate) async fn mark_again_if_late(&self, rows: Vec<&DeliveryId>) -> Result<()> {
        let (now, mut markers) = (self.cx.now(), BTreeMap::<Time, Marker>::new());
        let needed = rows.into_iter().map(|row| Marker::of_row(&self.account.tenant, row));
        for late in needed.filter(|marker| self.format >= 3 && marker.may_be_over(now)) {
            markers.entry(late.since).and_modify(|marker| marker.absorb(&late)).or_insert(late);
        }
        let adding = markers.values().map(|marker| repo::markers::add(&self.cx.table, marker));
        try_join_all(adding.collect::<Vec<_>>()).await.map(drop)
    }
}
