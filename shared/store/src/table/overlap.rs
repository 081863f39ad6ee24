//! Whether functions of an earlier format may still be running.

use std::sync::Mutex;
use std::time::Duration;

use surehook_core::operator_job::Accounts;
use surehook_core::overlap::Overlap;
use surehook_core::time::{Time, seconds};

use super::item::Key;
use super::operator::operator_partition;
use super::{Item, Table};
use crate::Result;

const ASKED_EVERY: Duration = seconds(10);

#[derive(Clone, Copy, Default)]
enum Seen {
    #[default]
    Nothing,
    GoingOnAt(Time),
    Over,
}

#[derive(Default)]
pub(super) struct KnownOverlap(Mutex<Seen>);

fn overlap_key() -> Key {
    Key { pk: operator_partition(), sk: "overlap#3".into() }
}

impl Item for Overlap {
    const VERSION: u64 = 3;

    fn key(&self) -> Key {
        overlap_key()
    }
}

impl Table {
    /// Whether every function reads format 3. Once they do, an instance asks no more.
    pub async fn is_overlap_over(&self, now: Time) -> Result<bool> {
        match self.seen_of_overlap() {
            Seen::Over => Ok(true),
            Seen::GoingOnAt(at) if now < at + ASKED_EVERY => Ok(false),
            _ => Ok(self.see_overlap(self.get::<Overlap>(&overlap_key()).await?.is_some_and(|one| one.is_over), now)),
        }
    }

    /// For the sweeper, whose runs end it. A table without accounts has none.
    pub async fn count_down_overlap(&self, now: Time) -> Result<()> {
        if self.has_seen_overlap_end() {
            return Ok(());
        }
        let overlap = match self.get::<Overlap>(&overlap_key()).await? {
            Some(overlap) => self.modify(&overlap, |overlap| overlap.note_sweep(now)).await?,
            None => {
                let is_new = self.next_accounts(&Accounts::default(), 1).await?.is_empty();
                self.insert(&Overlap::new(is_new, now)).await?
            }
        };
        self.see_overlap(overlap.is_some_and(|overlap| overlap.is_over), now);
        Ok(())
    }

    /// For a caller that runs every function itself.
    pub async fn end_overlap(&self, now: Time) -> Result<()> {
        if !self.is_overlap_over(now).await? {
            self.put(&Overlap::new(true, now)).await?;
            self.see_overlap(true, now);
        }
        Ok(())
    }

    pub(super) fn has_seen_overlap_end(&self) -> bool {
        matches!(self.seen_of_overlap(), Seen::Over)
    }

    fn seen_of_overlap(&self) -> Seen {
        *self.known_overlap.0.lock().expect("never poisoned")
    }

    fn see_overlap(&self, is_over: bool, now: Time) -> bool {
        *self.known_overlap.0.lock().expect("never poisoned") = if is_over { Seen::Over } else { Seen::GoingOnAt(now) };
        is_over
    }
}
