//! Putting a hold on, and lifting it.

use surehook_core::definition::Viewer;
use surehook_core::hold::{Hold, MAX_HOLDS, NewHold};
use surehook_core::ids::{AccountId, HoldId};
use surehook_core::matching::TypePattern;

use crate::{Failure, Result, Services};

impl Services {
    pub async fn create_hold(&self, new: NewHold) -> Result<Hold> {
        // A hold on a mistyped account would seem to work, and hold nothing.
        if let Some(id) = &new.account {
            self.account(id).await?;
        }
        let hold = Hold::new(HoldId::generated(&self.new_ids().uid), new, self.now());
        if self.table.holds().await?.iter().filter(|other| other.id != hold.id).count() >= MAX_HOLDS {
            return Err(Failure::TooManyHolds { most: MAX_HOLDS });
        }
        self.table.insert(&hold).await?;
        tracing::info!(hold = %hold.id, "a hold is on");
        Ok(hold)
    }

    /// Those that are on, in the order of their ids.
    pub async fn holds(&self) -> Result<Vec<Hold>> {
        Ok(self.table.holds().await?)
    }

    /// Those that are on for `account`, but for any whose type `viewer` may not see.
    pub async fn holds_seen_by(&self, account: &AccountId, viewer: &Viewer) -> Result<Vec<Hold>> {
        let mut holds = self.holds().await?;
        holds.retain(|hold| hold.is_for(account));
        if holds.iter().any(|hold| hold.kind.is_some()) {
            let types = self.table.summaries().await?;
            let is_hidden = |pattern: &TypePattern| {
                let mut covered = types.iter().filter(|one| pattern.matches(&one.name)).peekable();
                covered.peek().is_some() && covered.all(|one| !viewer.sees(&one.feature_flags))
            };
            holds.retain(|hold| !hold.kind.as_ref().is_some_and(is_hidden));
        }
        Ok(holds)
    }

    /// How many deliveries wait for it to be lifted, and whether that is all of them.
    pub async fn count_held(&self, id: &HoldId) -> Result<(usize, bool)> {
        Ok(self.table.count_parked(id, 8000).await?)
    }

    /// Its job then releases what was parked.
    pub async fn lift_hold(&self, id: &HoldId) -> Result<()> {
        let hold = self.table.hold(id).await?.filter(|hold| hold.is_on()).ok_or_else(|| Failure::NoHold(id.clone()))?;
        self.table.modify(&hold, |hold| hold.lift(self.now())).await?;
        tracing::info!(hold = %id, "a hold was lifted");
        Ok(())
    }
}
