//! The two counters of a subscription's `rateLimit`. If the SDK repeats an addition, fewer attempts
//! start or a slot stays empty; the limit still holds.

use std::ops::RangeInclusive;

use surehook_core::ids::{Tenant, Uid};
use surehook_core::pacing::RateLimit;
use surehook_core::subscription::Subscription;
use surehook_core::time::{Time, hours};

use super::Table;
use super::item::{Key, counter_version, number, number_in, ttl};
use crate::Result;

/// A partition of its own, since it is hot.
pub(super) fn pace_partition(tenant: &Tenant, subscription: &Uid) -> String {
    format!("R#{tenant}#{subscription}")
}

fn pace_key(subscription: &Subscription, sk: String) -> Key {
    Key { pk: pace_partition(&subscription.tenant, &subscription.uid), sk }
}

impl Table {
    /// Asks for `count` attempts in `now`'s second, and returns how many of them may start.
    pub async fn admit(&self, subscription: &Subscription, limit: RateLimit, count: u64, now: Time) -> Result<u64> {
        // One counter whatever the limit or epoch, or changing either would open the second again.
        let update = (self.update(&pace_key(subscription, "second".into())))
            .expression_attribute_values(":second", number(now.unix_seconds()))
            .expression_attribute_values(":count", number(count));
        let add = update.clone().update_expression("ADD asked :count").condition_expression("clockSecond = :second");
        // Never back, or a sender whose clock is behind would open a second twice.
        let open = (update.update_expression("SET v = :v, clockSecond = :second, asked = :count, #ttl = :ttl"))
            .condition_expression("attribute_not_exists(pk) OR clockSecond < :second")
            .expression_attribute_names("#ttl", "ttl")
            .expression_attribute_values(":v", counter_version())
            .expression_attribute_values(":ttl", ttl(now + hours(1)));
        let total = self.add_or_open(add, open).await?.and_then(|item| number_in(&item, "asked"));
        Ok(total.map_or(0, |total| limit.admits(count, total)))
    }

    /// Takes the next `count` of the `open` slots, and returns the first.
    pub async fn reserve(
        &self,
        subscription: &Subscription,
        limit: RateLimit,
        count: u64,
        open: RangeInclusive<u64>,
    ) -> Result<u64> {
        let (first, last) = open.into_inner();
        // A new epoch or limit starts with no slot taken.
        let key = pace_key(subscription, format!("slot#{}#{}", subscription.epoch, limit.per_second()));
        let update = (self.update(&key))
            .expression_attribute_values(":first", number(first))
            .expression_attribute_values(":last", number(last));
        let add = (update.clone().update_expression("ADD nextSlot :count"))
            .condition_expression("nextSlot BETWEEN :first AND :last")
            .expression_attribute_values(":count", number(count));
        let open = (update.update_expression("SET v = :v, nextSlot = :next, #ttl = :ttl"))
            .condition_expression("attribute_not_exists(pk) OR nextSlot < :first OR nextSlot > :last")
            .expression_attribute_names("#ttl", "ttl")
            .expression_attribute_values(":v", counter_version())
            .expression_attribute_values(":next", number(first + count))
            .expression_attribute_values(":ttl", ttl(limit.time_of(last) + hours(1)));
        let next = self.add_or_open(add, open).await?.and_then(|item| number_in(&item, "nextSlot"));
        Ok(next.map_or(first, |next| next - count))
    }
}
