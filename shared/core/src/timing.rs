//! The time limits that Surehook's guarantees rest on, and the relations that must hold between them.
//!
//! A constant that only one module relies on stays in that module.

use std::time::Duration;

use crate::value::time::{days, hours, minutes, seconds};

/// How far the clocks of two instances may differ.
pub const CLOCK_SKEW: Duration = seconds(10);
/// How long one request to the table may take, with its retries.
pub const CALL_TIMEOUT: Duration = seconds(8);

/// The longest that a delivery waits, not counting its time under holds.
pub const MAX_WAIT: Duration = days(14);
/// The longest retention that a policy can set.
pub const LONGEST_RETENTION: Duration = days(3650);

/// An attempt's time-out, unless the policy sets another.
pub const USUAL_TIMEOUT: Duration = seconds(10);
/// The longest time-out that a policy can set.
pub(crate) const LONGEST_TIMEOUT: Duration = seconds(30);
/// No attempt starts unless this much of the invocation would be left after its time-out.
pub const TIME_TO_RECORD: Duration = seconds(5);
/// The sender's time-out on Lambda. A rescue's message is delayed by this much, so that an attempt that began before
/// the rescue is over when the message comes.
pub const LONGEST_INVOCATION: Duration = seconds(50);

/// The longest that SQS delays a message.
pub const MAX_QUEUE_DELAY: Duration = minutes(15);
/// How often the sweeper runs.
pub const SWEEP_INTERVAL: Duration = minutes(1);
/// How long before an attempt the sweeper sends its wake message, if no sender could send that message.
pub(crate) const LOOKAHEAD: Duration = minutes(10);
/// How long a delivery may be overdue before the sweeper sends it another message. The wait then doubles.
pub(crate) const FIRST_RESCUE: Duration = minutes(2);
/// The longest wait between two rescues of a delivery.
pub const LONGEST_RESCUE: Duration = hours(1);
/// A delivery that is stuck in the queue has been rescued within this long.
pub const RESCUED_WITHIN: Duration = minutes(80);

/// A step of a row, and a row whose hour has been booked, are stored within this long or never.
pub(crate) const STORED_WITHIN: Duration = minutes(5);
/// An hour is first counted at least this long after its end.
pub const FIRST_COUNT_AFTER: Duration = minutes(6);
/// The first counts of an hour's accounts are spread over this long.
pub const FIRST_COUNT_SPREAD: Duration = minutes(6);
/// The longest wait between two counts of an hour that has waiting deliveries.
pub(crate) const LONGEST_RECOUNT_WAIT: Duration = hours(20);
/// A finished row stays in the table for at least this long, so that it is counted even after an outage of the sweeper.
pub const COUNTED_WITHIN: Duration = days(3);

/// A waiting delivery that is due within this long keeps its wake message. A sender could otherwise begin the attempt
/// before the write that replaces the message has landed, and the attempt would be made twice.
pub(crate) const DUE_SOON: Duration = seconds(30);

/// A feed entry is written within this long of its position, or is written again at a later position.
pub(crate) const FEED_WINDOW: Duration = seconds(20);
/// A row is written within this long after the trim for it was booked.
pub(crate) const WRITE_WINDOW: Duration = minutes(1);
/// How long to wait for calls that began before some change, such as a deletion or the lifting of a hold. All of them
/// have ended this long after the change.
pub const STRAGGLER_WAIT: Duration = minutes(2);
/// A row that is delivered within this long of its creation is among the newest of its log. A row that is delivered
/// later may lie anywhere in the log.
pub const PROMPT_DELIVERY: Duration = seconds(5);

/// How long a publisher uses the subscriptions that it has read. A change whose call died before it was announced
/// applies within this long.
pub const ROUTING_MAX_AGE: Duration = seconds(30);
/// For this long after a subscription has been turned on, publishers may still treat it as off.
pub const TURNED_ON_WITHIN: Duration = minutes(1);
/// No attempt starts later than this after a hold or a recall was accepted.
pub const RESTRICTION_DELAY: Duration = seconds(5);
/// How long a sender uses the holds and recalls that it has read, counted from the start of that read.
pub const RESTRICTIONS_MAX_AGE: Duration = seconds(3);

