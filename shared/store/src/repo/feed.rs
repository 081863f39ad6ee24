//! The feed, which lists an account's events in order. The feed entries of one batch share an item, a *block*.

use std::collections::BTreeSet;

use futures::future::try_join_all;
use surehook_core::account::Account;
use surehook_core::counts::account_hour::AccountHour;
use surehook_core::delivery::Delivery;
use surehook_core::event::feed_block::FeedBlock;
use surehook_core::event::{Event, FeedEntry};
use surehook_core::planted::is_bug_planted;
use surehook_core::value::channels::Channels;
use surehook_core::value::ids::{EventId, Seq, Tenant};
use surehook_core::value::placement::BLOCK_EVENTS;
use surehook_core::value::time::Time;

use crate::db::request::Write;
use crate::db::value::{Attributes, Key, as_map, id_in, list_in, new_etag};
use crate::error::Result;
use crate::keys::feed_partition;
use crate::repo::events;
use crate::repo::row_summaries::sharded_period;
use crate::table::cursor::Packing;
use crate::table::item::{Item, Stored, decode, decode_or_log, encode};
use crate::table::query::RangeQuery;
use crate::table::write::insertion;
use crate::table::{Table, implied};

/// Lets a query return the entries of a block as if each were an item of its own.
const BLOCKS: Packing = Packing { max_entries: BLOCK_EVENTS, unpack, key_before_item: key_before_block };
/// How many entries a count reads at a time.
const ENTRIES_PER_STRETCH: usize = 2000;

fn feed_key(tenant: &Tenant, position: &Seq) -> Key {
    Key { pk: feed_partition(tenant, position.shard()), sk: position.to_string() }
}

/// Returns the key of the item that would list `position`: its block, or else an entry of its own.
fn listing_key(tenant: &Tenant, position: &Seq) -> Key {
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
    const LATEST_FORMAT: u64 = 4;

    /// Only a block that is stored without its implied attributes needs more.
    fn min_format(&self) -> u64 {
        3
    }

    fn key(&self) -> Key {
        feed_key(&self.tenant, &self.position)
    }

    fn expires(&self) -> Option<Time> {
        Some(self.stored_until)
    }
}

/// Stores `block`, and returns false if its position is taken. `storage_format` is the format that every running function
/// knows.
pub async fn insert_block(table: &Table, block: &FeedBlock, storage_format: u64) -> Result<bool> {
    table.write(Write::insert(implied::leave_out(encode(block, &new_etag())?, storage_format))).await
}

/// Splits a block into its entries. An entry that is an item of its own is returned as it is.
fn unpack(item: Attributes) -> Result<Vec<Attributes>> {
    if !item.contains_key("lines") {
        return Ok(vec![item]);
    }
    decode::<FeedBlock>(item)?.entries().map(|entry| encode(&entry, "")).collect()
}

/// Returns a sort key just before the block of `position`, or `None` if `position` is in no block.
fn key_before_block(position: &str) -> Option<String> {
    if is_bug_planted("a cursor passes the rest of its block") {
        return None;
    }
    let mut key = position.parse::<Seq>().ok()?.block()?.to_string();
    // A prefix of a key sorts before the key.
    key.pop()?;
    Some(key)
}

/// Returns the events that an entry or a block lists, without decoding the rest of the item.
pub(crate) fn events_listed_in(item: &Attributes) -> Result<Vec<EventId>> {
    let Some(lines) = list_in(item, "lines") else {
        return Ok(vec![id_in(item, "event")?]);
    };
    lines.iter().filter_map(as_map).map(|line| id_in(line, "event")).collect()
}

async fn is_listed(table: &Table, event: &Event) -> Result<bool> {
    Ok(item_lists(table, event).await? == Some(true))
}

/// Returns whether the event is in the feed. If the event's block has not been written, this stores an empty block, so
/// that a publish still under way cannot add the event later. Only one call may complete a publish.
pub async fn is_listed_or_close_block(table: &Table, event: &Event) -> Result<bool> {
    if is_bug_planted("a repeat leaves a block free") {
        return is_listed(table, event).await;
    }
    match (item_lists(table, event).await?, FeedBlock::empty(event)) {
        (None, Some(empty)) => match table.insert(&empty).await? {
            Some(_) => Ok(false),
            // Another call has just written the block.
            None => is_listed(table, event).await,
        },
        (listed, _) => Ok(listed == Some(true)),
    }
}

/// Stores `moved` in place of `old`, with a feed entry at its new position. Returns `None` if the event has changed since
/// `old` was read.
///
/// Both writes are one transaction. A racing call may complete the publish at the old position, whose entry no longer
/// counts. So a move without its entry would take an accepted event out of the feed.
pub async fn store_move(
    table: &Table,
    old: &Stored<Event>,
    moved: &Event,
    data_bytes: usize,
) -> Result<Option<Stored<Event>>> {
    table.replace_with(old, moved, Some(insertion(&moved.feed_entry(data_bytes))?)).await
}

/// Occupies the erased `event`'s position in the feed, before a publish that is still under way can write there.
///
/// Such a publish has a copy of the event from before it was erased, and would list the event with its channels.
pub async fn preempt_publish(table: &Table, event: &Event) -> Result<()> {
    let is_listed = is_listed_or_close_block(table, event).await?;
    if !is_listed && event.feed_position().block().is_none() {
        let data_bytes = 0;
        table.insert(&event.feed_entry(data_bytes)).await?;
    }
    Ok(())
}

