//! Markers, and the new rows that they keep out of the due index.

use std::sync::Mutex;

use aws_sdk_dynamodb::types::AttributeValue;
use hashlink::LruCache;
use serde::{Deserialize, Serialize};
use surehook_core::delivery::Delivery;
use surehook_core::ids::{Seq, Tenant, Uid};
use surehook_core::marker::{Marker, Traffic};
use surehook_core::placing::SHARDS;
use surehook_core::time::Time;

use super::deliveries::log_partition;
use super::item::{Key, encode, new_stamp, number, number_in, text};
use super::{Item, Shard, Stored, Table, Walk};
use crate::Result;

/// An instance that takes turns among more tenants than this sees none of them busy.
const TENANTS: usize = 1000;
/// A query looks at this many rows, and nearly always brings none.
const ROWS_LOOKED_AT: usize = 1000;

pub(super) struct KnownTraffic(Mutex<LruCache<Tenant, Traffic>>);

impl Default for KnownTraffic {
    fn default() -> Self {
        Self(Mutex::new(LruCache::new(TENANTS)))
    }
}

impl Item for Marker {
    const VERSION: u64 = 3;

    /// Where no erasure reaches, since it may be all that leads to a row that is written during one.
    fn key(&self) -> Key {
        Key { pk: format!("W#{}", self.tenant), sk: format!("marker#{}", self.since.millis()) }
    }

    fn due(&self) -> Option<(Shard, Time)> {
        Some((Shard::Markers, self.due_at()))
    }
}

/// A row as a publish writes it. Any later write of a waiting row puts it into the due index.
#[derive(Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub struct NewRow {
    pub row: Delivery,
    /// Whether a stored marker stands for it.
    #[serde(skip)]
    pub is_marked: bool,
}

impl Item for NewRow {
    fn key(&self) -> Key {
        self.row.key()
    }

    fn due(&self) -> Option<(Shard, Time)> {
        self.row.due().filter(|_| !self.is_marked)
    }
}

fn string_set<'a>(uids: impl IntoIterator<Item = &'a Uid>) -> AttributeValue {
    AttributeValue::Ss(uids.into_iter().map(Uid::to_string).collect())
}

impl Table {
    /// Works on what this instance has published for `tenant` lately. It reads nothing.
    pub fn with_traffic<T>(&self, tenant: &Tenant, now: Time, work: impl FnOnce(&mut Traffic) -> T) -> T {
        let mut known = self.known_traffic.0.lock().expect("never poisoned");
        if !known.contains_key(tenant) {
            known.insert(tenant.clone(), Traffic::new(tenant, now));
        }
        work(known.get_mut(tenant).expect("has just been put in"))
    }

    /// Adds to the marker of that minute, or makes it. Returns its count of events.
    ///
    /// The stamp changes, so a sweep that has read it before can no longer remove it.
    pub async fn add_to_marker(&self, addition: &Marker) -> Result<u64> {
        let mut item = encode(addition, &new_stamp())?;
        let mut set = vec!["v", "stamp", "due", "sweep", "tenant", "since"];
        set.extend(addition.is_spread.then_some("isSpread"));
        let mut added = vec![("events", number(addition.events))];
        added.extend((!addition.logs.is_empty()).then(|| ("logs", string_set(&addition.logs))));

        let assignments: Vec<String> = set.iter().map(|name| format!("#{name} = :{name}")).collect();
        let sums: Vec<String> = added.iter().map(|(name, _)| format!("#{name} :{name}")).collect();
        let expression = format!("SET {} ADD {}", assignments.join(", "), sums.join(", "));
        let mut update = self.update(&addition.key()).update_expression(expression);
        for (name, value) in set.into_iter().map(|name| (name, item.remove(name).expect("was encoded"))).chain(added) {
            update = (update.expression_attribute_names(format!("#{name}"), name))
                .expression_attribute_values(format!(":{name}"), value);
        }
        Ok(self.updated(update).await?.and_then(|marker| number_in(&marker, "events")).unwrap_or(0))
    }

    /// The rows of `marker`'s minute in `log` that wait without an entry in the due index. A walk for each shard.
    pub fn marked_rows(&self, marker: &Marker, log: &Uid) -> Vec<Walk<'_, Delivery>> {
        let walk = |shard| {
            let partition = log_partition(&marker.tenant, log, shard);
            (self.walk(partition, Seq::first_at(marker.since), Seq::last_at(marker.until())))
                .only("attribute_exists(#state.pending) AND attribute_not_exists(due)")
                .in_pages_of(ROWS_LOOKED_AT)
        };
        (0..=if marker.is_spread { SHARDS } else { 0 }).map(walk).collect()
    }

    /// Takes `logs` off the marker, and removes it with its last. It does nothing if it has been added to since.
    pub async fn unmark(&self, marker: &Stored<Marker>, logs: &[Uid]) -> Result<()> {
        if logs.len() < marker.logs.len() {
            let update = (self.update(&marker.key()).update_expression("DELETE logs :logs"))
                .condition_expression("stamp = :was")
                .expression_attribute_values(":logs", string_set(logs))
                .expression_attribute_values(":was", text(&marker.stamp));
            return self.updated(update).await.map(drop);
        }
        let delete = (self.client.delete_item().table_name(&self.name).set_key(Some(marker.key().attributes())))
            .condition_expression("stamp = :was")
            .expression_attribute_values(":was", text(&marker.stamp));
        self.unless_refused(|| delete.clone().send()).await.map(drop)
    }
}
