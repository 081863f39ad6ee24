//! An attempt's id, and its place in the list of its subscription's attempts.
//!
//! That list is read from the log, which is ordered by when rows were made. So by default all of a row's attempts are
//! listed at the row's creation. That is nearly right for a prompt first attempt. Any other attempt can have a
//! [`RetryEntry`], which lists it at its own time.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::account::policy::Policy;
use crate::delivery::Delivery;
use crate::delivery::attempt::Attempt;
use crate::timing::MAX_WAIT;
use crate::value::ids::{DeliveryId, Seq, Tenant, Uid};
use crate::value::invalid::Invalid;
use crate::value::ksuid::Ksuid;
use crate::value::time::{Time, seconds};

const PREFIX: &str = "atmpt_";
/// A first attempt within this long of its row's creation is listed at that creation, which saves a write.
const PROMPT_FIRST_ATTEMPT: Duration = seconds(10);

/// A place in a list of attempts. A list over several subscriptions has a [`DeliveryId`] as its `position`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct AttemptPlace<P = Seq> {
    pub position: P,
    /// The attempt's number, which orders the attempts at one position.
    pub number: u8,
}

impl<P> AttemptPlace<P> {
    /// The place that a query reaches after all the attempts at `position`.
    pub fn end_of(position: P, descending: bool) -> Self {
        Self { position, number: if descending { u8::MIN } else { u8::MAX } }
    }
}

/// An attempt's id. Ids sort by their attempts' times. An id encodes its row and its place, so that a list can continue
/// from an attempt that is gone.
///
/// The KSUID's spare bytes hold the milliseconds from the row's creation to the attempt (four bytes), the attempt's
/// number, and whether the attempt has a [`RetryEntry`].
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct AttemptId(Ksuid);

/// What an attempt's id adds to the tail of its row's seq. An event's first rows all have the event's seq, so this
/// tells their attempts apart. It is constant for a subscription, and so keeps each log's order.
fn tail_offset(subscription: &Uid) -> u64 {
    subscription.number() >> 2
}

impl AttemptId {
    pub fn of(row: &Delivery, attempt: &Attempt) -> Self {
        Self::new(row, attempt.at, attempt.number, attempt.has_retry_entry)
    }

    fn new(row: &Delivery, at: Time, number: u32, has_retry_entry: bool) -> Self {
        let delay_ms = u32::try_from(at.since(row.created_at()).as_millis()).unwrap_or(u32::MAX);
        let tail = row.id.seq.tail().wrapping_add(tail_offset(&row.id.subscription_uid));
        let seq = Seq::new(row.created_at() + Duration::from_millis(delay_ms.into()), tail);
        let [a, b, c, d] = delay_ms.to_be_bytes();
        Self(Ksuid { seq, spare: [a, b, c, d, number as u8, has_retry_entry.into()] })
    }

    /// The id of the attempt's row, given that the attempt was made at `subscription`.
    pub fn delivery(&self, subscription: &Uid) -> DeliveryId {
        let Ksuid { seq, spare: [a, b, c, d, ..] } = &self.0;
        let delay_ms = u32::from_be_bytes([*a, *b, *c, *d]);
        let created_at = seq.time() - Duration::from_millis(delay_ms.into());
        let tail = seq.tail().wrapping_sub(tail_offset(subscription));
        DeliveryId { seq: Seq::new(created_at, tail), subscription_uid: subscription.clone() }
    }

    /// The attempt's place in its subscription's list: at its own time if it has a [`RetryEntry`], or else at its row.
    pub fn place(&self, subscription: &Uid) -> AttemptPlace {
        let row_seq = self.delivery(subscription).seq;
        let [.., number, has_retry_entry] = self.0.spare;
        let position = if has_retry_entry == 0 { row_seq } else { Seq::new(self.time(), row_seq.tail()) };
        AttemptPlace { position, number }
    }

    /// The attempt's place among the attempts of its event: at `request` if that is given, or else at its own time.
    pub fn place_in_event(&self, subscription: &Uid, request: Option<&Seq>) -> AttemptPlace<DeliveryId> {
        let by_time = || Seq::new(self.0.seq.time(), self.delivery(subscription).seq.tail());
        let position =
            DeliveryId { seq: request.cloned().unwrap_or_else(by_time), subscription_uid: subscription.clone() };
        let [.., number, _] = self.0.spare;
        AttemptPlace { position, number }
    }

    /// When the attempt was made.
    pub fn time(&self) -> Time {
        self.0.seq.time()
    }
}

impl fmt::Display for AttemptId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.encode(PREFIX))
    }
}

impl FromStr for AttemptId {
    type Err = Invalid;
    fn from_str(text: &str) -> Result<Self, Invalid> {
        Ksuid::parse(PREFIX, text)
            .map(Self)
            .ok_or_else(|| Invalid::new("is not an attempt's id; those start with atmpt_"))
    }
}

/// The text sorts as the place does.
impl<P: fmt::Display> fmt::Display for AttemptPlace<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:02x}", self.position, self.number)
    }
}

impl<P: FromStr> FromStr for AttemptPlace<P> {
    type Err = Invalid;
    fn from_str(text: &str) -> Result<Self, Invalid> {
        let parse = |(position, number): (&str, &str)| {
            Some(Self { position: position.parse().ok()?, number: u8::from_str_radix(number, 16).ok()? })
        };
        text.split_at_checked(text.len().saturating_sub(2))
            .and_then(parse)
            .ok_or_else(|| Invalid::new("is not a place in a list"))
    }
}

/// Leads from the place of a retry, or of a late first attempt, to its row. The entry is written before the attempt is
/// recorded, so the row may lack that attempt.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RetryEntry {
    pub tenant: Tenant,
    pub delivery: DeliveryId,
    pub place: AttemptPlace,
    pub stored_until: Time,
}

impl Delivery {
    /// Makes the entry for the row's next attempt, which starts `at`. A prompt first attempt needs none.
    pub fn retry_entry(&self, at: Time, policy: &Policy) -> Option<RetryEntry> {
        if self.attempts.is_empty() && at.since(self.created_at()) <= PROMPT_FIRST_ATTEMPT {
            return None;
        }
        let place = AttemptId::new(self, at, self.attempts_made() + 1, true).place(&self.id.subscription_uid);
        let stored_until = self.created_at() + MAX_WAIT + policy.retention();
        Some(RetryEntry { tenant: self.tenant.clone(), delivery: self.id.clone(), place, stored_until })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::account::policy::Preset;
    use crate::delivery::schedule;
    use crate::samples::{answered, at, row};

    #[test]
    fn an_id_leads_to_its_row_and_to_its_entry_if_it_has_one() {
        let policy = Preset::Svix.policy();
        let once = schedule::after_attempt(&row(), &answered(500, 1), &policy, 0, 0);
        let mut twice = schedule::after_attempt(&once, &answered(500, 6), &policy, 0, 0);
        let (uid, id) = (&once.id.subscription_uid, |row: &Delivery| AttemptId::of(row, &row.attempts[1]));
        assert_eq!(id(&twice).place(uid), AttemptPlace { position: once.id.seq.clone(), number: 2 });
        twice.attempts[1].has_retry_entry = true;
        let read: AttemptId = id(&twice).to_string().parse().unwrap();
        assert_eq!(
            (read.delivery(uid), read.place(uid)),
            (once.id.clone(), once.retry_entry(at(6), &policy).unwrap().place)
        );
        assert!(row().retry_entry(at(1), &policy).is_none());
        assert_eq!(row().retry_entry(at(60), &policy).unwrap().place.position.time(), at(60));
    }
}
