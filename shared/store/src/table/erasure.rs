//! Erasing what a deleted subscription or account leaves. It reads only keys and ids, so it also
//! erases items that cannot be read. It is safe to start again from the top.

use std::collections::HashSet;

use futures::future::try_join_all;
use surehook_core::erasure::Place;
use surehook_core::ids::{EventId, SubscriptionId, Tenant, Uid};
use surehook_core::placing::SHARDS;
use surehook_core::time::Time;

use super::accounts::tenant_partition;
use super::aliases::event_alias_key_in;
use super::deliveries::log_partition;
use super::events::event_partition;
use super::feed::{events_listed_in, feed_partition};
use super::item::{Key, id_in};
use super::subscriptions::{self, subscription_key};
use super::tags::tag_keys_in;
use super::untold::untold_in;
use super::{Erasure, Item, Shard, Table};
use crate::Result;
use crate::clock::Deadline;

pub(super) const PREFIX: &str = "erase#";

impl Item for Erasure {
    fn key(&self) -> Key {
        let what = self.subscription.as_ref().map_or("account", Uid::as_str);
        Key { pk: format!("X#{}", self.tenant), sk: format!("{PREFIX}{what}") }
    }

    fn due(&self) -> Option<(Shard, Time)> {
        Some((Shard::Jobs, self.due_at))
    }
}

/// How much a slice deletes: so many items of each shard, or so many events with all that is beside them.
const ITEMS: usize = 200;
const EVENTS: usize = 100;
/// How many empty logs a slice passes over.
const LOGS: usize = 25;

impl Table {
    /// Deletes a bounded amount from the erasure's place on. Returns the next place, or `None` at the end.
    pub async fn erase_slice(&self, erasure: &Erasure) -> Result<Option<Place>> {
        let (tenant, here) = (&erasure.tenant, || erasure.place.clone());
        Ok(match (&erasure.subscription, &erasure.place) {
            (Some(uid), _) => (self.erase_log_page(tenant, uid, SHARDS).await?.has_more).then(here),
            (None, Place::Logs(after)) => Some(self.erase_logs(tenant, after.clone()).await?),
            (None, Place::Events) => Some(self.erase_events(tenant).await?),
            (None, Place::Rest) => (self.erase_page(tenant_partition(tenant)).await?.has_more).then(here),
        })
    }

    /// A whole pass. True once nothing is left; false if `deadline` came first.
    pub async fn erase(&self, erasure: &Erasure, deadline: Deadline) -> Result<bool> {
        let mut erasure = Erasure { place: Place::default(), ..erasure.clone() };
        loop {
            let (before, Some(place)) = (erasure.place.clone(), self.erase_slice(&erasure).await?) else {
                return Ok(true);
            };
            // Only after a slice that had work, or a caller that is always late would never get further.
            if place == before && deadline.has_passed() {
                return Ok(false);
            }
            erasure.place = place;
        }
    }

    async fn erase_logs(&self, tenant: &Tenant, mut after: Option<SubscriptionId>) -> Result<Place> {
        let walk = self.walk_prefix::<()>(tenant_partition(tenant), subscriptions::PREFIX).in_pages_of(LOGS);
        let mut walk = walk.after(after.as_ref().map(|id| subscription_key(tenant, id).sk));
        for subscription in walk.raw_page().await? {
            let last_shard = if subscription.contains_key("spread") { SHARDS } else { 0 };
            let erased = self.erase_log_page(tenant, &id_in(&subscription, "uid")?, last_shard).await?;
            if !erased.has_more {
                after = Some(id_in(&subscription, "id")?);
            }
            if erased.items > 0 {
                return Ok(Place::Logs(after));
            }
        }
        Ok(if walk.has_more() { Place::Logs(after) } else { Place::Events })
    }

    async fn erase_log_page(&self, tenant: &Tenant, log: &Uid, last_shard: u8) -> Result<Erased> {
        let erasing = (0..=last_shard).map(|shard| self.erase_page(log_partition(tenant, log, shard)));
        let pages = try_join_all(erasing.collect::<Vec<_>>()).await?;
        Ok(Erased {
            items: pages.iter().map(|page| page.items).sum(),
            has_more: pages.iter().any(|page| page.has_more),
        })
    }

    /// The first items of the feed, the events that they list, and whether there may be more.
    async fn first_in_feed(&self, tenant: &Tenant) -> Result<(Vec<Key>, HashSet<EventId>, bool)> {
        let (mut keys, mut events) = (Vec::new(), HashSet::new());
        for shard in 0..=SHARDS {
            let mut walk = self.walk::<()>(feed_partition(tenant, shard), "!", "~").in_pages_of(EVENTS);
            for item in walk.raw_page().await? {
                if events.len() >= EVENTS {
                    return Ok((keys, events, true));
                }
                events.extend(events_listed_in(&item)?);
                keys.push(Key::of(&item));
            }
            if walk.has_more() {
                return Ok((keys, events, true));
            }
        }
        Ok((keys, events, false))
    }

    async fn erase_events(&self, tenant: &Tenant) -> Result<Place> {
        let (entries, events, has_more) = self.first_in_feed(tenant).await?;
        let erased = try_join_all(events.iter().map(|id| self.erase_page(event_partition(tenant, id)))).await?;
        // An event with very many pointers takes further slices, so its feed entry stays until then.
        if erased.iter().any(|page| page.has_more) {
            return Ok(Place::Events);
        }
        self.delete_all(&entries).await?;
        Ok(if has_more { Place::Events } else { Place::Rest })
    }

    async fn erase_page(&self, partition: String) -> Result<Erased> {
        let mut walk = self.walk::<()>(partition, "!", "~").in_pages_of(ITEMS);
        let items = walk.raw_page().await?;
        self.set_aside(items.iter().flat_map(untold_in).collect()).await?;
        // Only an event leads to the entries of its tags and its alias, so those go first.
        let entries = items.iter().flat_map(tag_keys_in).chain(items.iter().filter_map(event_alias_key_in));
        self.delete_all(&Vec::from_iter(HashSet::<Key>::from_iter(entries))).await?;
        let keys: Vec<Key> = items.iter().map(Key::of).collect();
        self.delete_all(&keys).await?;
        Ok(Erased { items: keys.len(), has_more: walk.has_more() })
    }
}

struct Erased {
    items: usize,
    has_more: bool,
}
