//! The list of an account's events that have one tag.

use surehook_core::delivery::Delivery;
use surehook_core::event::tags::TagEntry;
use surehook_core::value::ids::{Seq, Tag, Tenant};
use surehook_core::value::time::Time;

use crate::db::value::{Attributes, Key, as_text, id_in, list_in, map_in};
use crate::error::Result;
use crate::repo::events;
use crate::table::Table;
use crate::table::item::Item;
use crate::table::query::RangeQuery;

fn tag_partition(tenant: &Tenant, digest: &str) -> String {
    format!("K#{tenant}#{digest}")
}

fn entry_key(tenant: &Tenant, digest: &str, event: &Seq) -> Key {
    Key { pk: tag_partition(tenant, digest), sk: event.to_string() }
}

impl Item for TagEntry {
    fn key(&self) -> Key {
        entry_key(&self.listed.tenant, &self.digest, &self.listed.position)
    }

    fn expires(&self) -> Option<Time> {
        Some(self.listed.stored_until)
    }
}

/// Returns the keys of the tag entries of `item`, if it is an event with tags. The rest of the item is not decoded.
pub(crate) fn tag_keys_in(item: &Attributes) -> Vec<Key> {
    let of_tags = texts_in(item, "tags").filter_map(|tag| Some(tag.parse::<Tag>().ok()?.digest()));
    // An erased event has no tags, but its recall keeps the digests of the lists that the event is still on.
    let recall = map_in(item, "recall");
    let of_recall = recall.into_iter().flat_map(|recall| texts_in(recall, "tagDigests")).map(str::to_owned);
    let key = |digest: String| Some(entry_key(&id_in(item, "tenant").ok()?, &digest, &id_in(item, "seq").ok()?));
    of_tags.chain(of_recall).filter_map(key).collect()
}

fn texts_in<'a>(item: &'a Attributes, name: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    list_in(item, name).into_iter().flatten().filter_map(as_text)
}

/// Queries the entries of `tag` newest first, from `until` back to `since`, both included.
pub fn list<'t>(
    table: &'t Table,
    tenant: &Tenant,
    tag: &Tag,
    since: Time,
    until: Time,
    before: Option<&Seq>,
) -> RangeQuery<'t, TagEntry> {
    table
        .query(tag_partition(tenant, &tag.digest()), Seq::first_at(since), Seq::last_at(until))
        .backward()
        .after(before)
}

/// Returns the rows whose events have `tag`.
pub async fn rows_with_tag<'r>(table: &Table, tag: &Tag, mut rows: Vec<&'r Delivery>) -> Result<Vec<&'r Delivery>> {
    let digest = tag.digest();
    let key = |row: &Delivery| entry_key(&row.tenant, &digest, &row.event_seq);
    let fetched = table.fetch(rows.iter().map(|row| key(row)).collect::<Vec<_>>()).await?;
    rows.retain(|row| fetched.readable::<TagEntry>(&key(row)).is_some());
    Ok(rows)
}

/// Takes the event that was accepted at `seq` off the list of the tag with this digest.
pub async fn remove(table: &Table, tenant: &Tenant, digest: &str, seq: &Seq) -> Result<()> {
    table.delete_at(&entry_key(tenant, digest, seq)).await
}

/// Takes an erased event off a tag's list that it had stayed on. The entry is deleted last, since only the entry leads
/// to the event.
pub async fn remove_erased(table: &Table, tenant: &Tenant, digest: &str, seq: &Seq) -> Result<()> {
    let Some(entry) = table.get::<TagEntry>(&entry_key(tenant, digest, seq)).await? else { return Ok(()) };
    events::modify(table, tenant, &entry.listed.event, seq, |event| event.leave_list(digest)).await?;
    table.delete(&*entry).await
}
