//! A *delivery* is one event on its way to one subscription. It is stored as a *row* of that subscription's *log*.
//!
//! A row starts out waiting. When a wake message for it arrives, the sender asks [`plan`] what to do, and usually makes
//! an [`attempt`]. After a failed attempt, [`schedule`] says when the next is due. The row is *finished* once it is
//! delivered, has failed its last attempt, or is *closed* without an attempt. Each of these changes is a [`step`].
//!
//! A waiting row is never forgotten: it has a time at which the sweeper looks at it, or its account's
//! [hour](crate::counts::account_hour) stands for it. A wake message carries the row's *wake number*. A step that needs a new message, or none, raises that number, and so
//! makes all earlier messages void. A rescue by the sweeper keeps the number.
//!
//! A *trim* keeps a log within its policy's bounds, with the help of [`tally`] and [`surplus`].

pub mod archive;
pub mod attempt;
pub mod attempt_id;
pub(crate) mod closing;
pub mod lookahead;
pub(crate) mod manual;
pub mod marker;
pub mod plan;
mod redaction;
pub mod schedule;
pub mod standing;
pub mod step;
pub mod surplus;
pub mod tally;

use std::str::FromStr;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::account::policy::Policy;
use crate::counts::latency::Latency;
use crate::delivery::archive::ArchiveLink;
use crate::delivery::attempt::Attempt;
use crate::event::Event;
use crate::operator::notice::OperatorNotice;
use crate::subscription::Subscription;
use crate::timing::{CLOCK_SKEW, COUNTED_WITHIN, DUE_SOON, FIRST_RESCUE};
use crate::value::channels::Channels;
use crate::value::ids::{AccountId, DeliveryId, EventId, EventType, HoldId, Seq, SubscriptionId, Tenant};
use crate::value::invalid::Invalid;
use crate::value::stored::{as_stored, is_zero};
use crate::value::time::Time;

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

/// The state of a row that is not finished.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Waiting {
    /// When the next attempt is due.
    pub next_at: Time,
    /// When the sweeper sends a wake message for the row: its first for this attempt, or a rescue.
    pub sweep_at: Time,
    /// Whether a wake message should be on its way.
    #[serde(rename = "queued")]
    pub has_message: bool,
    /// Whether the sweeper's [`lookahead`] sends that message.
    #[serde(rename = "ahead", default, skip_serializing_if = "std::ops::Not::not")]
    pub awaits_lookahead: bool,
    /// When the next attempt was first due, if it has been put off since.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub due_since: Option<Time>,
    /// How many further messages the sweeper has sent since the row became overdue.
    pub rescues: u32,
    /// How many times in a row the attempt has been put off. Each put-off doubles the next one's wait.
    pub put_offs: u32,
    /// Whether `next_at` is a slot that a rate limit has given the row.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_slot: bool,
    /// The hold that the row is parked under. The row gets no message until that hold's job releases it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub held_by: Option<HoldId>,
    /// Whether the row has failed its last attempt, and waits only to be closed. That happens if the subscription's gap
    /// could not be widened when the attempt was recorded.
    #[serde(rename = "isSpent", default, skip_serializing_if = "std::ops::Not::not")]
    pub has_failed_last_attempt: bool,
}

impl Waiting {
    /// Whether the next attempt is due by any sender's clock, so that it may be under way.
    fn may_be_due(&self, now: Time) -> bool {
        self.next_at <= now + CLOCK_SKEW
    }

    /// Whether a sender may begin the next attempt before a write that is decided `now` has landed.
    fn is_due_soon(&self, now: Time) -> bool {
        self.next_at <= now + DUE_SOON
    }

    /// Waits for a message that is on its way, and is rescued if that is late.
    fn with_message(next_at: Time) -> Self {
        Self { has_message: true, ..Self::without_message(next_at, next_at + FIRST_RESCUE) }
    }

    /// Waits for the sweeper to send a message at `sweep_at`.
    pub(crate) fn without_message(next_at: Time, sweep_at: Time) -> Self {
        Self {
            next_at,
            sweep_at,
            has_message: false,
            awaits_lookahead: false,
            due_since: None,
            rescues: 0,
            put_offs: 0,
            has_slot: false,
            held_by: None,
            has_failed_last_attempt: false,
        }
    }
}

