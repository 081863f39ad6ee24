//! The mark on a subscription that asks the sweeper to trim its log.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::ids::DeliveryId;
use crate::time::{Time, minutes};

/// No handler writes a row later than this after arming the trim for it.
pub(crate) const WRITE_WINDOW: Duration = minutes(1);

/// The sweeper trims at every sweep until it has made a whole pass that began after `until`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Trim {
    pub due_at: Time,
    pub until: Time,
    /// Only [`trim::Pass`](crate::trim::Pass) uses it. The sweeper keeps its place in the tally.
    pub resume: Option<Resume>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Resume {
    pub before: DeliveryId,
    /// The waiting rows from `before` on.
    pub waiting: u64,
    pub oldest_waiting: Time,
}
