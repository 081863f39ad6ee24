//! The list of an account's events that have one tag.

use surehook_core::delivery::Delivery;
use surehook_core::ids::{Seq, Tag, Tenant};
use surehook_core::tags::TagEntry;
use surehook_core::time::Time;

use super::item::{Attributes, Key, id_in};
use super::{Item, Table, Walk};
use crate::Result;

fn tag_partition(tenant: &Tenant, digest: &str) -> String {
    format!("K#{tenant}#{digest}")
}

fn entry_key(tenant: &Tenant, tag: &Tag, event: &Seq) -> Key {
    Key { pk: tag_partition(tenant, &tag.digest()), sk: event.to_string() }
}

impl Item for TagEntry {
    fn key(&self) -> Key {
        Key { pk: tag_partition(&self.listed.tenant, &self.digest), sk: self.listed.position.to_string() }
    }

    fn expires(&self) -> Option<Time> {
        Some(self.listed.stored_until)
    }
}

/// The entries of `item`, if it is an event with tags, without reading the rest of it.
pub(super) fn tag_keys_in(item: &Attributes) -> Vec<Key> {
    let tags = item.get("tags").and_then(|tags| tags.as_l().ok()).into_iter().flatten();
    let key =
        |tag: &String| Some(entry_key(&id_in(item, "tenant").ok()?, &tag.parse().ok()?, &id_in(item, "seq").ok()?));
    tags.filter_map(|tag| key(tag.as_s().ok()?)).collect()
}

impl Table {
    /// Newest first, from `until` back to `since`, both included.
    pub fn tagged(
        &self,
        tenant: &Tenant,
        tag: &Tag,
        since: Time,
        until: Time,
        before: Option<&Seq>,
    ) -> Walk<'_, TagEntry> {
        self.walk(tag_partition(tenant, &tag.digest()), Seq::first_at(since), Seq::last_at(until))
            .backward()
            .after(before)
    }

    /// Those of `rows` whose events have `tag`.
    pub async fn with_tag<'r>(&self, tag: &Tag, mut rows: Vec<&'r Delivery>) -> Result<Vec<&'r Delivery>> {
        let key = |row: &Delivery| entry_key(&row.tenant, tag, &row.event_seq);
        let fetched = self.fetch(rows.iter().map(|row| key(row)).collect::<Vec<_>>()).await?;
        rows.retain(|row| fetched.readable::<TagEntry>(&key(row)).is_some());
        Ok(rows)
    }

    /// Takes the event that was accepted at `seq` off the list of `tag`.
    pub async fn untag(&self, tenant: &Tenant, tag: &Tag, seq: &Seq) -> Result<()> {
        self.delete_at(&entry_key(tenant, tag, seq)).await
    }
}
