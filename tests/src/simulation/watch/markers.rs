//! Watches that no row stays out of the due index unless a marker for it was stored first.

use std::collections::BTreeSet;

use surehook_core::delivery::marker::Marker;
use surehook_core::value::ids::{DeliveryId, Tenant};
use surehook_store::db::value::Attributes;

use crate::simulation::fields::Fields;

/// Each log that has been on a marker: with the start of that minute, and whether all its shards were meant.
#[derive(Default)]
pub(crate) struct Markers(BTreeSet<(String, u64, bool)>);

impl Markers {
    /// Takes any item, and ignores it unless it is a marker.
    pub(crate) fn add(&mut self, item: &Attributes) {
        let Some(since) = item.number("since") else { return };
        self.0.extend(item.set("logs").iter().map(|log| (log.clone(), since, item.has("isSpread"))));
    }

    /// False for a waiting row that would be lost with its message.
    pub(crate) fn can_be_rescued(&self, row: &Attributes) -> bool {
        if row.has("due") {
            return true;
        }
        let tenant: Tenant = row.text("tenant").parse().unwrap();
        let id: DeliveryId = row.text("id").parse().unwrap();
        let since = Marker::of_row(&tenant, &id).since.millis();
        let was_marked = |is_sharded| self.0.contains(&(id.subscription_uid.as_str().to_owned(), since, is_sharded));
        was_marked(true) || was_marked(id.seq.is_sharded())
    }
}
