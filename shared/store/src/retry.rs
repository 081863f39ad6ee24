//! Trying again after a lost race. Every compare-and-swap loop counts its tries here.

use std::time::Duration;

use crate::entropy;
use crate::error::{Error, Result};

const MAX_TRIES: u32 = 20;
const FIRST_PAUSE_MS: u64 = 5;
const LONGEST_PAUSE_MS: u64 = 500;

/// Counts the tries of a loop that reads, decides, and writes on a condition.
pub struct Tries {
    /// What the loop does, for the error: "update an account".
    doing: &'static str,
    /// How many races the loop has lost so far.
    lost: u32,
}

impl Tries {
    pub fn to(doing: &'static str) -> Self {
        Self { doing, lost: 0 }
    }

    /// Counts a lost race, and pauses before the next try. Fails if there have been too many tries.
    pub async fn lost(&mut self) -> Result<()> {
        if self.lost + 1 == MAX_TRIES {
            return Err(Error::new(self.doing, "other calls kept changing it"));
        }
        back_off(self.lost).await;
        self.lost += 1;
        Ok(())
    }
}

/// Sleeps for a random time, whose bound doubles with each of the `earlier_pauses`.
pub(crate) async fn back_off(earlier_pauses: u32) {
    let longest = 2u64.saturating_pow(earlier_pauses).saturating_mul(FIRST_PAUSE_MS).min(LONGEST_PAUSE_MS);
    tokio::time::sleep(Duration::from_millis(entropy::in_range(0..=longest))).await;
}
