//! The two counters of a subscription's `rateLimit`. If the SDK repeats an addition, fewer attempts
//! start or a slot stays empty; the limit still holds.

use std::ops::RangeInclusive;

use surehook_core::subscription::Subscription;
use surehook_core::subscription::pacing::RateLimit;
use surehook_core::value::time::{Time, hours};

use crate::db::request::{AttributeUpdate, Condition};
use crate::db::value::{Key, number, number_in};
use crate::error::Result;
use crate::keys::pace_partition;
use crate::repo::counters::{add_or_open, with_version_and_ttl};
use crate::table::Table;

fn pace_key(subscription: &Subscription, sk: String) -> Key {
    Key { pk: pace_partition(&subscription.tenant, &subscription.uid), sk }
}

/// Asks for `count` attempts in `now`'s second, and returns how many of them may start.
pub async fn admit(table: &Table, subscription: &Subscription, limit: RateLimit, count: u64, now: Time) -> Result<u64> {
    // The key names neither the limit nor the epoch. Otherwise a change of either would start the second's count again.
    let key = pace_key(subscription, "second".into());
    let second = number(now.unix_seconds());

    let add = vec![AttributeUpdate::Add("asked", number(count))];
    let is_open = Condition::equals("clockSecond", second.clone());
    let open = [AttributeUpdate::set("clockSecond", second.clone()), AttributeUpdate::set("asked", number(count))];
    // The counter never goes back to an earlier second. Otherwise a sender with a slow clock would open a second twice.
    let is_later = Condition::KEY_IS_FREE.or(Condition::below("clockSecond", second));
    let open = with_version_and_ttl(open, now + hours(1));

    let counter = add_or_open(table, &key, (add, is_open), (open, is_later)).await?;
    let total = counter.and_then(|item| number_in(&item, "asked"));
    Ok(total.map_or(0, |total| limit.admits(count, total)))
}

/// Reserves the next `count` slots for attempts that must wait, and returns the first of them. If the next free slot
/// lies outside `open_slots`, the count starts again at the first open slot.
pub async fn reserve(
    table: &Table,
    subscription: &Subscription,
    limit: RateLimit,
    count: u64,
    open_slots: RangeInclusive<u64>,
) -> Result<u64> {
    let (first, last) = open_slots.into_inner();
    // A new epoch or limit starts with no slot taken.
    let key = pace_key(subscription, format!("slot#{}#{}", subscription.epoch, limit.per_second()));

    let is_outside = Condition::KEY_IS_FREE
        .or(Condition::below("nextSlot", number(first)))
        .or(Condition::above("nextSlot", number(last)));
    let add = vec![AttributeUpdate::Add("nextSlot", number(count))];
    let open =
        with_version_and_ttl([AttributeUpdate::set("nextSlot", number(first + count))], limit.time_of(last) + hours(1));

    let counter = add_or_open(table, &key, (add, is_outside.clone().negated()), (open, is_outside)).await?;
    let next = counter.and_then(|item| number_in(&item, "nextSlot"));
    Ok(next.map_or(first, |next| next - count))
}
