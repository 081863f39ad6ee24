//! Erasing what a deleted subscription or account leaves. Whatever leads to other items goes after
//! them, so an erasure that stops anywhere can start again from the top.

use std::collections::HashSet;

use futures::future::try_join_all;
use surehook_core::ids::{EventId, Uid};
use surehook_core::time::Time;

use super::accounts::tenant_partition;
use super::deliveries::log_partition;
use super::events::event_partition;
use super::item::Key;
use super::{Erasure, Item, Shard, Table};
use crate::Result;
use crate::clock::Deadline;

impl Item for Erasure {
    fn key(&self) -> Key {
        let what = self.subscription.as_ref().map_or("account", Uid::as_str);
        Key { pk: format!("X#{}", self.tenant), sk: format!("erase#{what}") }
    }

    fn due(&self) -> Option<(Shard, Time)> {
        Some((Shard::Jobs, self.due_at))
    }
}

impl Table {
    /// True once nothing is left; false if `deadline` came first.
    pub async fn erase(&self, erasure: &Erasure, deadline: Deadline) -> Result<bool> {
        let tenant = &erasure.tenant;
        if let Some(subscription) = &erasure.subscription {
            return self.erase_partition(log_partition(tenant, subscription), Some(deadline)).await;
        }
        for subscription in self.subscriptions(tenant).await? {
            if !self.erase_partition(log_partition(tenant, &subscription.uid), Some(deadline)).await? {
                return Ok(false);
            }
        }
        let mut feed = self.feed(tenant, Time::MIN, Time::MAX, None).in_pages_of(100);
        while let entries = feed.page().await?
            && !entries.is_empty()
        {
            let events: HashSet<&EventId> = entries.iter().map(|entry| &entry.event).collect();
            try_join_all(events.iter().map(|id| self.erase_partition(event_partition(tenant, id), None))).await?;
            self.delete_all(&entries.iter().map(|entry| entry.key()).collect::<Vec<_>>()).await?;
            if deadline.has_passed() {
                return Ok(false);
            }
        }
        self.erase_partition(tenant_partition(tenant), Some(deadline)).await
    }

    async fn erase_partition(&self, partition: String, deadline: Option<Deadline>) -> Result<bool> {
        let mut walk = self.walk::<()>(partition, "!", "~");
        while let page = walk.raw_page().await?
            && !page.is_empty()
        {
            self.delete_all(&page.iter().map(Key::of).collect::<Vec<_>>()).await?;
            if deadline.is_some_and(Deadline::has_passed) {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
