//! The delivery log: one partition for each subscription, in the order of creation.

use surehook_core::delivery::{Delivery, Status};
use surehook_core::ids::{DeliveryId, Seq, Tenant, Uid};
use surehook_core::policy::MAX_WAIT;
use surehook_core::replay::Pointer;
use surehook_core::subscription::Subscription;
use surehook_core::time::Time;

use super::item::Key;
use super::{Item, Shard, Stored, Table, Walk};
use crate::Result;

/// The trailing shard number is always 0 so far.
pub(super) fn log_partition(tenant: &Tenant, subscription: &Uid) -> String {
    format!("L#{tenant}#{subscription}#0")
}

pub(super) fn delivery_key(tenant: &Tenant, id: &DeliveryId) -> Key {
    Key { pk: log_partition(tenant, &id.subscription), sk: id.seq.to_string() }
}

impl Item for Delivery {
    fn key(&self) -> Key {
        delivery_key(&self.tenant, &self.id)
    }

    fn due(&self) -> Option<(Shard, Time)> {
        Some((Shard::of(&self.id), self.waiting()?.sweep_at))
    }

    fn expires(&self) -> Option<Time> {
        Some(self.finished()?.until)
    }
}

impl Table {
    pub async fn delivery(&self, tenant: &Tenant, id: &DeliveryId) -> Result<Option<Stored<Delivery>>> {
        self.get(&delivery_key(tenant, id)).await
    }

    /// Those of `ids` that have a row.
    pub async fn deliveries(&self, tenant: &Tenant, ids: &[DeliveryId]) -> Result<Vec<Stored<Delivery>>> {
        let keys: Vec<Key> = ids.iter().map(|id| delivery_key(tenant, id)).collect();
        let fetched = self.fetch(keys.clone()).await?;
        keys.iter().filter_map(|key| fetched.get(key).transpose()).collect()
    }

    /// Newest first, from `until` back to `since`, both included.
    pub fn log(
        &self,
        subscription: &Subscription,
        since: Time,
        until: Time,
        before: Option<&DeliveryId>,
    ) -> Walk<'_, Delivery> {
        // An event's rows share a position, and are ordered by subscription.
        let before =
            before.map(|id| format!("{}{}", id.seq, if subscription.uid < id.subscription { "!" } else { "" }));
        let partition = log_partition(&subscription.tenant, &subscription.uid);
        self.walk(partition, Seq::first_at(since), Seq::last_at(until)).backward().after(before)
    }

    /// Whether one of the newest rows was delivered at `time` or later. Asking only when it matters
    /// spares every delivered attempt a write to its subscription.
    pub async fn delivered_since(&self, subscription: &Subscription, time: Time) -> Result<bool> {
        let newest = self.log(subscription, Time::MIN, Time::MAX, None).in_pages_of(50).page().await?;
        Ok(newest.iter().any(|row| row.delivered_at().is_some_and(|at| at >= time)))
    }

    /// Removes a finished row, leaving what a replay needs to know beside its event.
    pub async fn trim(&self, row: &Delivery) -> Result<()> {
        if let Some(finished) = row.finished().filter(|_| row.status() == Status::Failed || row.request.is_some()) {
            let pointer = Pointer {
                tenant: row.tenant.clone(),
                event: row.event.clone(),
                event_seq: row.event_seq.clone(),
                request: row.request.clone().unwrap_or_else(|| row.event_seq.clone()),
                delivery: row.id.clone(),
                step: None,
                trimmed: None,
                stored_until: finished.until + MAX_WAIT,
            };
            let known = self.reload(&pointer).await?.map_or(pointer, Stored::into_inner);
            self.put(&Pointer { trimmed: Some(row.status()), ..known }).await?;
        }
        self.delete(row).await
    }
}
