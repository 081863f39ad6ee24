//! Erasing what a deleted subscription or account leaves. It reads only keys and ids, so it also
//! erases items that cannot be read. It is safe to start again from the top.

use std::collections::BTreeSet;

use futures::future::try_join_all;
use surehook_core::job::erasure::{Erasure, ErasurePlace};
use surehook_core::value::ids::{EventId, Seq, SubscriptionId, Tenant, Uid};
use surehook_core::value::placement::SHARDS;
use surehook_core::value::time::Time;

use crate::db::value::{Attributes, Key, id_in};
use crate::error::Result;
use crate::keys::{event_partition, feed_partition, log_partition, pace_partition, subscription_key, tenant_partition};
use crate::repo::aliases::event_alias_key_in;
use crate::repo::feed::events_listed_in;
use crate::repo::jobs::JobItem;
use crate::repo::outbox::outbox_in;
use crate::repo::tags::tag_keys_in;
use crate::repo::{outbox, subscriptions};
use crate::table::Table;
use crate::table::item::Item;
use crate::table::query::RangeQuery;
use crate::table::shard::Shard;

const PREFIX: &str = "erase#";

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

impl JobItem for Erasure {
    const KEY_PREFIX: &str = PREFIX;
}

/// Deletes a bounded amount from the erasure's place on. Returns the next place, or `None` at the end.
pub async fn run_slice(table: &Table, erasure: &Erasure) -> Result<Option<ErasurePlace>> {
    let (tenant, here) = (&erasure.tenant, || erasure.place.clone());
    Ok(match (&erasure.subscription, &erasure.place) {
        (Some(uid), _) => (erase_log_page(table, tenant, uid, SHARDS, erasure.with_events).await?.has_more).then(here),
        (None, ErasurePlace::Logs(after)) => Some(erase_logs(table, erasure, after.clone()).await?),
        (None, ErasurePlace::Events) => Some(erase_events(table, tenant).await?),
        (None, ErasurePlace::Rest) => (erase_page(table, tenant_partition(tenant)).await?.has_more).then(here),
    })
}

async fn erase_logs(table: &Table, erasure: &Erasure, mut after: Option<SubscriptionId>) -> Result<ErasurePlace> {
    let tenant = &erasure.tenant;
    let mut query = raw_subscriptions(table, tenant, after.as_ref());
    for subscription in query.raw_page().await? {
        let uid = id_in(&subscription, "uid")?;
        let erased = erase_log_page(table, tenant, &uid, last_shard_of(&subscription), true).await?;
        if !erased.has_more {
            table.put(&erasure.last_pass_over(&uid)).await?;
            after = Some(id_in(&subscription, "id")?);
        }
        if erased.items > 0 {
            return Ok(ErasurePlace::Logs(after));
        }
    }
    Ok(if query.has_more() { ErasurePlace::Logs(after) } else { ErasurePlace::Events })
}

/// The subscriptions after `after`, as many at a time as a slice passes over.
pub(crate) fn raw_subscriptions<'t>(
    table: &'t Table,
    tenant: &Tenant,
    after: Option<&SubscriptionId>,
) -> RangeQuery<'t, ()> {
    let query = table.query_prefix(tenant_partition(tenant), subscriptions::PREFIX).in_pages_of(LOGS);
    query.after(after.map(|id| subscription_key(tenant, id).sk))
}

/// Only a row leads to the event of a publish that was cut off. So `with_events`, a row's event goes first.
async fn erase_log_page(
    table: &Table,
    tenant: &Tenant,
    log: &Uid,
    last_shard: u8,
    with_events: bool,
) -> Result<Erased> {
    let erase = async |partition: String| {
        let (items, has_more) = first_page(table, partition, "!", "~").await?;
        let events = if with_events { events_of_rows(&items) } else { BTreeSet::new() };
        if !erase_whole_events(table, tenant, &events).await? {
            return Ok(Erased { items: items.len(), has_more: true });
        }
        erase_items(table, &items).await.map(|()| Erased { items: items.len(), has_more })
    };
    let shards = (0..=last_shard).map(|shard| log_partition(tenant, log, shard));
    let pages = try_join_all(shards.chain([pace_partition(tenant, log)]).map(erase).collect::<Vec<_>>()).await?;
    Ok(Erased { items: pages.iter().map(|page| page.items).sum(), has_more: pages.iter().any(|page| page.has_more) })
}

/// The first items of the feed up to `until`, the events that they list, and whether there may be more.
pub(crate) async fn first_in_feed(
    table: &Table,
    tenant: &Tenant,
    until: &Seq,
) -> Result<(Vec<Key>, BTreeSet<EventId>, bool)> {
    let (mut keys, mut events) = (Vec::new(), BTreeSet::new());
    for shard in 0..=SHARDS {
        let mut query = table.query::<()>(feed_partition(tenant, shard), "!", until).in_pages_of(EVENTS);
        for item in query.raw_page().await? {
            if events.len() >= EVENTS {
                return Ok((keys, events, true));
            }
            events.extend(events_listed_in(&item)?);
            keys.push(Key::of(&item));
        }
        if query.has_more() {
            return Ok((keys, events, true));
        }
    }
    Ok((keys, events, false))
}

async fn erase_events(table: &Table, tenant: &Tenant) -> Result<ErasurePlace> {
    let (entries, events, has_more) = first_in_feed(table, tenant, &Seq::last_at(Time::MAX)).await?;
    if !erase_whole_events(table, tenant, &events).await? {
        return Ok(ErasurePlace::Events);
    }
    table.delete_all(&entries).await?;
    Ok(if has_more { ErasurePlace::Events } else { ErasurePlace::Rest })
}

/// False if one has so many pointers that it takes a further slice. What leads to it must stay until then.
async fn erase_whole_events(table: &Table, tenant: &Tenant, events: &BTreeSet<EventId>) -> Result<bool> {
    let erasing = events.iter().map(|id| erase_page(table, event_partition(tenant, id)));
    Ok(try_join_all(erasing.collect::<Vec<_>>()).await?.iter().all(|page| !page.has_more))
}

async fn erase_page(table: &Table, partition: String) -> Result<Erased> {
    let (items, has_more) = first_page(table, partition, "!", "~").await?;
    erase_items(table, &items).await.map(|()| Erased { items: items.len(), has_more })
}

/// The first items of a range, and whether there may be more.
pub(crate) async fn first_page(
    table: &Table,
    partition: String,
    from: &str,
    to: &str,
) -> Result<(Vec<Attributes>, bool)> {
    let mut query = table.query::<()>(partition, from, to).in_pages_of(ITEMS);
    Ok((query.raw_page().await?, query.has_more()))
}

pub(crate) async fn erase_items(table: &Table, items: &[Attributes]) -> Result<()> {
    outbox::store(table, items.iter().flat_map(outbox_in).collect()).await?;
    // Only an event leads to the entries of its tags and its alias, so those go first.
    let entries = items.iter().flat_map(tag_keys_in).chain(items.iter().filter_map(event_alias_key_in));
    table.delete_all(&Vec::from_iter(BTreeSet::from_iter(entries))).await?;
    table.delete_all(&Vec::from_iter(items.iter().map(Key::of))).await
}

pub(crate) fn last_shard_of(subscription: &Attributes) -> u8 {
    if subscription.contains_key("spread") { SHARDS } else { 0 }
}

/// The events of the rows among `items`.
pub(crate) fn events_of_rows(items: &[Attributes]) -> BTreeSet<EventId> {
    items.iter().filter_map(|item| id_in(item, "event").ok()).collect()
}

struct Erased {
    items: usize,
    has_more: bool,
}
