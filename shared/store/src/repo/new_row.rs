//! How a row is first stored.

use serde::{Deserialize, Serialize};
use surehook_core::delivery::Delivery;
use surehook_core::value::time::Time;

use crate::db::value::Key;
use crate::table::item::Item;
use crate::table::shard::Shard;

/// A row as a publish writes it. Any later write of a waiting row puts it into the due index.
#[derive(Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub struct NewRow {
    pub row: Delivery,
    /// Whether the row does without an entry in the due index, since the count of its hour rescues it.
    #[serde(skip)]
    pub relies_on_hour: bool,
}

impl Item for NewRow {
    fn key(&self) -> Key {
        self.row.key()
    }

    fn due(&self) -> Option<(Shard, Time)> {
        if self.relies_on_hour { None } else { self.row.due() }
    }
}