/// A key that is revoked opens nothing later than this, and nor do the links and tokens that it made.
const REVOKED_WITHIN: Duration = seconds(5);
/// How long an instance uses one of the operator's keys that it has read, counted from the start of that read.
pub const KEY_MAX_AGE: Duration = seconds(3);

/// Whether `parts` add up to no more than `whole`.
const fn fits(parts: &[Duration], whole: Duration) -> bool {
    match parts {
        [] => true,
        [first, rest @ ..] => first.as_millis() <= whole.as_millis() && fits(rest, whole.saturating_sub(*first)),
    }
}

const _: () = {
    // The write of a feed entry starts in the first half of the window, and must land within the window.
    assert!(fits(&[CALL_TIMEOUT, CALL_TIMEOUT], FEED_WINDOW));
    // A sender has time to read its batch, make the slowest attempt, and record it.
    assert!(fits(&[CALL_TIMEOUT, LONGEST_TIMEOUT, TIME_TO_RECORD], LONGEST_INVOCATION));
    assert!(fits(&[USUAL_TIMEOUT], LONGEST_TIMEOUT));
    // A delivery is not rescued while the sender that got its message on time can still be at work.
    assert!(fits(&[LONGEST_INVOCATION, CLOCK_SKEW], FIRST_RESCUE));
    // The count of a row's hour rescues it.
    assert!(fits(&[hours(1), FIRST_COUNT_AFTER, FIRST_COUNT_SPREAD, SWEEP_INTERVAL, CLOCK_SKEW], RESCUED_WITHIN));
    assert!(fits(&[FIRST_RESCUE, CLOCK_SKEW], FIRST_COUNT_AFTER));
    // The first count's cutoff lies past the hour's end, and all that was stored late is there by then.
    assert!(fits(&[STORED_WITHIN], FIRST_COUNT_AFTER));
    assert!(fits(&[STRAGGLER_WAIT, CLOCK_SKEW], STORED_WITHIN));
    assert!(fits(&[LONGEST_RECOUNT_WAIT, LONGEST_RECOUNT_WAIT], COUNTED_WITHIN));
    assert!(fits(&[FIRST_RESCUE], LONGEST_RESCUE));
    // Some sweep runs before a long retry is due, and SQS can delay that sweep's message for long enough.
    assert!(fits(&[SWEEP_INTERVAL, CLOCK_SKEW], LOOKAHEAD));
    assert!(fits(&[LOOKAHEAD, CLOCK_SKEW], MAX_QUEUE_DELAY));
    // A step that replaces a wake message may write the subscription, and then writes the row.
    assert!(fits(&[CALL_TIMEOUT, CALL_TIMEOUT, CLOCK_SKEW], DUE_SOON));
    // A sender that books a trim writes its row within the same invocation.
    assert!(fits(&[LONGEST_INVOCATION, CLOCK_SKEW], WRITE_WINDOW));
    // Neither a sender nor a publisher with remembered subscriptions outlasts the wait for stragglers.
    assert!(fits(&[LONGEST_INVOCATION, CLOCK_SKEW], STRAGGLER_WAIT));
    assert!(fits(&[ROUTING_MAX_AGE, FEED_WINDOW, CLOCK_SKEW], STRAGGLER_WAIT));
    assert!(fits(&[ROUTING_MAX_AGE, FEED_WINDOW, CLOCK_SKEW], TURNED_ON_WITHIN));
    // Two seconds are left for an attempt to get going after the holds were checked.
    assert!(fits(&[RESTRICTIONS_MAX_AGE, seconds(2)], RESTRICTION_DELAY));
    assert!(fits(&[KEY_MAX_AGE], REVOKED_WITHIN));
};
