//! The *markers* that format 3 stored, which an upgrade finds in the table.
//!
//! A marker is one entry in the due index that stands for a minute of a busy account's new rows. When it falls due, the
//! sweeper reads that minute of the logs that it names, and rescues each row that still waits.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::timing::FIRST_RESCUE;
use crate::value::ids::{Tenant, Uid};
use crate::value::time::{Time, minutes};

const MINUTE: Duration = minutes(1);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Marker {
    pub tenant: Tenant,
    /// The start of the marker's minute.
    pub since: Time,
    /// The subscriptions whose logs may have rows without an entry.
    #[serde(default)]
    pub logs: BTreeSet<Uid>,
    /// Whether such rows may be in any shard of those logs.
    #[serde(rename = "isSpread", default)]
    pub is_sharded: bool,
}

impl Marker {
    /// The last moment of the marker's minute.
    pub fn until(&self) -> Time {
        self.since + MINUTE - Duration::from_millis(1)
    }

    pub fn due_at(&self) -> Time {
        self.since + MINUTE + FIRST_RESCUE
    }
}
