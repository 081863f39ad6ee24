//! A delivery's row, and each step that it can take.
//!
//! A waiting row always has a time at which the sweeper looks at it, or else a [marker](crate::marker).
//! Every step but the sweeper's bumps `wake`, which makes the messages sent before it void.

use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Invalid;
use crate::attempt::{Attempt, Tried};
use crate::channels::Channels;
use crate::event::{CLOCK_SKEW, Event};
use crate::filing::Filed;
use crate::ids::{AccountId, DeliveryId, EventId, EventType, HoldId, Seq, SubscriptionId, Tenant};
use crate::operator_notice::OperatorNotice;
use crate::policy::{KeepAttempts, LONGEST_TIMEOUT, MAX_WAIT, Policy};
use crate::stored::{as_stored, is_zero};
use crate::subscription::Subscription;
use crate::time::{Time, doubled, hours, minutes, seconds};

/// The longest that SQS delays a message.
pub const MAX_QUEUE_DELAY: Duration = minutes(15);
/// The most messages that follow from one another before the sweeper must start a new chain.
pub const MAX_HOPS: u32 = 8;
/// How long before its time the sweeper enqueues a delivery that has no message.
const LOOKAHEAD: Duration = minutes(10);
pub(crate) const FIRST_RESCUE: Duration = minutes(2);
pub const LONGEST_RESCUE: Duration = hours(1);
/// What a sender has for its reads and writes, besides an attempt.
const AROUND_AN_ATTEMPT: Duration = seconds(20);
/// No invocation of the sender lasts longer. A rescue's message is held back for this long, so that an
/// attempt that began before the rescue is over when it comes.
pub const LONGEST_INVOCATION: Duration = LONGEST_TIMEOUT.saturating_add(AROUND_AN_ATTEMPT);
const FIRST_PUT_OFF: Duration = seconds(15);

