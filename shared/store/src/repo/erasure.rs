//! Erasing what a deleted subscription or account leaves. An erasure reads only keys and ids, so it also removes items
//! that cannot be decoded. It can safely be started again from the beginning.

use std::collections::BTreeSet;

use futures::future::try_join_all;
use surehook_core::delivery::Delivery;
use surehook_core::job::erasure::{Erasure, ErasurePlace};
use surehook_core::planted::is_bug_planted;
use surehook_core::value::ids::{EventId, Seq, SubscriptionId, Tenant, Uid};
use surehook_core::value::placement::SHARDS;
use surehook_core::value::time::Time;

use crate::db::value::{Attributes, Key, MAX_SORT_KEY, MIN_SORT_KEY, id_in};
use crate::error::Result;
use crate::keys::{
    HOUR_PREFIX, SHARDED, SUBSCRIPTION_PREFIX, TRAFFIC_PREFIX, activity_partition, event_partition, feed_partition,
    log_partition, pace_partition, subscription_key, tenant_partition,
};
use crate::repo::aliases::event_alias_key_in;
use crate::repo::event_parts::part_keys_in;
use crate::repo::feed::events_listed_in;
use crate::repo::jobs::JobItem;
use crate::repo::outbox;
use crate::repo::outbox::outbox_in;
use crate::repo::tags::tag_keys_in;
use crate::table::Table;
use crate::table::item::Item;
use crate::table::query::RangeQuery;
use crate::table::shard::Shard;

const PREFIX: &str = "erase#";

/// How many items a slice deletes from each partition.
const ITEMS_PER_SLICE: usize = 200;
/// How many of the feed's events a slice deletes, each with the items that are stored beside it.
const EVENTS_PER_SLICE: usize = 100;
/// How many empty logs a slice passes over.
const LOGS_PER_SLICE: usize = 25;

/// What came of erasing the first page of one or more partitions.
struct ErasedPage {
    /// How many items were found.
    items: usize,
    has_more: bool,
}

impl Item for Erasure {
    fn key(&self) -> Key {
        erasure_key(&self.tenant, self.subscription.as_ref())
    }

    fn due(&self) -> Option<(Shard, Time)> {
        Some((Shard::Jobs, self.due_at))
    }
}

impl JobItem for Erasure {
    const KEY_PREFIX: &str = PREFIX;
}

fn erasure_key(tenant: &Tenant, subscription: Option<&Uid>) -> Key {
    let target = subscription.map_or("account", Uid::as_str);
    Key { pk: format!("X#{tenant}"), sk: format!("{PREFIX}{target}") }
}

/// Returns those of `tenants` whose accounts are deleted, and not yet fully erased.
pub(crate) async fn being_erased(table: &Table, tenants: BTreeSet<&Tenant>) -> Result<BTreeSet<Tenant>> {
    let erasures = table.get_all::<Erasure>(tenants.iter().map(|tenant| erasure_key(tenant, None)).collect()).await?;
    Ok(erasures.into_iter().map(|erasure| erasure.into_inner().tenant).collect())
}

/// Deletes a row whose subscription or account is gone, unless an erasure is still to reach the row.
///
/// The erasure counts the row. It also needs the row to find the event of a publish that was cut off.
pub async fn delete_ownerless_row(table: &Table, row: &Delivery) -> Result<()> {
    let keys = vec![erasure_key(&row.tenant, None), erasure_key(&row.tenant, Some(&row.id.subscription_uid))];
    if !table.get_all::<Erasure>(keys).await?.is_empty() {
        return Ok(());
    }
    table.delete(row).await
}

/// Deletes a bounded amount from the erasure's place on. Returns the next place, or `None` at the end.
pub async fn run_slice(table: &Table, erasure: &Erasure) -> Result<Option<ErasurePlace>> {
    let tenant = &erasure.tenant;
    let erased = match (&erasure.subscription, &erasure.place) {
        (Some(uid), _) => erase_log_page(table, tenant, uid, SHARDS, erasure.with_events).await?,
        (None, ErasurePlace::Logs(after)) => return erase_logs(table, erasure, after.clone()).await.map(Some),
        (None, ErasurePlace::Events) => return erase_events(table, tenant).await.map(Some),
        (None, ErasurePlace::Rest) => erase_rest(table, tenant).await?,
    };
    Ok(erased.has_more.then(|| erasure.place.clone()))
}

/// Erases a page of the first log that has items, among the subscriptions after `after`. Each log that is then empty
/// gets a job for its last pass. Returns the next place.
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

/// Queries the subscriptions after `after` without decoding them, as many at a time as a slice passes over.
pub(crate) fn raw_subscriptions<'t>(
    table: &'t Table,
    tenant: &Tenant,
    after: Option<&SubscriptionId>,
) -> RangeQuery<'t, ()> {
    let query = table.query_prefix(tenant_partition(tenant), SUBSCRIPTION_PREFIX).in_pages_of(LOGS_PER_SLICE);
    query.after(after.map(|id| subscription_key(tenant, id).sk))
}

