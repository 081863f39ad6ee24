//! The receipts of bulk replays.

use surehook_core::job::receipt::Receipt;
use surehook_core::job::replay::Replay;
use surehook_core::value::ids::Seq;
use surehook_core::value::time::Time;

use crate::db::value::Key;
use crate::error::Result;
use crate::keys::tenant_partition;
use crate::table::Table;
use crate::table::item::Item;
use crate::table::query::RangeQuery;

fn prefix(replay: &Seq) -> String {
    format!("receipt#{replay}#")
}

impl Item for Receipt {
    fn key(&self) -> Key {
        Key { pk: tenant_partition(&self.tenant), sk: format!("{}{:010}", prefix(&self.replay), self.number) }
    }

    fn expires(&self) -> Option<Time> {
        Some(self.stored_until)
    }
}

/// Stores a slice's receipt. If an earlier try at the slice died before it saved its place, that try's receipt is
/// replaced.
pub async fn save(table: &Table, receipt: &Receipt) -> Result<()> {
    table.put(receipt).await
}

/// Queries a replay's receipts, in the order of their slices.
pub fn list<'t>(table: &'t Table, replay: &Replay) -> RangeQuery<'t, Receipt> {
    table.query_prefix(tenant_partition(&replay.tenant), &prefix(&replay.id))
}