/// Returns whether the item at the event's place in the feed lists the event, or `None` if there is no item there.
async fn item_lists(table: &Table, event: &Event) -> Result<Option<bool>> {
    let Some(block_position) = event.feed_position().block() else {
        let entry = table.get_attributes(&feed_key(&event.tenant, event.feed_position())).await?;
        return Ok(entry.map(|_| true));
    };
    let block = table.get::<FeedBlock>(&feed_key(&event.tenant, &block_position)).await?;
    Ok(block.map(|block| block.entries().any(|entry| entry.position == event.seq)))
}

/// Returns the rows whose event the feed does not list at the event's own seq. The publish of such an event was cut
/// off, or completed late.
pub async fn with_unlisted_events<'r>(table: &Table, rows: &[&'r Delivery]) -> Result<Vec<&'r Delivery>> {
    let key = |row: &Delivery| listing_key(&row.tenant, &row.event_seq);
    let fetched = table.fetch(rows.iter().map(|row| key(row)).collect::<Vec<_>>()).await?;
    let is_listed = |row: &Delivery| match row.event_seq.block() {
        None => fetched.readable::<FeedEntry>(&key(row)).is_some(),
        Some(_) => (fetched.readable::<FeedBlock>(&key(row)))
            .is_some_and(|block| block.entries().any(|entry| entry.position == row.event_seq)),
    };
    Ok(rows.iter().copied().filter(|row| !is_listed(row)).collect())
}

/// Takes the channels off the entries at `positions`.
pub async fn remove_channels_at(table: &Table, tenant: &Tenant, positions: BTreeSet<&Seq>) -> Result<()> {
    let (in_blocks, alone): (Vec<&Seq>, Vec<&Seq>) =
        positions.into_iter().partition(|position| position.block().is_some());
    let keys = |positions: &[&Seq]| BTreeSet::from_iter(positions.iter().map(|position| listing_key(tenant, position)));
    let (blocks, entries) = tokio::try_join!(
        table.get_all::<FeedBlock>(Vec::from_iter(keys(&in_blocks))),
        table.get_all::<FeedEntry>(Vec::from_iter(keys(&alone))),
    )?;

    let clear_block = |block: &mut FeedBlock| in_blocks.iter().for_each(|position| block.remove_channels_of(position));
    let clear_entry = |entry: &mut FeedEntry| entry.channels = Channels::default();
    tokio::try_join!(
        try_join_all(blocks.iter().map(|block| table.modify(block, clear_block)).collect::<Vec<_>>()),
        try_join_all(entries.iter().map(|entry| table.modify(entry, clear_entry)).collect::<Vec<_>>()),
    )
    .map(drop)
}

/// Counts the events in the next stretch of the feed of `hour`. Returns them, and where the stretch ends if there is more.
pub async fn count_stretch(table: &Table, hour: &AccountHour) -> Result<(u64, Option<Seq>)> {
    let range = (Seq::first_at(hour.hour.start()), Seq::last_at(hour.hour.last_moment()));
    let partition = |shard| feed_partition(&hour.tenant, shard);
    let query = table.query_shards::<FeedEntry>(partition, range, sharded_period(hour)).packed(BLOCKS);
    let mut query = query.after(hour.feed.after.as_ref()).in_pages_of(ENTRIES_PER_STRETCH);
    let items = query.raw_page().await?;
    let reached = items.last().filter(|_| query.has_more()).map(|last| id_in(last, "sk")).transpose()?;

    let counts = async |item| match decode_or_log::<FeedEntry>(item) {
        Some(entry) => is_first_listing(table, &entry).await,
        // It most likely stands for one event. Waiting for it would hold up the hour's rescues, and any erasure.
        None => Ok(true),
    };
    let is_counted = try_join_all(Vec::from_iter(items.into_iter().map(counts))).await?;
    Ok((is_counted.into_iter().map(u64::from).sum(), reached))
}

/// Whether `entry` is the one that its event is counted by, which is the first that lists it. An event that has moved can
/// be listed at several positions.
async fn is_first_listing(table: &Table, entry: &FeedEntry) -> Result<bool> {
    if entry.hidden || entry.position == entry.event_seq || is_bug_planted("a moved event is counted at each position")
    {
        return Ok(!entry.hidden);
    }
    let event = events::get_at(table, &entry.tenant, &entry.event, &entry.event_seq).await?;
    if event.and_then(|event| event.first_moved_position).is_some_and(|first| first != entry.position) {
        return Ok(false);
    }

    let at_own_seq = table.get_attributes(&listing_key(&entry.tenant, &entry.event_seq)).await?;
    for item in at_own_seq.map(unpack).transpose()?.into_iter().flatten() {
        let earlier = decode::<FeedEntry>(item)?;
        if earlier.position == entry.event_seq && !earlier.hidden {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Queries an account's feed oldest first, from `since` to `until`, both included.
pub fn list<'t>(
    table: &'t Table,
    account: &Account,
    since: Time,
    until: Time,
    after: Option<&Seq>,
) -> RangeQuery<'t, FeedEntry> {
    let range = (Seq::first_at(since), Seq::last_at(until));
    let partition = |shard| feed_partition(&account.tenant, shard);
    let sharded = if is_bug_planted("the feed is read in shard 0 alone") { None } else { account.sharded };
    table.query_shards(partition, range, sharded).packed(BLOCKS).after(after)
}