/// The state of a row that is delivered or has failed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Finished {
    pub at: Time,
    /// When the row was stored as finished, if that was after `at`. A waiting row can count as closed long before.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stored_at: Option<Time>,
    /// The end of the retention that was in force when the row finished, or of its event's retention if that is later.
    #[serde(rename = "until")]
    pub retained_until: Time,
    /// Why the row was closed early. `None` if it was delivered, or has used up its attempts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// Set if the row was closed while it was due. Until this time a sender may still be making an attempt, which may
    /// deliver it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub in_flight_until: Option<Time>,
    /// When the event's data must be removed from the row. Set if the row outlives its event, because an erasing recall
    /// finds a row only through its event.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub event_data_until: Option<Time>,
    /// Whether the sender could not book a trim for the row, so that the sweeper has to.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub owes_trim: bool,
}

impl Finished {
    pub(crate) fn new(at: Time, policy: &Policy) -> Self {
        Self {
            at,
            stored_at: None,
            retained_until: at + policy.retention(),
            reason: None,
            in_flight_until: None,
            event_data_until: None,
            owes_trim: false,
        }
    }

    /// When the row may leave the table. Under a short retention it is hidden sooner, but has yet to be counted.
    pub fn stored_until(&self) -> Time {
        self.retained_until.max(self.stored_at.unwrap_or(self.at) + COUNTED_WITHIN)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum DeliveryState {
    Pending(Waiting),
    Delivered(Finished),
    Failed(Finished),
}

/// One event on its way to one subscription: a row of the log.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Delivery {
    pub tenant: Tenant,
    pub account: AccountId,
    pub id: DeliveryId,
    /// The id by which users know the subscription. Its internal uid is part of `id`.
    pub subscription: SubscriptionId,
    /// The subscription's epoch when the row was made. A waiting row of an older epoch counts as closed.
    pub epoch: u32,
    pub event: EventId,
    pub event_seq: Seq,
    #[serde(rename = "type")]
    pub kind: EventType,
    /// A copy of the event's channels, so that the log can be searched by them.
    #[serde(default, deserialize_with = "as_stored", skip_serializing_if = "Channels::is_empty")]
    pub channels: Channels,
    pub trigger: Trigger,
    /// Whether the row gets one attempt and no retry.
    #[serde(rename = "once", default, skip_serializing_if = "std::ops::Not::not")]
    pub is_single_attempt: bool,
    /// The replay request that made the row. The event's pointer to the row is stored under this seq.
    #[serde(rename = "request", default, skip_serializing_if = "Option::is_none")]
    pub resend_request: Option<Seq>,
    /// Set on a row that the repeat of an unfinished publish has made. If the first call's row was delivered and trimmed
    /// before that, this time tells the two apart, since they have the same id.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub completed_at: Option<Time>,
    /// For how many milliseconds holds have kept the row parked. That time does not count towards
    /// [`MAX_WAIT`](crate::timing::MAX_WAIT).
    #[serde(default, skip_serializing_if = "is_zero")]
    pub held_ms: u64,
    /// The wake number. A message that carries another number is ignored.
    #[serde(rename = "wake")]
    pub wake_number: u32,
    pub state: DeliveryState,
    /// Oldest first. The last attempt is always here. Earlier ones may be in an archive, and `keepAttempts: last` drops
    /// them.
    pub attempts: Vec<Attempt>,
    /// The latency of each attempt before those in `attempts`, for the counts. Earlier formats did not store these.
    #[serde(rename = "latencies", default, skip_serializing_if = "Vec::is_empty")]
    pub earlier_latencies: Vec<Latency>,
    /// Leads to the attempts that are stored apart from the row.
    #[serde(rename = "filed", default, skip_serializing_if = "Option::is_none")]
    pub archived: Option<ArchiveLink>,
    /// Whether the row was closed by a cancel or a recall. An attempt that was under way may still deliver it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub canceled: bool,
    /// Whether the row's event was erased, so that the row must hold no response body.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub erased: bool,
    /// The notices about this row that have yet to be published to the operator.
    #[serde(rename = "untold", default, skip_serializing_if = "Vec::is_empty")]
    pub outbox: Vec<OperatorNotice>,
}

impl Delivery {
    /// Makes the row that publishing `event` adds for a subscription that was at `epoch`.
    pub fn first(event: &Event, subscription: &Subscription, epoch: u32, now: Time) -> Self {
        Self {
            tenant: event.tenant.clone(),
            account: subscription.account.clone(),
            id: DeliveryId { seq: event.seq.clone(), subscription_uid: subscription.uid.clone() },
            subscription: subscription.id.clone(),
            epoch,
            event: event.id.clone(),
            event_seq: event.seq.clone(),
            kind: event.kind.clone(),
            channels: event.channels.clone(),
            trigger: if event.ping { Trigger::Ping } else { Trigger::Publish },
            resend_request: None,
            is_single_attempt: false,
            completed_at: None,
            held_ms: 0,
            wake_number: 0,
            state: DeliveryState::Pending(Waiting::with_message(now)),
            attempts: Vec::new(),
            earlier_latencies: Vec::new(),
            archived: None,
            canceled: false,
            erased: false,
            outbox: Vec::new(),
        }
    }

