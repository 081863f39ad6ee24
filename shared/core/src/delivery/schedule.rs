//! When a waiting delivery gets its next attempt, and who sends the message for that.

use std::time::Duration;

use crate::account::policy::{KeepAttempts, Policy};
use crate::delivery::attempt::{AttemptResult, Verdict};
use crate::delivery::{Delivery, DeliveryState, Finished, Trigger, Waiting, closing};
use crate::timing::{FIRST_RESCUE, LONGEST_INVOCATION, LONGEST_RESCUE, LOOKAHEAD, MAX_QUEUE_DELAY};
use crate::value::time::{Time, doubled, seconds};

/// The most messages that follow from one another before the sweeper must start a new chain.
pub const MAX_HOPS: u32 = 8;
const FIRST_PUT_OFF: Duration = seconds(15);

impl Delivery {
    /// `None` unless it is waiting for an attempt that comes before it is too old, and is not held.
    pub fn next_attempt_at(&self) -> Option<Time> {
        Some(self.waiting()?.next_at).filter(|at| *at < closing::too_old_at(self) && self.held_by().is_none())
    }

    /// When a message for it should arrive: at its next attempt, or in time to close it.
    pub fn wake_at(&self) -> Option<Time> {
        Some(self.waiting()?.next_at.min(closing::too_old_at(self)))
    }

    /// When a message that is sent `now` should arrive, or `None` if the row expects none.
    pub fn message_at(&self, now: Time) -> Option<Time> {
        self.waiting().filter(|waiting| waiting.queued)?;
        Some(self.wake_at()?.max(if self.is_rescued() { now + LONGEST_INVOCATION } else { now }))
    }

    /// Whether the sweeper has sent a further message for it, so that two may come at once.
    pub fn is_rescued(&self) -> bool {
        self.waiting().is_some_and(|waiting| waiting.rescues > 0)
    }

    /// Whether its message goes to the queue of first attempts. A rescue's and a replay's do not.
    pub fn awaits_first_message(&self) -> bool {
        self.wake == 0 && self.trigger != Trigger::Replay && !self.is_rescued()
    }

    /// Whether the sweeper owes it a message.
    pub fn is_due_for_sweep(&self, now: Time) -> bool {
        self.waiting().is_some_and(|waiting| waiting.sweep_at <= now)
    }
}

/// The step that a rescued row takes before its attempt. It makes the row's other messages void.
pub(crate) fn claimed(row: &Delivery, now: Time) -> Option<Delivery> {
    let waiting = row.waiting().filter(|_| row.is_rescued())?;
    Some(row.stepped(DeliveryState::Pending(Waiting { sweep_at: now + FIRST_RESCUE, rescues: 0, ..waiting.clone() })))
}

/// `hops` is that of the message being handled, and `random` picks the jitter.
pub(crate) fn after_attempt(
    row: &Delivery,
    tried: &AttemptResult,
    policy: &Policy,
    hops: u32,
    random: u64,
) -> Delivery {
    let (made, now) = (row.attempts_made() + 1, tried.ended);
    let finished = Finished::new(now, policy);
    let delay = if row.once { None } else { policy.delay_after(made, random) };
    let state = match (tried.verdict(), delay) {
        (Verdict::Delivered, _) => DeliveryState::Delivered(finished),
        (_, None) => DeliveryState::Failed(finished),
        (Verdict::Retry { after: Some(asked) }, Some(delay)) if policy.honor_retry_after => {
            DeliveryState::Pending(wait_until(row, now + delay.max(asked), hops, now))
        }
        // While the endpoint hangs, the put-offs go on lengthening.
        (Verdict::TimedOut, Some(delay)) => {
            DeliveryState::Pending(Waiting { put_offs: self::put_offs(row), ..wait_until(row, now + delay, hops, now) })
        }
        (Verdict::Retry { .. } | Verdict::Gone, Some(delay)) => {
            DeliveryState::Pending(wait_until(row, now + delay, hops, now))
        }
    };
    let mut next = row.stepped(state);
    if policy.keep_attempts == KeepAttempts::Last {
        (next.attempts, next.archived) = (Vec::new(), None);
    }
    next.attempts.push(tried.record(made));
    next
}

