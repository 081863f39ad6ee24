//! `rateLimit`: how many attempts may start in a second, and when the rest come back.
//!
//! Two counters hold it across senders. One counts the attempts asked for in the current second.
//! The other hands each delivery that was refused a slot of its own, so that a backlog comes back
//! at the limit's pace and not all at once. A slot is a time to ask again, and no right to start.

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
        Invalid::unless((1..=Self::MOST).contains(&limit), "must be from 1 to 1000, or null for no limit")
            .map(|()| Self(limit))
    }
}

/// Svix's API takes these. One past what a subscription can be sent is simply never reached.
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
    /// As input of `/v1`.
    pub const MOST: u32 = 1000;

    pub fn per_second(self) -> u32 {
        self.0
    }

    /// How many of the last `asked` may start, when `total` have been asked for in this second.
    pub fn admits(self, asked: u64, total: u64) -> u64 {
        u64::from(self.0).saturating_sub(total - asked).min(asked)
    }

    /// The slots that are worth handing out; they are numbered from 1970. No more deliveries than
    /// `maxWaiting` can hold one, so past that the counter starts over on those of closed ones.
    pub fn open_slots(self, policy: &Policy, now: Time) -> RangeInclusive<u64> {
        let first = (now.unix_seconds() + 1) * u64::from(self.0);
        first..=first + policy.max_waiting.unwrap_or(MAX_WAIT.as_secs() * u64::from(self.0))
    }

    pub fn time_of(self, slot: u64) -> Time {
        Time::MIN + seconds(slot / u64::from(self.0))
    }
}

/// The answer to one batch's attempts at one subscription. They ask together, to spare writes.
#[derive(Debug, Clone, Copy)]
pub struct Pace {
    pub limit: RateLimit,
    pub asked_at: Time,
    /// How many of them may start.
    pub admitted: u64,
    /// The slot of the first that may not. The others have the slots after it.
    pub first_slot: u64,
}

impl Pace {
    /// When the attempt that was `place`th to ask should come back, unless it may start `now`.
    pub fn put_off_until(self, place: u64, now: Time) -> Option<Time> {
        match place.checked_sub(self.admitted) {
            Some(refused) => Some(self.limit.time_of(self.first_slot + refused)),
            // It was counted in the second in which it asked. In a later second it has to ask again.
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
            [0, 1, 2, 3].map(|place| pace.put_off_until(place, at(0))),
            [None, Some(at(1)), Some(at(1)), Some(at(2))]
        );
        assert_eq!(pace.put_off_until(0, at(1)), Some(at(1)));
    }
}