    /// Makes the row, at `seq` in the log, with which the replay `request` sends `event` again.
    pub fn replayed(event: &Event, subscription: &Subscription, seq: Seq, request: Seq, now: Time) -> Self {
        Self {
            id: DeliveryId { seq, subscription_uid: subscription.uid.clone() },
            trigger: Trigger::Replay,
            resend_request: Some(request),
            ..Self::first(event, subscription, subscription.epoch, now)
        }
    }

    pub fn created_at(&self) -> Time {
        self.id.seq.time()
    }

    pub fn status(&self) -> Status {
        match self.state {
            DeliveryState::Pending(_) => Status::Pending,
            DeliveryState::Delivered(_) => Status::Delivered,
            DeliveryState::Failed(_) => Status::Failed,
        }
    }

    pub fn waiting(&self) -> Option<&Waiting> {
        match &self.state {
            DeliveryState::Pending(waiting) => Some(waiting),
            DeliveryState::Delivered(_) | DeliveryState::Failed(_) => None,
        }
    }

    pub fn finished(&self) -> Option<&Finished> {
        match &self.state {
            DeliveryState::Pending(_) => None,
            DeliveryState::Delivered(finished) | DeliveryState::Failed(finished) => Some(finished),
        }
    }

    pub fn owes_trim(&self) -> bool {
        self.finished().is_some_and(|finished| finished.owes_trim)
    }

    pub fn delivered_at(&self) -> Option<Time> {
        match &self.state {
            DeliveryState::Delivered(finished) => Some(finished.at),
            DeliveryState::Pending(_) | DeliveryState::Failed(_) => None,
        }
    }

    /// The number of attempts so far, including those that were archived or dropped.
    pub fn attempts_made(&self) -> u32 {
        self.attempts.last().map_or(0, |attempt| attempt.number)
    }

    /// The reason why the row was closed, or else the error of its last attempt.
    pub fn error(&self) -> Option<&str> {
        let reason = self.finished().and_then(|finished| finished.reason.as_deref());
        reason.or_else(|| self.last_error())
    }

    /// The error of the last attempt, even if the row was closed for another reason.
    pub fn last_error(&self) -> Option<&str> {
        self.attempts.last()?.error.as_deref()
    }

    pub(crate) fn finished_mut(&mut self) -> Option<&mut Finished> {
        match &mut self.state {
            DeliveryState::Pending(_) => None,
            DeliveryState::Delivered(finished) | DeliveryState::Failed(finished) => Some(finished),
        }
    }

    /// Returns the row in `state` with its wake number raised, which makes its earlier messages void.
    pub(crate) fn with_next_state(&self, state: DeliveryState) -> Self {
        Self { wake_number: self.wake_number + 1, state, ..self.clone() }
    }
}

#[cfg(test)]
mod tests;
