//! Decides when an account is so busy that its feed and its logs are *sharded* over several partitions.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::account::Account;
use crate::counts::hour::Hour;
use crate::subscription::Subscription;
use crate::value::time::{Time, hours, minutes};

/// An account is sharded once it publishes this many events in one minute. That is a tenth of what a log's partition
/// takes, and a burst at the partition's limit reaches it in six seconds.
pub const BUSY_EVENTS: u64 = 3000;
/// How long one busy minute keeps an account sharded.
const SHARDING_DURATION: Duration = hours(1);
/// A busy minute extends the sharded period only if less than this is left of it.
const RENEWAL_WINDOW: Duration = minutes(10);

/// The period outside which no event was sharded. It only grows, so readers know when they need not read the shards.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct ShardedPeriod {
    pub since: Time,
    pub until: Time,
}

impl Account {
    /// Whether an event that is accepted `now` is sharded.
    pub fn is_sharded(&self, now: Time) -> bool {
        self.sharded.is_some_and(|sharded| (sharded.since..=sharded.until).contains(&now))
    }

    /// Whether any event that was accepted in `hour` can be sharded.
    pub fn may_be_sharded_in(&self, hour: Hour) -> bool {
        self.sharded.is_some_and(|sharded| sharded.since < hour.end() && hour.start() <= sharded.until)
    }

    /// Whether a busy minute would start or extend the sharded period, so that the account's events are worth counting.
    pub fn may_start_sharding(&self, now: Time) -> bool {
        self.sharded.is_none_or(|sharded| sharded.until < now + RENEWAL_WINDOW)
    }

    /// Whether the sharded period should start or be extended. `events` is the count of the current minute, over all
    /// instances.
    pub fn is_due_for_sharding(&self, events: u64, now: Time) -> bool {
        events >= BUSY_EVENTS && self.may_start_sharding(now)
    }

    /// Starts or extends the sharded period, if `events` in the current minute call for that.
    pub fn shard_if_busy(&mut self, events: u64, now: Time) {
        if self.is_due_for_sharding(events, now) {
            let since = self.sharded.map_or(now, |sharded| sharded.since);
            self.sharded = Some(ShardedPeriod { since, until: now + SHARDING_DURATION });
        }
    }
}

impl Subscription {
    /// Takes over the sharded period of `account`, unless the subscription's own ends later. Readers of the log find a
    /// sharded row only within the subscription's period.
    pub fn adopt_sharded_period(&mut self, account: &Account) {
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
    fn a_busy_minute_shards_for_an_hour_and_a_later_one_keeps_the_start() {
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
        [&account, &earlier].into_iter().for_each(|read| subscription.adopt_sharded_period(read));
        assert_eq!(subscription.sharded, account.sharded);
    }
}
