//! Removing what an account stored before a given time, while the account stays in use.

use std::collections::BTreeSet;

use futures::future::try_join_all;
use surehook_core::job::purge::{Purge, PurgePlace};
use surehook_core::value::ids::{DeliveryId, EventId, Seq, SubscriptionId, Tenant, Uid};
use surehook_core::value::time::Time;

use crate::db::request::{Condition, Write};
use crate::db::value::{Attributes, Key, MAX_SORT_KEY, id_in};
use crate::error::Result;
use crate::keys::{CURRENT_EVENT, event_partition, log_partition, tenant_partition};
use crate::repo::aliases::event_alias_key_in;
use crate::repo::erasure::{events_of_rows, last_shard_of};
use crate::repo::event_parts::part_keys_in;
use crate::repo::jobs::JobItem;
use crate::repo::tags::tag_keys_in;
use crate::repo::{archives, deliveries, erasure, row_summaries};
use crate::table::Table;
use crate::table::item::{Item, Stored, decode_or_log};
use crate::table::shard::Shard;

const PREFIX: &str = "purge#";

/// What comes before the seq in the sort keys of a log: nothing for a row, `tried#` for an archive, and `retry#` for a
/// retry's entry.
const LOG_PREFIXES: [&str; 3] = ["", "tried#", "retry#"];

impl Item for Purge {
    fn key(&self) -> Key {
        Key { pk: tenant_partition(&self.tenant), sk: format!("{PREFIX}{}", self.day) }
    }

    fn due(&self) -> Option<(Shard, Time)> {
        Some((Shard::Jobs, self.due_at))
    }
}

impl JobItem for Purge {
    const KEY_PREFIX: &str = PREFIX;
}

/// Stores `purge`, which puts it into the due index.
pub async fn book(table: &Table, purge: &Purge) -> Result<()> {
    table.put(purge).await
}

/// Removes a bounded amount of what was made before `before`. Returns the next place, or `None` at the end.
pub async fn run_slice(table: &Table, purge: &Purge, before: Time, now: Time) -> Result<Option<PurgePlace>> {
    let tenant = &purge.tenant;
    let before = Seq::first_at(before);
    match &purge.place {
        PurgePlace::Logs(after) => purge_next_log(table, tenant, after.clone(), &before, now).await.map(Some),
        PurgePlace::Events => purge_feed(table, tenant, &before).await,
    }
}

/// Removes the feed's oldest events, and then the items of the feed that list them. Returns the next place, or `None`
/// at the end.
async fn purge_feed(table: &Table, tenant: &Tenant, before: &Seq) -> Result<Option<PurgePlace>> {
    let (entries, events, has_more) = erasure::first_in_feed(table, tenant, before).await?;
    let is_purged = purge_events(table, tenant, &events, before).await?;
    if is_purged {
        table.delete_all(&entries).await?;
    }
    Ok((has_more || !is_purged).then_some(PurgePlace::Events))
}

/// Removes a page of old items from the log of the first subscription after `after`. Returns the next place.
async fn purge_next_log(
    table: &Table,
    tenant: &Tenant,
    after: Option<SubscriptionId>,
    before: &Seq,
    now: Time,
) -> Result<PurgePlace> {
    let page = erasure::raw_subscriptions(table, tenant, after.as_ref()).in_pages_of(1).raw_page().await?;
    let Some(subscription) = page.first() else { return Ok(PurgePlace::Events) };
    let uid: Uid = id_in(subscription, "uid")?;

    for shard in 0..=last_shard_of(subscription) {
        for prefix in LOG_PREFIXES {
            let from = format!("{prefix}0");
            let to = format!("{prefix}{before}");
            let (items, has_more) = erasure::first_page(table, log_partition(tenant, &uid, shard), &from, &to).await?;
            let is_purged = purge_events(table, tenant, &events_of_rows(&items), before).await?;
            if is_purged {
                if prefix.is_empty() {
                    let rows = items.iter().cloned().filter_map(decode_or_log).map(Stored::into_inner);
                    row_summaries::keep_for_counting(table, &Vec::from_iter(rows), now).await?;
                }
                erasure::erase_items(table, &items).await?;
            }
            if has_more || !is_purged || !items.is_empty() {
                return Ok(PurgePlace::Logs(after));
            }
        }
    }
    Ok(PurgePlace::Logs(Some(id_in(subscription, "id")?)))
}

/// Purges each of `events`. Returns false if an event must be looked at again. The items that lead to that event are
/// still needed then.
async fn purge_events(table: &Table, tenant: &Tenant, events: &BTreeSet<EventId>, before: &Seq) -> Result<bool> {
    let purging = events.iter().map(|id| purge_event(table, tenant, id, before));
    Ok(try_join_all(purging.collect::<Vec<_>>()).await?.into_iter().all(|is_purged| is_purged))
}

/// Removes the events with this id that are older than `before`, with their pointers. Returns false if the event under
/// the id changed meanwhile, and must be looked at again.
async fn purge_event(table: &Table, tenant: &Tenant, id: &EventId, before: &Seq) -> Result<bool> {
    let mut query = table.query::<()>(event_partition(tenant, id), CURRENT_EVENT, MAX_SORT_KEY);
    let mut items = Vec::new();
    while query.has_more() {
        items.extend(query.raw_page().await?);
    }
    let is_old =
        |item: &Attributes| id_in::<Seq>(item, "seq").or(id_in(item, "eventSeq")).is_ok_and(|seq| seq < *before);
    items.retain(is_old);

    // A replay's row can be younger than `before`. Nothing will lead to it any more, so it loses the event's data here.
    let pointed: Vec<DeliveryId> = items.iter().filter_map(|item| id_in(item, "delivery").ok()).collect();
    for row in deliveries::get_all(table, tenant, &pointed).await? {
        archives::remove_redirects(table, &row).await?;
        table.modify(&row, |row| *row = row.clone().without_event_data()).await?;
    }

    let dependents = items.iter().flat_map(tag_keys_in).chain(items.iter().flat_map(part_keys_in));
    table.delete_all(&Vec::from_iter(dependents)).await?;
    // A new event can take the alias, or the id, at any moment. So both deletes are conditional.
    for (alias, item) in items.iter().filter_map(|item| Some((event_alias_key_in(item)?, item))) {
        table.write(Write::Delete { key: alias, condition: Condition::equals("id", item["id"].clone()) }).await?;
    }

    let (current, others): (Vec<_>, Vec<_>) = items.iter().partition(|item| Key::of(item).sk == CURRENT_EVENT);
    table.delete_all(&Vec::from_iter(others.into_iter().map(Key::of))).await?;
    match current.first() {
        Some(event) => {
            // An event whose id was generated may be stored without its seq. One that takes the id later never is.
            let has_generated_id = Condition::EXISTS.and(Condition::Lacks("seq"));
            let condition = Condition::equals("seq", event["seq"].clone()).or(has_generated_id);
            table.write(Write::Delete { key: Key::of(event), condition }).await
        }
        None => Ok(true),
    }
}
