//! When a waiting delivery gets its next attempt, and whether a sender or the sweeper sends the wake message for it.
//!
//! Wherever a function takes `hops`, that is the hop count of the wake message being handled.

use std::time::Duration;

use crate::account::policy::{KeepAttempts, Policy};
use crate::counts::latency::Latency;
use crate::delivery::attempt::{AttemptResult, Verdict};
use crate::delivery::{Delivery, DeliveryState, Finished, Trigger, Waiting, closing};
use crate::timing::{FIRST_RESCUE, LONGEST_INVOCATION, LONGEST_RESCUE, LOOKAHEAD, MAX_QUEUE_DELAY};
use crate::value::time::{Time, doubled, seconds};

/// The most wake messages that follow from one another before the sweeper must start a new chain. Lambda's own guard
/// against a function that triggers itself is turned off for the sender, and this bound takes its place.
pub const MAX_HOPS: u32 = 8;
/// The wait of a row's first put-off. Each further put-off doubles it.
const FIRST_PUT_OFF: Duration = seconds(15);

impl Delivery {
    /// When the next attempt is due. `None` if the row is finished, is parked, or will be too old by then.
    pub fn next_attempt_at(&self) -> Option<Time> {
        let waiting = self.waiting()?;
        let will_be_attempted = waiting.next_at < closing::too_old_at(self) && waiting.held_by.is_none();
        will_be_attempted.then_some(waiting.next_at)
    }

    /// When the row next needs a sender: at its next attempt, or to be closed if it is too old before that.
    pub fn wake_at(&self) -> Option<Time> {
        Some(self.waiting()?.next_at.min(closing::too_old_at(self)))
    }

    /// When a wake message that is sent `now` should arrive, or `None` if the row expects none. A rescue's message is
    /// delayed until any attempt under way is over.
    pub fn message_at(&self, now: Time) -> Option<Time> {
        let waiting = self.waiting()?;
        if !waiting.has_message || waiting.awaits_lookahead {
            return None;
        }
        let earliest = if self.is_rescued() { now + LONGEST_INVOCATION } else { now };
        Some(self.wake_at()?.max(earliest))
    }

    /// Whether the sweeper has sent a further message for the row, so that two may arrive at once.
    pub fn is_rescued(&self) -> bool {
        self.waiting().is_some_and(|waiting| waiting.rescues > 0)
    }

    /// Whether the row's message goes to the queue of first attempts. The message of a rescue or of a replay does not.
    pub fn awaits_first_message(&self) -> bool {
        self.wake_number == 0 && self.trigger != Trigger::Replay && !self.is_rescued()
    }

    /// When the next attempt was first due. A rate limit, a rest or a busy sender may have put it off since.
    pub fn due_since(&self) -> Option<Time> {
        self.waiting().map(|waiting| waiting.due_since.unwrap_or(waiting.next_at))
    }

    /// Whether the sweeper owes the row a message.
    pub fn is_due_for_sweep(&self, now: Time) -> bool {
        self.waiting().is_some_and(|waiting| waiting.sweep_at <= now)
    }
}

/// Returns the row as a sender claims it before an attempt, which makes the row's other messages void. Returns `None`
/// unless the row was rescued.
pub(crate) fn claimed(row: &Delivery, now: Time) -> Option<Delivery> {
    if !row.is_rescued() {
        return None;
    }
    let waiting = Waiting { sweep_at: now + FIRST_RESCUE, rescues: 0, ..row.waiting()?.clone() };
    Some(row.with_next_state(DeliveryState::Pending(waiting)))
}

/// Returns the row with `attempt` recorded: delivered, failed for good, or waiting for a retry. `random` picks the
/// jitter.
pub(crate) fn after_attempt(
    row: &Delivery,
    attempt: &AttemptResult,
    policy: &Policy,
    hops: u32,
    random: u64,
) -> Delivery {
    let number = row.attempts_made() + 1;
    let now = attempt.ended;
    let finished = Finished::new(now, policy);
    let delay = if row.is_single_attempt { None } else { policy.delay_after(number, random) };
    let state = match (attempt.verdict(), delay) {
        (Verdict::Delivered, _) => DeliveryState::Delivered(finished),
        (_, None) => DeliveryState::Failed(finished),
        (Verdict::Retry { after: Some(asked) }, Some(delay)) if policy.honor_retry_after => {
            DeliveryState::Pending(wait_until(row, now + delay.max(asked), hops, now))
        }
        // A time-out keeps the count of put-offs, so that they go on lengthening while the endpoint hangs.
        (Verdict::TimedOut, Some(delay)) => {
            DeliveryState::Pending(Waiting { put_offs: put_off_count(row), ..wait_until(row, now + delay, hops, now) })
        }
        (Verdict::Retry { .. } | Verdict::Gone, Some(delay)) => {
            DeliveryState::Pending(wait_until(row, now + delay, hops, now))
        }
    };

    let mut next = row.with_next_state(state);
    if policy.keep_attempts == KeepAttempts::Last {
        next.earlier_latencies.extend(next.attempts.drain(..).map(|dropped| Latency::of(&dropped)));
        next.archived = None;
    }
    next.attempts.push(attempt.record(number));
    next
}

