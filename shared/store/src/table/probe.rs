//! Whether the table can be written, for health checks.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use surehook_core::time::{Time, seconds};
use tokio::sync::Mutex;

use super::item::Key;
use super::{Item, Table};
use crate::Result;
use crate::clock::Clock;

/// Anyone may ask, so an instance writes at most once in this time.
const GOOD_FOR: Duration = seconds(3);

/// How this instance's last probe went, and when it ended.
pub(super) type KnownProbe = Mutex<Option<(Time, Result<()>)>>;

#[derive(Clone, Serialize, Deserialize)]
struct Probe {
    at: Time,
}

impl Item for Probe {
    fn key(&self) -> Key {
        Key { pk: "probe".into(), sk: "probe".into() }
    }
}

impl Table {
    /// Fails unless the table could be written a few seconds ago at most.
    pub async fn probe(&self, clock: &dyn Clock) -> Result<()> {
        let mut known = self.known_probe.lock().await;
        let now = clock.now();
        if let Some((_, result)) = known.as_ref().filter(|(at, _)| (*at..*at + GOOD_FOR).contains(&now)) {
            return result.clone();
        }
        let result = self.put(&Probe { at: now }).await;
        *known = Some((clock.now(), result.clone()));
        result
    }
}
