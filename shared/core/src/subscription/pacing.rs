//! Enforces `rateLimit`: how many attempts may start in a second, and when the refused ones come back.
//!
//! Senders share two counters. The first counts the attempts requested in the current second. The second gives each
//! refused delivery a *slot* of its own, so that a backlog comes back at the limit's pace and not all at once. A slot
//! is only a time to ask again. It gives no right to start.

use std::num::NonZeroU16;
use std::ops::RangeInclusive;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::account::policy::Policy;
use crate::timing::MAX_WAIT;
use crate::value::invalid::Invalid;
use crate::value::stored::Unchecked;
use crate::value::time::{Time, seconds};

/// The most attempts that may start in a second.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "u32")]
pub struct RateLimit(u32);

impl TryFrom<u32> for RateLimit {
    type Error = Invalid;

    fn try_from(limit: u32) -> Result<Self, Invalid> {
        Invalid::unless((1..=Self::MAX).contains(&limit), "must be from 1 to 1000, or null for no limit")?;
        Ok(Self(limit))
    }
}

/// Svix's API accepts any non-zero `u16`. A limit above what a subscription can be sent is simply never reached.
impl From<NonZeroU16> for RateLimit {
    fn from(limit: NonZeroU16) -> Self {
        Self(limit.get().into())
    }
}

impl Unchecked for RateLimit {
    type Raw = u32;

    fn unchecked(raw: Self::Raw) -> Self {
        Self(raw.max(1))
    }
}

impl FromStr for RateLimit {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let limit = text.parse::<u32>().ok().and_then(|limit| limit.try_into().ok());
        limit.ok_or_else(|| Invalid::new("must be a whole number from 1 to 1000"))
    }
}

impl RateLimit {
    /// The highest limit that `/v1` accepts.
    pub const MAX: u32 = 1000;

    pub fn per_second(self) -> u32 {
        self.0
    }

    /// How many of a batch of `asked` attempts may start. `total` is the count of this second, including the batch.
    pub fn admits(self, asked: u64, total: u64) -> u64 {
        u64::from(self.0).saturating_sub(total - asked).min(asked)
    }

    /// The range of slots that may be handed out, starting with the next second. Slots are numbered from 1970.
    ///
    /// At most `maxWaiting` deliveries can hold a slot. So a counter that passes the end of the range starts over, and
    /// reuses the slots of deliveries that have been closed.
    pub fn open_slots(self, policy: &Policy, now: Time) -> RangeInclusive<u64> {
        let first = (now.unix_seconds() + 1) * u64::from(self.0);
        first..=first + policy.max_waiting.unwrap_or(MAX_WAIT.as_secs() * u64::from(self.0))
    }

    /// The start of the second that `slot` belongs to.
    pub fn time_of(self, slot: u64) -> Time {
        Time::MIN + seconds(slot / u64::from(self.0))
    }
}

/// The rate limit's answer to one batch's attempts at one subscription. The attempts ask together, to save writes.
#[derive(Debug, Clone, Copy)]
pub struct Pace {
    pub limit: RateLimit,
    pub asked_at: Time,
    /// How many of the attempts may start.
    pub admitted: u64,
    /// The slot of the first refused attempt. The other refused attempts have the slots that follow.
    pub first_slot: u64,
}

impl Pace {
    /// When the attempt at index `place` in the batch should come back, or `None` if it may start `now`.
    pub fn comes_back_at(self, place: u64, now: Time) -> Option<Time> {
        match place.checked_sub(self.admitted) {
            Some(refused) => Some(self.limit.time_of(self.first_slot + refused)),
            // An admission is good only for the second in which it was counted. Later, the attempt has to ask again.
            None => (now.unix_seconds() != self.asked_at.unix_seconds()).then_some(now),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::samples::*;

    #[test]
    fn a_second_admits_its_limit_however_the_asking_is_split() {
        assert_eq!(
            [(4, 4), (4, 8), (4, 12), (4, 16)].map(|(asked, total)| RateLimit(10).admits(asked, total)),
            [4, 4, 2, 0]
        );
    }

    #[test]
    fn the_refused_come_back_at_the_limits_pace_and_the_admitted_only_if_they_are_late() {
        let limit = RateLimit(2);
        let first_slot = *limit.open_slots(&policy(json!({})), at(0)).start();
        let pace = Pace { limit, asked_at: at(0), admitted: 1, first_slot };
        assert_eq!(
            [0, 1, 2, 3].map(|place| pace.comes_back_at(place, at(0))),
            [None, Some(at(1)), Some(at(1)), Some(at(2))]
        );
        assert_eq!(pace.comes_back_at(0, at(1)), Some(at(1)));
    }
}
