//! What an instance knows of the holds that are on and the recalls that are running.

use std::sync::Arc;
use std::time::Duration;

use surehook_core::hold::{Hold, TAKES_EFFECT};
use surehook_core::restrictions::Restrictions;
use surehook_core::time::{Time, seconds};
use tokio::sync::Mutex;

use super::Table;
use crate::clock::Clock;
use crate::{Error, Result};

/// Counted from the start of the read. The rest of [`TAKES_EFFECT`] is for the attempt to get going.
const GOOD_FOR: Duration = TAKES_EFFECT.saturating_sub(seconds(2));

/// The restrictions as this instance last read them, and when it began to.
pub(super) type KnownRestrictions = Mutex<Option<(Time, Arc<Restrictions>)>>;

impl Table {
    /// The restrictions as they were a few seconds ago at most.
    pub async fn recent_restrictions(&self, clock: &dyn Clock) -> Result<Arc<Restrictions>> {
        let (mut known, mut reads) = (self.known_restrictions.lock().await, 0);
        loop {
            let now = clock.now();
            if let Some((_, restrictions)) = known.as_ref().filter(|(at, _)| (*at..*at + GOOD_FOR).contains(&now)) {
                return Ok(restrictions.clone());
            }
            if reads == 2 {
                return Err(Error::new("read the holds", "the table is too slow for them to be up to date"));
            }
            *known = Some((now, self.restrictions(now).await?.into()));
            reads += 1;
        }
    }

    async fn restrictions(&self, now: Time) -> Result<Restrictions> {
        let (mut holds, mut recalls) = tokio::try_join!(self.holds_with_jobs(), self.running_recalls(now))?;
        // People start a recall and then lift their hold. Whoever sees the lift must see that recall too.
        if !holds.iter().all(Hold::is_on) {
            recalls = self.running_recalls(now).await?;
        }
        holds.retain(Hold::is_on);
        Ok(Restrictions { holds, recalls })
    }
}
