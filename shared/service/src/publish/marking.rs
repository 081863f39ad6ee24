//! A publish's dealings with the marker of its minute, which also tells when to spread the account.

use std::collections::BTreeMap;

use futures::future::try_join_all;
use surehook_core::ids::DeliveryId;
use surehook_core::marker::Marker;
use surehook_core::time::Time;
use surehook_store::Result;

use super::storing::Publisher;

impl Publisher<'_> {
    /// Call before `rows` are written. If it fails, they get entries of their own.
    pub(super) async fn mark(&self, events: usize, rows: &[DeliveryId], now: Time) {
        if self.format >= 3
            && let Err(error) = self.try_mark(events, rows, now).await
        {
            tracing::warn!(account = %self.account.id, %error, "a busy account's publish costs more than it need");
        }
    }

    async fn try_mark(&self, events: usize, rows: &[DeliveryId], now: Time) -> Result<()> {
        let (table, tenant) = (&self.services.table, &self.account.tenant);
        let events = if self.account.may_spread(now) { events as u64 } else { 0 };
        let Some(addition) = table.with_traffic(tenant, now, |traffic| traffic.take_in(events, rows, now)) else {
            return Ok(());
        };
        let events = table.add_to_marker(&addition).await?;
        table.with_traffic(tenant, now, |traffic| traffic.confirm(&addition));

        if self.account.is_due_to_spread(events, now)
            && let Some(stored) = table.reload(self.account).await?
        {
            table.modify(&stored, |account| account.spread_if_busy(events, now)).await?;
            // Or its copy would have publishers go on counting.
            table.announce_account(&stored, now).await?;
        }
        Ok(())
    }

    pub(super) fn is_marked(&self, row: &DeliveryId, now: Time) -> bool {
        self.services.table.with_traffic(&self.account.tenant, now, |traffic| traffic.covers(row, now))
    }

    /// Call after writing or finding `rows`, which may have no entries. A sweep may have been there before them.
    pub(super) async fn mark_again_if_late(&self, rows: Vec<&DeliveryId>) -> Result<()> {
        let (now, mut markers) = (self.services.now(), BTreeMap::<Time, Marker>::new());
        let needed = rows.into_iter().map(|row| Marker::of_row(&self.account.tenant, row));
        for late in needed.filter(|marker| self.format >= 3 && marker.may_be_over(now)) {
            markers.entry(late.since).and_modify(|marker| marker.absorb(&late)).or_insert(late);
        }
        let adding = markers.values().map(|marker| self.services.table.add_to_marker(marker));
        try_join_all(adding.collect::<Vec<_>>()).await.map(drop)
    }
}
