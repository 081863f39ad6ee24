//! Watches that no row stays out of the due index unless a marker for it was stored first.

use std::collections::HashSet;

use serde_json::Value;
use surehook_core::delivery::marker::Marker;
use surehook_core::value::ids::{DeliveryId, Tenant};

use super::busy::id_of;
use super::steered::number;
use crate::text;

/// Each log that has been on a marker: with the start of that minute, and whether all its shards were meant.
#[derive(Default)]
pub(super) struct Markers(HashSet<(String, u64, bool)>);

impl Markers {
    /// Takes any request that was carried out.
    pub(super) fn written(&mut self, request: &Value) {
        let marker = crate::calls::item_of(request);
        self.add(&marker["since"], &marker["logs"], &marker["isSpread"]);
    }

    /// False for a waiting row that would be lost with its message.
    pub(super) fn can_be_rescued(&self, row: &Value) -> bool {
        let (tenant, id): (Tenant, DeliveryId) = (text(&row["tenant"]["S"]).parse().unwrap(), id_of(row));
        let since = Marker::of_row(&tenant, &id).since.millis();
        let was_marked = |is_sharded| self.0.contains(&(id.subscription_uid.as_str().to_owned(), since, is_sharded));
        row["due"].is_object() || was_marked(true) || was_marked(id.seq.is_sharded())
    }

    /// Those of `items` that are markers.
    pub(super) fn among(items: &[Value]) -> Self {
        let mut markers = Self::default();
        items.iter().for_each(|item| markers.add(&item["since"], &item["logs"], &item["isSpread"]));
        markers
    }

    fn add(&mut self, since: &Value, logs: &Value, is_sharded: &Value) {
        let Some((since, logs)) = number(since).zip(logs["SS"].as_array()) else { return };
        self.0.extend(logs.iter().map(|log| (text(log).to_owned(), since, is_sharded.is_object())));
    }
}
