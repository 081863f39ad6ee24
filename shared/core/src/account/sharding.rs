//! When an account is so busy that its feed and its logs are spread over several partitions.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::account::Account;
use crate::subscription::Subscription;
use crate::value::time::{Time, hours, minutes};

/// In one minute. That is a tenth of what a log's partition takes, and a burst at its limit has them in six seconds.
pub const BUSY_EVENTS: u64 = 3000;
const LASTS: Duration = hours(1);
const RENEWED_WITHIN: Duration = minutes(10);

/// The time outside which no event was spread. It only grows, so readers know where they need not look.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct ShardedPeriod {
    pub since: Time,
    pub until: Time,
}

impl ShardedPeriod {
    /// For a reader that does not know.
    pub const ALWAYS: Self = Self { since: Time::MIN, until: Time::MAX };
}

impl Account {
    /// Whether an event that is accepted `now` is spread.
    pub fn is_sharded(&self, now: Time) -> bool {
        self.sharded.is_some_and(|sharded| (sharded.since..=sharded.until).contains(&now))
    }

    /// Whether [`shard_if_busy`](Self::shard_if_busy) could change it, so that its events are worth counting.
    pub fn may_start_sharding(&self, now: Time) -> bool {
        self.sharded.is_none_or(|sharded| sharded.until < now + RENEWED_WITHIN)
    }

    /// `events` are those of the current minute, on all instances.
    pub fn is_due_for_sharding(&self, events: u64, now: Time) -> bool {
        events >= BUSY_EVENTS && self.may_start_sharding(now)
    }

    pub fn shard_if_busy(&mut self, events: u64, now: Time) {
        if self.is_due_for_sharding(events, now) {
            self.sharded =
                Some(ShardedPeriod { since: self.sharded.map_or(now, |sharded| sharded.since), until: now + LASTS });
        }
    }
}

impl Subscription {
    /// Call before its log gets a row of an event that `account` has spread.
    pub fn shard_like(&mut self, account: &Account) {
        self.sharded = self.sharded.into_iter().chain(account.sharded).max_by_key(|sharded| sharded.until);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::*;

    fn account() -> Account {
        Account::new("acme".parse().unwrap(), subscription().tenant, at(0))
    }

    #[test]
    fn a_busy_minute_spreads_an_hour_and_a_later_one_keeps_the_start() {
        let mut account = account();
        account.shard_if_busy(BUSY_EVENTS - 1, at(10));
        assert_eq!(account.sharded, None);
        account.shard_if_busy(BUSY_EVENTS, at(10));
        account.shard_if_busy(BUSY_EVENTS, at(3000));
        assert_eq!([9, 10, 3610, 3611].map(|second| account.is_sharded(at(second))), [false, true, true, false]);
        account.shard_if_busy(BUSY_EVENTS, at(3100));
        assert_eq!(account.sharded, Some(ShardedPeriod { since: at(10), until: at(6700) }));
    }

    #[test]
    fn an_account_that_was_read_earlier_takes_nothing_from_a_subscription() {
        let (mut account, mut subscription) = (account(), subscription());
        account.shard_if_busy(BUSY_EVENTS, at(0));
        let earlier = account.clone();
        account.shard_if_busy(BUSY_EVENTS, at(3500));
        [&account, &earlier].into_iter().for_each(|read| subscription.shard_like(read));
        assert_eq!(subscription.sharded, account.sharded);
    }
}
