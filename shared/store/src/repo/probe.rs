//! The item that health checks write.

use serde::{Deserialize, Serialize};
use surehook_core::value::time::Time;

use crate::db::value::Key;
use crate::error::Result;
use crate::table::Table;
use crate::table::item::Item;

#[derive(Clone, Serialize, Deserialize)]
struct ProbeItem {
    at: Time,
}

impl Item for ProbeItem {
    fn key(&self) -> Key {
        Key { pk: "probe".into(), sk: "probe".into() }
    }
}

/// Fails unless the table can be written.
pub async fn write(table: &Table, now: Time) -> Result<()> {
    table.put(&ProbeItem { at: now }).await
}