/// Returns the row to store after a failed attempt, if the subscription's [gap](crate::subscription::gap) could not be
/// widened.
///
/// The attempt must be recorded anyway. So the sweeper looks at the row soon, and widens the gap then. A row that has
/// failed for good stays waiting until that is done, or its event would go missing unnoticed.
pub(crate) fn left_for_sweeper(row: &Delivery, now: Time) -> Delivery {
    let soon = now + FIRST_PUT_OFF;
    let waiting = match row.waiting() {
        Some(waiting) => Waiting { sweep_at: soon.min(waiting.next_at), has_message: false, ..waiting.clone() },
        None => Waiting { has_failed_last_attempt: true, ..Waiting::without_message(soon, soon) },
    };
    Delivery { state: DeliveryState::Pending(waiting), ..row.clone() }
}

/// Returns the row waiting at least until `not_before`. The wait is longer each time, so that the backlog of a hanging
/// endpoint causes little work.
pub(crate) fn put_off(row: &Delivery, not_before: Time, hops: u32, now: Time, random: u64) -> Delivery {
    let put_offs = put_off_count(row);
    let longest = doubled(FIRST_PUT_OFF, put_offs).min(MAX_QUEUE_DELAY).as_secs();
    // Up to a quarter is taken off at random, so that the backlog does not all come back in one second.
    let wait = seconds(longest - random % (longest / 4 + 1));
    let waiting = wait_until(row, not_before.max(now + wait), hops, now);
    row.with_next_state(DeliveryState::Pending(Waiting {
        put_offs: put_offs + 1,
        due_since: row.due_since(),
        ..waiting
    }))
}

/// Returns the row waiting until `next_at`, with no attempt made. The row keeps its slot if the time is unchanged.
pub(crate) fn rescheduled(row: &Delivery, next_at: Time, hops: u32, now: Time) -> Delivery {
    let has_slot = row.waiting().is_some_and(|waiting| waiting.has_slot && waiting.next_at == next_at);
    waiting_without_attempt(row, next_at, has_slot, hops, now)
}

/// Returns the row waiting for the slot that a rate limit has given it, with no attempt made.
pub(crate) fn given_slot(row: &Delivery, slot_at: Time, hops: u32, now: Time) -> Delivery {
    waiting_without_attempt(row, slot_at, true, hops, now)
}

fn waiting_without_attempt(row: &Delivery, next_at: Time, has_slot: bool, hops: u32, now: Time) -> Delivery {
    let due_since = row.due_since().filter(|since| *since < next_at);
    let waiting = Waiting { put_offs: put_off_count(row), has_slot, due_since, ..wait_until(row, next_at, hops, now) };
    row.with_next_state(DeliveryState::Pending(waiting))
}

/// Returns the row once the sweeper has sent a message for it, or `None` if it is not due for one.
///
/// The wake number stays: an earlier message that is merely slow is still good, and so is an attempt under way.
pub(crate) fn swept(row: &Delivery, now: Time) -> Option<Delivery> {
    let waiting = row.waiting().filter(|waiting| waiting.sweep_at <= now)?;
    // The message is a rescue only if another should already be on its way.
    let rescues = waiting.rescues + u32::from(waiting.has_message);
    let sweep_at = row.wake_at()?.max(now) + doubled(FIRST_RESCUE, rescues).min(LONGEST_RESCUE);
    let waiting =
        Waiting { sweep_at, has_message: true, awaits_lookahead: false, rescues, held_by: None, ..waiting.clone() };
    Some(Delivery { state: DeliveryState::Pending(waiting), ..row.clone() })
}

fn put_off_count(row: &Delivery) -> u32 {
    row.waiting().map_or(0, |waiting| waiting.put_offs)
}

/// Returns the state in which `row` waits for an attempt at `next_at`. It expects a message at once if SQS can delay
/// one for that long and the chain has hops left. Otherwise the sweeper sends the message shortly before the attempt.
pub(crate) fn wait_until(row: &Delivery, next_at: Time, hops: u32, now: Time) -> Waiting {
    let wake_at = next_at.min(closing::too_old_at(row));
    let queue_can_delay = wake_at <= now + MAX_QUEUE_DELAY;
    let has_hops_left = hops + 1 < MAX_HOPS;
    let queued = queue_can_delay && has_hops_left;

    let sweep_at = if queued { wake_at + FIRST_RESCUE } else { wake_at - LOOKAHEAD };
    Waiting { has_message: queued, ..Waiting::without_message(next_at, sweep_at) }
}
