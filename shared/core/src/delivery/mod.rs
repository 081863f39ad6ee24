//! A delivery's row, and each step that it can take.
//!
//! A waiting row always has a time at which the sweeper looks at it, or else a [marker](crate::delivery::marker).
//! Every step but the sweeper's bumps `wake`, which makes the messages sent before it void.

pub mod archive;
pub mod attempt;
pub mod attempt_id;
pub(crate) mod closing;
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
use crate::delivery::archive::ArchiveLink;
use crate::delivery::attempt::Attempt;
use crate::event::Event;
use crate::operator::notice::OperatorNotice;
use crate::subscription::Subscription;
use crate::timing::FIRST_RESCUE;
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
    /// Whether it has had its last attempt, and waits only to be closed. See [`Delivery::left_for_sweeper`].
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
    pub(crate) fn new(at: Time, policy: &Policy) -> Self {
        Self { at, until: at + policy.retention(), reason: None, in_flight_until: None, event_data_until: None }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum DeliveryState {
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
    pub state: DeliveryState,
    /// Oldest first, and always with the last. The earlier ones may be `filed`, and `keepAttempts: last` drops them.
    pub attempts: Vec<Attempt>,
    #[serde(rename = "filed", default, skip_serializing_if = "Option::is_none")]
    pub archived: Option<ArchiveLink>,
    /// Whether it was closed by a cancel or a recall. An attempt that was under way may still deliver it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub canceled: bool,
    /// Whether its event was erased, so that it must hold no response body.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub erased: bool,
    /// What the operator has yet to be told about it.
    #[serde(rename = "untold", default, skip_serializing_if = "Vec::is_empty")]
    pub outbox: Vec<OperatorNotice>,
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
            state: DeliveryState::Pending(Waiting::with_message(now)),
            attempts: Vec::new(),
            archived: None,
            canceled: false,
            erased: false,
            outbox: Vec::new(),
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

    pub(crate) fn finished_mut(&mut self) -> Option<&mut Finished> {
        match &mut self.state {
            DeliveryState::Pending(_) => None,
            DeliveryState::Delivered(finished) | DeliveryState::Failed(finished) => Some(finished),
        }
    }

    pub(crate) fn stepped(&self, state: DeliveryState) -> Self {
        Self { wake: self.wake + 1, state, ..self.clone() }
    }
}

#[cfg(test)]
mod tests;
