//! The feed, which lists an account's events in order. The events of a batch share one item, a *page*.

use std::collections::BTreeSet;

use futures::future::try_join_all;
use surehook_core::account::Account;
use surehook_core::account::sharding::ShardedPeriod;
use surehook_core::delivery::Delivery;
use surehook_core::event::feed_block::FeedBlock;
use surehook_core::event::{Event, FeedEntry};
use surehook_core::value::channels::Channels;
use surehook_core::value::ids::{EventId, Seq, Tenant};
use surehook_core::value::placement::BLOCK_EVENTS;
use surehook_core::value::time::Time;

use crate::db::value::{Attributes, Key, as_map, id_in, list_in};
use crate::error::Result;
use crate::keys::feed_partition;
use crate::table::Table;
use crate::table::cursor::Packing;
use crate::table::item::{Item, decode, encode};
use crate::table::query::RangeQuery;

fn feed_key(tenant: &Tenant, position: &Seq) -> Key {
    Key { pk: feed_partition(tenant, position.shard()), sk: position.to_string() }
}

/// The entry or the page that lists `position`, if any does.
fn holder_key(tenant: &Tenant, position: &Seq) -> Key {
    feed_key(tenant, position.block().as_ref().unwrap_or(position))
}

impl Item for FeedEntry {
    fn key(&self) -> Key {
        feed_key(&self.tenant, &self.position)
    }

    fn expires(&self) -> Option<Time> {
        Some(self.stored_until)
    }
}

impl Item for FeedBlock {
    const VERSION: u64 = 3;

    fn key(&self) -> Key {
        feed_key(&self.tenant, &self.position)
    }

    fn expires(&self) -> Option<Time> {
        Some(self.stored_until)
    }
}

const PAGES: Packing = Packing { most: BLOCK_EVENTS, unpack, before_holder };

fn unpack(item: Attributes) -> Result<Vec<Attributes>> {
    if !item.contains_key("lines") {
        return Ok(vec![item]);
    }
    decode::<FeedBlock>(item)?.entries().map(|entry| encode(&entry, "")).collect()
}

fn before_holder(position: &str) -> Option<String> {
    let mut key = position.parse::<Seq>().ok()?.block()?.to_string();
    key.pop().map(|_| key)
}

/// The events that an entry or a page lists, without reading the rest of it.
pub(crate) fn events_listed_in(item: &Attributes) -> Result<Vec<EventId>> {
    let Some(lines) = list_in(item, "lines") else {
        return Ok(vec![id_in(item, "event")?]);
    };
    lines.iter().filter_map(as_map).map(|line| id_in(line, "event")).collect()
}

async fn lists(table: &Table, event: &Event) -> Result<bool> {
    Ok(feed_item_of(table, event).await? == Some(true))
}

/// The same, but after a no its page can never come to list it. The call that stored the event may
/// still be about to write that page, and only one call may complete a publish.
pub async fn close_block_unless_listed(table: &Table, event: &Event) -> Result<bool> {
    match (feed_item_of(table, event).await?, FeedBlock::empty(event)) {
        (None, Some(empty)) => Ok(table.insert(&empty).await?.is_none() && lists(table, event).await?),
        (lists_it, _) => Ok(lists_it == Some(true)),
    }
}

/// Whether the item at its place lists it, if there is one.
async fn feed_item_of(table: &Table, event: &Event) -> Result<Option<bool>> {
    let Some(page) = event.feed_position().block() else {
        return Ok(table.get_attributes(&feed_key(&event.tenant, event.feed_position())).await?.map(|_| true));
    };
    let page = table.get::<FeedBlock>(&feed_key(&event.tenant, &page)).await?;
    Ok(page.map(|page| page.entries().any(|entry| entry.position == event.seq)))
}

/// Those of `rows` whose event the feed does not list at its own seq: its publish was cut off, or completed late.
pub async fn with_unlisted_events<'r>(table: &Table, rows: &[&'r Delivery]) -> Result<Vec<&'r Delivery>> {
    let key = |row: &Delivery| holder_key(&row.tenant, &row.event_seq);
    let fetched = table.fetch(rows.iter().map(|row| key(row)).collect::<Vec<_>>()).await?;
    let is_listed = |row: &Delivery| match row.event_seq.block() {
        None => fetched.readable::<FeedEntry>(&key(row)).is_some(),
        Some(_) => (fetched.readable::<FeedBlock>(&key(row)))
            .is_some_and(|page| page.entries().any(|entry| entry.position == row.event_seq)),
    };
    Ok(rows.iter().copied().filter(|row| !is_listed(row)).collect())
}

/// Takes the channels off the entries at `positions`.
pub async fn remove_channels_at(table: &Table, tenant: &Tenant, positions: BTreeSet<&Seq>) -> Result<()> {
    let (paged, own): (Vec<&Seq>, Vec<&Seq>) = positions.into_iter().partition(|one| one.block().is_some());
    let keys = |positions: &[&Seq]| BTreeSet::from_iter(positions.iter().map(|one| holder_key(tenant, one)));
    let (pages, entries) = tokio::try_join!(
        table.get_all::<FeedBlock>(Vec::from_iter(keys(&paged))),
        table.get_all::<FeedEntry>(Vec::from_iter(keys(&own))),
    )?;
    let clear_page = |page: &mut FeedBlock| paged.iter().for_each(|position| page.remove_channels_of(position));
    let clear_entry = |entry: &mut FeedEntry| entry.channels = Channels::default();
    tokio::try_join!(
        try_join_all(pages.iter().map(|page| table.modify(page, clear_page)).collect::<Vec<_>>()),
        try_join_all(entries.iter().map(|entry| table.modify(entry, clear_entry)).collect::<Vec<_>>()),
    )
    .map(drop)
}

/// Oldest first, from `since` to `until`, both included.
pub fn list<'t>(
    table: &'t Table,
    account: &Account,
    since: Time,
    until: Time,
    after: Option<&Seq>,
) -> RangeQuery<'t, FeedEntry> {
    feed_within(table, &account.tenant, account.sharded, since, until).after(after)
}

fn feed_within<'t>(
    table: &'t Table,
    tenant: &Tenant,
    sharded: Option<ShardedPeriod>,
    since: Time,
    until: Time,
) -> RangeQuery<'t, FeedEntry> {
    let range = (Seq::first_at(since), Seq::last_at(until));
    table.query_shards(|shard| feed_partition(tenant, shard), range, sharded).packed(PAGES)
}