/// Erases a page of each shard of a log, and the subscription's rate counters.
///
/// If `with_events` is set, a row's event is erased before the row, since only a row leads to the event of a publish
/// that was cut off.
async fn erase_log_page(
    table: &Table,
    tenant: &Tenant,
    log: &Uid,
    last_shard: u8,
    with_events: bool,
) -> Result<ErasedPage> {
    let erase = async |partition: String| {
        let (items, has_more) = first_page(table, partition, MIN_SORT_KEY, MAX_SORT_KEY).await?;
        let events = if with_events { events_of_rows(&items) } else { BTreeSet::new() };
        if !erase_whole_events(table, tenant, &events).await? {
            return Ok(ErasedPage { items: items.len(), has_more: true });
        }
        erase_items(table, &items).await?;
        Result::<_>::Ok(ErasedPage { items: items.len(), has_more })
    };

    let last_shard = if is_bug_planted("an erasure leaves a log's shards") { 0 } else { last_shard };
    let shards = (0..=last_shard).map(|shard| log_partition(tenant, log, shard));
    let pages = try_join_all(shards.chain([pace_partition(tenant, log)]).map(erase).collect::<Vec<_>>()).await?;
    Ok(ErasedPage {
        items: pages.iter().map(|page| page.items).sum(),
        has_more: pages.iter().any(|page| page.has_more),
    })
}

/// Returns the keys of the feed's first items up to `until`, the events that they list, and whether there may be more.
pub(crate) async fn first_in_feed(
    table: &Table,
    tenant: &Tenant,
    until: &Seq,
) -> Result<(Vec<Key>, BTreeSet<EventId>, bool)> {
    let mut keys = Vec::new();
    let mut events = BTreeSet::new();
    for shard in 0..=SHARDS {
        let mut query =
            table.query::<()>(feed_partition(tenant, shard), MIN_SORT_KEY, until).in_pages_of(EVENTS_PER_SLICE);
        for item in query.raw_page().await? {
            if events.len() >= EVENTS_PER_SLICE {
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

/// Erases the feed's first events, and then the items of the feed that list them. Returns the next place.
async fn erase_events(table: &Table, tenant: &Tenant) -> Result<ErasurePlace> {
    let (entries, events, has_more) = first_in_feed(table, tenant, &Seq::last_at(Time::MAX)).await?;
    if !erase_whole_events(table, tenant, &events).await? {
        return Ok(ErasurePlace::Events);
    }
    table.delete_all(&entries).await?;
    Ok(if has_more { ErasurePlace::Events } else { ErasurePlace::Rest })
}

/// Erases `events` with their pointers. Returns false if an event has so many pointers that it takes another slice. The
/// items that lead to that event are still needed then.
async fn erase_whole_events(table: &Table, tenant: &Tenant, events: &BTreeSet<EventId>) -> Result<bool> {
    let erasing = events.iter().map(|id| erase_page(table, event_partition(tenant, id)));
    Ok(try_join_all(erasing.collect::<Vec<_>>()).await?.iter().all(|page| !page.has_more))
}

/// Erases a page of the tenant's hours and counts of traffic, and once those are gone, of its own partition.
async fn erase_rest(table: &Table, tenant: &Tenant) -> Result<ErasedPage> {
    let (items, has_more) =
        first_page(table, activity_partition(tenant), TRAFFIC_PREFIX, &format!("{HOUR_PREFIX}~")).await?;
    erase_items(table, &items).await?;
    if has_more {
        return Ok(ErasedPage { items: items.len(), has_more });
    }
    erase_page(table, tenant_partition(tenant)).await
}

async fn erase_page(table: &Table, partition: String) -> Result<ErasedPage> {
    let (items, has_more) = first_page(table, partition, MIN_SORT_KEY, MAX_SORT_KEY).await?;
    erase_items(table, &items).await?;
    Ok(ErasedPage { items: items.len(), has_more })
}

/// Returns the first items of a range, and whether there may be more.
pub(crate) async fn first_page(
    table: &Table,
    partition: String,
    from: &str,
    to: &str,
) -> Result<(Vec<Attributes>, bool)> {
    let mut query = table.query::<()>(partition, from, to).in_pages_of(ITEMS_PER_SLICE);
    Ok((query.raw_page().await?, query.has_more()))
}

/// Deletes `items`, and the parts and the entries for the tags and aliases of the events among them. The notices in
/// their outboxes are kept, as items of their own.
pub(crate) async fn erase_items(table: &Table, items: &[Attributes]) -> Result<()> {
    outbox::store(table, items.iter().flat_map(outbox_in).collect()).await?;
    // Only an event leads to its parts and to the entries of its tags and its alias, so those are deleted first.
    let entries = items.iter().flat_map(tag_keys_in).chain(items.iter().filter_map(event_alias_key_in));
    let dependents = BTreeSet::from_iter(entries.chain(items.iter().flat_map(part_keys_in)));
    table.delete_all(&Vec::from_iter(dependents)).await?;
    table.delete_all(&Vec::from_iter(items.iter().map(Key::of))).await
}

/// Returns the highest shard that the subscription's log can have.
pub(crate) fn last_shard_of(subscription: &Attributes) -> u8 {
    if subscription.contains_key(SHARDED) { SHARDS } else { 0 }
}

/// Returns the ids of the events of the rows among `items`.
pub(crate) fn events_of_rows(items: &[Attributes]) -> BTreeSet<EventId> {
    items.iter().filter_map(|item| id_in(item, "event").ok()).collect()
}
