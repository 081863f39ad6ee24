//! A subscription is *behind* while its attempts start long after they were due: behind a rate limit, a slow endpoint or
//! a full queue.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::delivery::Delivery;
use crate::value::ids::{AccountId, SubscriptionId, Tenant, Uid};
use crate::value::time::{Time, minutes};

/// An attempt that starts later than this makes its subscription behind.
const TOLERATED: Duration = minutes(5);
/// An instance notes a subscription's lag at most this often.
pub const NOTE_INTERVAL: Duration = minutes(1);
/// A subscription is no longer behind once no attempt has been late for this long.
const LAPSES_AFTER: Duration = minutes(5);

/// How late one of a subscription's attempts was lately.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Lag {
    pub account: AccountId,
    #[serde(rename = "ofTenant")]
    pub tenant: Tenant,
    pub subscription: SubscriptionId,
    pub uid: Uid,
    pub seconds: u64,
    pub noted_at: Time,
}

impl Lag {
    /// Returns the lag that the waiting `row` shows, if its attempt starts only `now` or later. Time under a hold is none.
    pub fn of(row: &Delivery, now: Time) -> Option<Self> {
        let late = now.since(row.due_since().filter(|_| row.held_by().is_none())?);
        (late > TOLERATED).then(|| Self {
            account: row.account.clone(),
            tenant: row.tenant.clone(),
            subscription: row.subscription.clone(),
            uid: row.id.subscription_uid.clone(),
            seconds: late.as_secs(),
            noted_at: now,
        })
    }

    pub fn lapses_at(&self) -> Time {
        self.noted_at + LAPSES_AFTER
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::delivery::schedule::{given_slot, put_off};
    use crate::samples::{at, row};

    #[test]
    fn lag_counts_from_when_the_attempt_was_first_due_however_often_it_was_put_off() {
        let waited = given_slot(&put_off(&row(), at(200), 0, at(0), 0), at(1000), 0, at(200));
        let lag = [300, 301, 1000].map(|second| Lag::of(&waited, at(second)).map(|lag| lag.seconds));
        assert_eq!(lag, [None, Some(301), Some(1000)]);
    }
}