const WAS_OFF: &str = "not sent: the subscription was off; redeliver it if you need it";
const TOO_OLD: &str = "not sent: it was still waiting after 14 days; redeliver it if you need it";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum Trigger {
    Publish,
    Replay,
    Ping,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum Status {
    Pending,
    Delivered,
    Failed,
}

impl FromStr for Status {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        serde_json::from_value(text.into()).map_err(|_| Invalid::new("must be pending, delivered or failed"))
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Waiting {
    pub next_at: Time,
    /// When the sweeper sends a message for it, be that the first or a rescue.
    pub sweep_at: Time,
    /// Whether a message should be on its way.
    pub queued: bool,
    pub rescues: u32,
    pub put_offs: u32,
    /// Whether `next_at` is its slot under a rate limit.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_slot: bool,
    /// The hold that it is parked under. It gets no message until that hold's job releases it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub held_by: Option<HoldId>,
    /// Whether it has had its last attempt, and waits only to be closed. See [`Delivery::left_to_note`].
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_spent: bool,
}

impl Waiting {
    fn with_message(next_at: Time) -> Self {
        Self { queued: true, ..Self::without_message(next_at, next_at + FIRST_RESCUE) }
    }

    pub(crate) fn without_message(next_at: Time, sweep_at: Time) -> Self {
        Self {
            next_at,
            sweep_at,
            queued: false,
            rescues: 0,
            put_offs: 0,
            has_slot: false,
            held_by: None,
            is_spent: false,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Finished {
    pub at: Time,
    /// The end of the retention that was in force when it finished, or of its event's if that is later.
    pub until: Time,
    /// Why it was closed, if that was not by an attempt.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// Set if it was closed while due. A sender may then be making an attempt until this time, and may deliver it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub in_flight_until: Option<Time>,
    /// Set if it outlives its event, which is how an erasure finds it. It must hold none of the event's data after this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub event_data_until: Option<Time>,
}

impl Finished {
    fn new(at: Time, policy: &Policy) -> Self {
        Self { at, until: at + policy.retention(), reason: None, in_flight_until: None, event_data_until: None }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum State {
    Pending(Waiting),
    Delivered(Finished),
    Failed(Finished),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Delivery {
    pub tenant: Tenant,
    pub account: AccountId,
    pub id: DeliveryId,
    pub subscription: SubscriptionId,
    pub epoch: u32,
    pub event: EventId,
    pub event_seq: Seq,
    #[serde(rename = "type")]
    pub kind: EventType,
    /// Its event's, so that the log can be searched by them.
    #[serde(default, deserialize_with = "as_stored", skip_serializing_if = "Channels::is_empty")]
    pub channels: Channels,
    pub trigger: Trigger,
    /// Whether it gets one attempt, and no retry.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub once: bool,
    /// The replay request that made it, under which its event points to it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub request: Option<Seq>,
    /// For how many milliseconds holds have kept it parked. That time does not count towards [`MAX_WAIT`].
    #[serde(default, skip_serializing_if = "is_zero")]
    pub held_ms: u64,
    pub wake: u32,
    pub state: State,
    /// Oldest first, and always with the last. The earlier ones may be `filed`, and `keepAttempts: last` drops them.
    pub attempts: Vec<Attempt>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub filed: Option<Filed>,
    /// Whether it was closed by a cancel or a recall. An attempt that was under way may still deliver it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub canceled: bool,
    /// Whether its event was erased, so that it must hold no response body.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub erased: bool,
    /// What the operator has yet to be told about it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub untold: Vec<OperatorNotice>,
}

impl Delivery {
    /// The row that publishing `event` makes for a subscription that was at `epoch`.
    pub fn first(event: &Event, subscription: &Subscription, epoch: u32, now: Time) -> Self {
        Self {
            tenant: event.tenant.clone(),
            account: subscription.account.clone(),
            id: DeliveryId { seq: event.seq.clone(), subscription: subscription.uid.clone() },
            subscription: subscription.id.clone(),
            epoch,
            event: event.id.clone(),
            event_seq: event.seq.clone(),
            kind: event.kind.clone(),
            channels: event.channels.clone(),
            trigger: if event.ping { Trigger::Ping } else { Trigger::Publish },
            request: None,
            once: false,
            held_ms: 0,
            wake: 0,
            state: State::Pending(Waiting::with_message(now)),
            attempts: Vec::new(),
            filed: None,
            canceled: false,
            erased: false,
            untold: Vec::new(),
        }
    }

    pub fn again(event: &Event, subscription: &Subscription, seq: Seq, request: Seq, now: Time) -> Self {
        Self {
            id: DeliveryId { seq, subscription: subscription.uid.clone() },
            trigger: Trigger::Replay,
            request: Some(request),
            ..Self::first(event, subscription, subscription.epoch, now)
        }
    }

    pub fn created_at(&self) -> Time {
        self.id.seq.time()
    }

    pub fn status(&self) -> Status {
        match self.state {
            State::Pending(_) => Status::Pending,
            State::Delivered(_) => Status::Delivered,
            State::Failed(_) => Status::Failed,
        }
    }

    pub fn waiting(&self) -> Option<&Waiting> {
        match &self.state {
            State::Pending(waiting) => Some(waiting),
            State::Delivered(_) | State::Failed(_) => None,
        }
    }

    pub fn finished(&self) -> Option<&Finished> {
        match &self.state {
            State::Pending(_) => None,
            State::Delivered(finished) | State::Failed(finished) => Some(finished),
        }
    }

    pub fn delivered_at(&self) -> Option<Time> {
        self.finished().filter(|_| self.status() == Status::Delivered).map(|finished| finished.at)
    }

    pub fn attempts_made(&self) -> u32 {
        self.attempts.last().map_or(0, |attempt| attempt.number)
    }

    pub fn error(&self) -> Option<&str> {
        let reason = self.finished().and_then(|finished| finished.reason.as_deref());
        reason.or_else(|| self.last_error())
    }

    /// Its last attempt's, even if it was closed for another reason.
    pub fn last_error(&self) -> Option<&str> {
        self.attempts.last()?.error.as_deref()
    }

    /// `None` unless it is waiting for an attempt that comes before it is too old, and is not held.
    pub fn next_attempt_at(&self) -> Option<Time> {
        Some(self.waiting()?.next_at).filter(|at| *at < self.too_old_at() && self.held_by().is_none())
    }

    /// When a message for it should arrive: at its next attempt, or in time to close it.
    pub fn wake_at(&self) -> Option<Time> {
        Some(self.waiting()?.next_at.min(self.too_old_at()))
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

    /// The step that a rescued row takes before its attempt. It makes the row's other messages void.
    pub fn claimed(&self, now: Time) -> Option<Self> {
        let waiting = self.waiting().filter(|_| self.is_rescued())?;
        Some(self.stepped(State::Pending(Waiting { sweep_at: now + FIRST_RESCUE, rescues: 0, ..waiting.clone() })))
    }

    /// Whether its message goes to the queue of first attempts. A rescue's and a replay's do not.
    pub fn awaits_first_message(&self) -> bool {
        self.wake == 0 && self.trigger != Trigger::Replay && !self.is_rescued()
    }

    /// The closed row, if this one is waiting but may no longer be sent.
    pub fn closed_if_unsendable(&self, subscription: &Subscription, policy: &Policy, now: Time) -> Option<Self> {
        self.waiting()?;
        let last_chance = self.last_chance(policy);
        let too_old_at = if self.held_by().is_some() { last_chance } else { self.too_old_at().min(last_chance) };
        if self.epoch < subscription.epoch {
            Some(self.closed(WAS_OFF, policy, subscription.last_off_at.unwrap_or(now)))
        } else {
            (now >= too_old_at).then(|| self.closed(TOO_OLD, policy, too_old_at))
        }
    }

    /// The closed row, if it has been held for so long that its event can be gone.
    pub fn closed_without_event(&self, policy: &Policy, now: Time) -> Option<Self> {
        (now >= self.created_at() + MAX_WAIT).then(|| self.closed(TOO_OLD, policy, now))
    }

    /// When it has waited for [`MAX_WAIT`], besides its time under holds.
    fn too_old_at(&self) -> Time {
        self.created_at() + MAX_WAIT + Duration::from_millis(self.held_ms)
    }

    /// When its event stops being stored. No hold makes it wait longer.
    pub(crate) fn last_chance(&self, policy: &Policy) -> Time {
        self.created_at().max(self.event_seq.time() + policy.retention()) + MAX_WAIT
    }

    /// The row as the log shows it, or `None` once it is past retention.
    pub fn as_logged(self, subscription: &Subscription, policy: &Policy, now: Time) -> Option<Self> {
        let row = self.closed_if_unsendable(subscription, policy, now).unwrap_or(self);
        let retained = |finished: &Finished| now < finished.until.min(finished.at + policy.retention());
        row.finished().is_none_or(retained).then_some(row)
    }

    pub fn closed(&self, reason: &str, policy: &Policy, at: Time) -> Self {
        let was_due = self.waiting().is_some_and(|one| one.held_by.is_none() && one.next_at <= at + CLOCK_SKEW);
        let in_flight_until = was_due.then(|| at + LONGEST_INVOCATION + CLOCK_SKEW);
        let reason = Some(reason.to_owned());
        self.stepped(State::Failed(Finished { reason, in_flight_until, ..Finished::new(at, policy) }))
    }

    /// A finished row is stored for as long as its event, even if the retention has been lowered since.
    /// Otherwise a replay would find no row, and take the event for delivered.
    pub fn stored_as_long_as_event(mut self, event_until: Time) -> Self {
        if let Some(finished) = self.finished_mut() {
            finished.until = finished.until.max(event_until);
        }
        self.with_event_stored_until(event_until + MAX_WAIT)
    }

    pub(crate) fn finished_mut(&mut self) -> Option<&mut Finished> {
        match &mut self.state {
            State::Pending(_) => None,
            State::Delivered(finished) | State::Failed(finished) => Some(finished),
        }
    }

    /// `hops` is that of the message being handled, and `random` picks the jitter.
    pub fn after_attempt(&self, tried: &Tried, policy: &Policy, hops: u32, random: u64) -> Self {
        let (made, now) = (self.attempts_made() + 1, tried.ended);
        let finished = Finished::new(now, policy);
        let state = match policy.delay_after(made, random).filter(|_| !self.once) {
            _ if tried.outcome.is_delivered() => State::Delivered(finished),
            None => State::Failed(finished),
            Some(delay) => {
                let asked = tried.outcome.retry_after(now).filter(|_| policy.honor_retry_after);
                let waiting = self.wait_until(now + delay.max(asked.unwrap_or_default()), hops, now);
                // While the endpoint hangs, the put-offs go on lengthening.
                let put_offs = if tried.outcome.is_timed_out() { self.put_offs() } else { 0 };
                State::Pending(Waiting { put_offs, ..waiting })
            }
        };
        let mut next = self.stepped(state);
        if policy.keep_attempts == KeepAttempts::Last {
            (next.attempts, next.filed) = (Vec::new(), None);
        }
        next.attempts.push(tried.record(made));
        next
    }

    /// For a row whose attempt has failed, if its subscription's [gap](crate::gap) could not be widened. The attempt
    /// must be recorded, so the sweeper looks at the row soon, and widens the gap then. A row that has failed for good
    /// is closed only after that, or its event would be missing unseen.
    pub fn left_to_note(&self, now: Time) -> Self {
        let soon = now + FIRST_PUT_OFF;
        let waiting = match self.waiting() {
            Some(waiting) => Waiting { sweep_at: soon.min(waiting.next_at), queued: false, ..waiting.clone() },
            None => Waiting { is_spent: true, ..Waiting::without_message(soon, soon) },
        };
        Self { state: State::Pending(waiting), ..self.clone() }
    }

    /// `None` unless it was [left to be closed](Self::left_to_note).
    pub(crate) fn closed_if_spent(&self, policy: &Policy, now: Time) -> Option<Self> {
        self.waiting().filter(|waiting| waiting.is_spent)?;
        Some(self.stepped(State::Failed(Finished::new(now, policy))))
    }

    /// Waits out a rest, longer each time, so that a hanging endpoint's backlog stays quiet.
    pub fn put_off(&self, rest_until: Time, hops: u32, now: Time, random: u64) -> Self {
        let put_offs = self.put_offs();
        let longest = doubled(FIRST_PUT_OFF, put_offs).min(MAX_QUEUE_DELAY).as_secs();
        // Spread out, so that the backlog does not come back all in one second.
        let wait = seconds(longest - random % (longest / 4 + 1));
        let waiting = self.wait_until(rest_until.max(now + wait), hops, now);
        self.stepped(State::Pending(Waiting { put_offs: put_offs + 1, ..waiting }))
    }

    /// Goes back to sleep until `next_at`, having made no attempt.
    pub fn rescheduled(&self, next_at: Time, hops: u32, now: Time) -> Self {
        let has_slot = self.waiting().is_some_and(|waiting| waiting.has_slot && waiting.next_at == next_at);
        self.asleep_until(next_at, has_slot, hops, now)
    }

    /// The same, until the slot that a rate limit gave it.
    pub fn given_slot(&self, slot_at: Time, hops: u32, now: Time) -> Self {
        self.asleep_until(slot_at, true, hops, now)
    }

    fn asleep_until(&self, next_at: Time, has_slot: bool, hops: u32, now: Time) -> Self {
        let waiting = Waiting { put_offs: self.put_offs(), has_slot, ..self.wait_until(next_at, hops, now) };
        self.stepped(State::Pending(waiting))
    }

    /// The row once the sweeper has sent a message for it, or `None` if it is not due for one.
    ///
    /// `wake` stays: a message that is merely slow is still good, and so is an attempt under way.
    pub fn swept(&self, now: Time) -> Option<Self> {
        let waiting = self.waiting().filter(|waiting| waiting.sweep_at <= now)?;
        let rescues = waiting.rescues + u32::from(waiting.queued);
        let sweep_at = self.wake_at()?.max(now) + doubled(FIRST_RESCUE, rescues).min(LONGEST_RESCUE);
        let state = State::Pending(Waiting { sweep_at, queued: true, rescues, held_by: None, ..waiting.clone() });
        Some(Self { state, ..self.clone() })
    }

    fn put_offs(&self) -> u32 {
        self.waiting().map_or(0, |waiting| waiting.put_offs)
    }

    pub(crate) fn wait_until(&self, next_at: Time, hops: u32, now: Time) -> Waiting {
        let wake_at = next_at.min(self.too_old_at());
        let queued = wake_at <= now + MAX_QUEUE_DELAY && hops + 1 < MAX_HOPS;
        let sweep_at = if queued { wake_at + FIRST_RESCUE } else { wake_at - LOOKAHEAD };
        Waiting { queued, ..Waiting::without_message(next_at, sweep_at) }
    }

    pub(crate) fn stepped(&self, state: State) -> Self {
        Self { wake: self.wake + 1, state, ..self.clone() }
    }
}

#[cfg(test)]
mod tests;