/// For a row whose attempt has failed, if its subscription's [gap](crate::subscription::gap) could not be widened. The attempt
/// must be recorded, so the sweeper looks at the row soon, and widens the gap then. A row that has failed for good
/// is closed only after that, or its event would be missing unseen.
pub(crate) fn left_for_sweeper(row: &Delivery, now: Time) -> Delivery {
    let soon = now + FIRST_PUT_OFF;
    let waiting = match row.waiting() {
        Some(waiting) => Waiting { sweep_at: soon.min(waiting.next_at), queued: false, ..waiting.clone() },
        None => Waiting { is_spent: true, ..Waiting::without_message(soon, soon) },
    };
    Delivery { state: DeliveryState::Pending(waiting), ..row.clone() }
}

/// Waits out a rest, longer each time, so that a hanging endpoint's backlog stays quiet.
pub(crate) fn put_off(row: &Delivery, rest_until: Time, hops: u32, now: Time, random: u64) -> Delivery {
    let put_offs = self::put_offs(row);
    let longest = doubled(FIRST_PUT_OFF, put_offs).min(MAX_QUEUE_DELAY).as_secs();
    // Spread out, so that the backlog does not come back all in one second.
    let wait = seconds(longest - random % (longest / 4 + 1));
    let waiting = wait_until(row, rest_until.max(now + wait), hops, now);
    row.stepped(DeliveryState::Pending(Waiting { put_offs: put_offs + 1, ..waiting }))
}

/// Goes back to sleep until `next_at`, having made no attempt.
pub(crate) fn rescheduled(row: &Delivery, next_at: Time, hops: u32, now: Time) -> Delivery {
    let has_slot = row.waiting().is_some_and(|waiting| waiting.has_slot && waiting.next_at == next_at);
    asleep_until(row, next_at, has_slot, hops, now)
}

/// The same, until the slot that a rate limit gave it.
pub(crate) fn given_slot(row: &Delivery, slot_at: Time, hops: u32, now: Time) -> Delivery {
    asleep_until(row, slot_at, true, hops, now)
}

fn asleep_until(row: &Delivery, next_at: Time, has_slot: bool, hops: u32, now: Time) -> Delivery {
    let waiting = Waiting { put_offs: self::put_offs(row), has_slot, ..wait_until(row, next_at, hops, now) };
    row.stepped(DeliveryState::Pending(waiting))
}

/// The row once the sweeper has sent a message for it, or `None` if it is not due for one.
///
/// `wake` stays: a message that is merely slow is still good, and so is an attempt under way.
pub(crate) fn swept(row: &Delivery, now: Time) -> Option<Delivery> {
    let waiting = row.waiting().filter(|waiting| waiting.sweep_at <= now)?;
    let rescues = waiting.rescues + u32::from(waiting.queued);
    let sweep_at = row.wake_at()?.max(now) + doubled(FIRST_RESCUE, rescues).min(LONGEST_RESCUE);
    let state = DeliveryState::Pending(Waiting { sweep_at, queued: true, rescues, held_by: None, ..waiting.clone() });
    Some(Delivery { state, ..row.clone() })
}

fn put_offs(row: &Delivery) -> u32 {
    row.waiting().map_or(0, |waiting| waiting.put_offs)
}

pub(crate) fn wait_until(row: &Delivery, next_at: Time, hops: u32, now: Time) -> Waiting {
    let wake_at = next_at.min(closing::too_old_at(row));
    let queued = wake_at <= now + MAX_QUEUE_DELAY && hops + 1 < MAX_HOPS;
    let sweep_at = if queued { wake_at + FIRST_RESCUE } else { wake_at - LOOKAHEAD };
    Waiting { queued, ..Waiting::without_message(next_at, sweep_at) }
}
