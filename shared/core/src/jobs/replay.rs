//! Sending events again: what became of an event, and the bulk replay that asks.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::InvalidField;
use crate::delivery::{Delivery, Status};
use crate::event::{Event, high_water_mark};
use crate::ids::{AccountId, DeliveryId, EventId, Seq, SubscriptionId, Tenant, Uid};
use crate::matching::TypePattern;
use crate::policy::MAX_WAIT;
use crate::subscription::Subscription;
use crate::time::{Rfc3339, Time, days, minutes, seconds};

const MAX_EVENT_IDS: usize = 1000;

/// Stored beside an event: one of its deliveries that cannot be told from the event alone.
/// That is a replay, or a failed first delivery that was trimmed from the log.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Pointer {
    pub tenant: Tenant,
    pub event: EventId,
    pub event_seq: Seq,
    /// One request makes one delivery of an event to a subscription, however often it is resumed.
    pub request: Seq,
    pub delivery: DeliveryId,
    /// The step of a bulk replay that wrote it, which alone counts it.
    pub step: Option<String>,
    /// How the delivery ended, once its row is gone.
    pub trimmed: Option<Status>,
    pub stored_until: Time,
}

impl Pointer {
    /// What is left of `row` once it is trimmed. `None` while it is waiting.
    pub fn to_trimmed(row: &Delivery) -> Option<Self> {
        Some(Self {
            tenant: row.tenant.clone(),
            event: row.event.clone(),
            event_seq: row.event_seq.clone(),
            request: row.request.clone().unwrap_or_else(|| row.event_seq.clone()),
            delivery: row.id.clone(),
            step: None,
            trimmed: Some(row.status()),
            stored_until: row.finished()?.until + MAX_WAIT,
        })
    }
}

/// An event, with the pointers to those of its deliveries that it does not imply.
pub struct History {
    pub event: Event,
    pub pointers: Vec<Pointer>,
}

impl History {
    /// Every delivery that it has had to `subscription`, trimmed ones too.
    pub fn deliveries(&self, subscription: &Uid) -> impl Iterator<Item = DeliveryId> {
        let pointed = self.pointers.iter().filter(|pointer| pointer.request != self.event.seq);
        let pointed = pointed.map(|pointer| pointer.delivery.clone());
        self.event
            .first_delivery(subscription)
            .into_iter()
            .chain(pointed.filter(move |id| id.subscription == *subscription))
    }

    pub fn pointer(&self, subscription: &Uid, request: &Seq) -> Option<&Pointer> {
        self.pointers
            .iter()
            .find(|pointer| pointer.request == *request && pointer.delivery.subscription == *subscription)
    }
}

/// What became of an event for one subscription.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum Fate {
    /// Its latest delivery failed.
    Failed,
    /// It was published while the subscription was off, and has not been replayed.
    Missed,
    /// All the rest.
    Delivered,
}

impl Fate {
    pub fn of(latest: Option<Status>, published_while_off: bool) -> Self {
        match latest {
            Some(Status::Failed) => Self::Failed,
            None if published_while_off => Self::Missed,
            _ => Self::Delivered,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Selection {
    Range {
        since: Time,
        until: Time,
        kind: Option<TypePattern>,
        include: Vec<Fate>,
        /// The last feed entry that is done.
        after: Option<Seq>,
    },
    Ids {
        ids: Vec<EventId>,
        /// How many of them are done.
        done: usize,
    },
}

/// Either `since`, with its optional companions, or `eventIds` alone.
#[derive(Default, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schema(examples(json!({"since": "2026-01-30T00:00:00Z", "include": ["failed", "missed"]})))]
pub struct NewReplay {
    pub since: Option<Rfc3339>,
    pub until: Option<Rfc3339>,
    pub r#type: Option<TypePattern>,
    /// `["failed","missed"]` by default.
    pub include: Option<Vec<Fate>>,
    pub event_ids: Option<Vec<EventId>>,
}

impl NewReplay {
    pub fn selection(self, now: Time) -> Result<Selection, InvalidField> {
        match self {
            Self { event_ids: Some(mut ids), since: None, until: None, r#type: None, include: None } => {
                if !(1..=MAX_EVENT_IDS).contains(&ids.len()) {
                    return Err(InvalidField::new(
                        "eventIds",
                        format!("must list 1 to {MAX_EVENT_IDS} ids; use since for more"),
                    ));
                }
                let mut seen = HashSet::new();
                ids.retain(|id| seen.insert(id.clone()));
                Ok(Selection::Ids { ids, done: 0 })
            }
            Self { event_ids: Some(_), .. } => {
                Err(InvalidField::new("eventIds", "goes alone; leave out the other fields"))
            }
            Self { since: None, .. } => Err(InvalidField::new("since", "is missing; send either since or eventIds")),
            Self { since: Some(since), until: Some(until), .. } if until.0 < since.0 => {
                Err(InvalidField::new("until", "is before since; swap them"))
            }
            Self { include: Some(include), .. } if !(1..=3).contains(&include.len()) => {
                Err(InvalidField::new("include", "must list one to three of failed, missed and delivered"))
            }
            Self { since: Some(since), until, r#type, include, .. } => Ok(Selection::Range {
                since: since.0,
                until: until.map_or(now, |until| until.0.min(now)),
                kind: r#type,
                include: include.unwrap_or_else(|| vec![Fate::Failed, Fate::Missed]),
                after: None,
            }),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum ReplayStatus {
    Running,
    Done,
    Failed,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Replay {
    pub tenant: Tenant,
    pub account: AccountId,
    pub id: Seq,
    pub subscription: SubscriptionId,
    pub uid: Uid,
    pub epoch: u32,
    pub selection: Selection,
    pub status: ReplayStatus,
    pub queued: u64,
    /// The ids asked for that name no retained event.
    pub not_found: Vec<EventId>,
    pub error: Option<String>,
    /// When the sweeper next works on it. A replay that is `done` has one more look, for events
    /// that were still being published when it passed their place.
    pub due_at: Option<Time>,
    pub stored_until: Time,
}

impl Replay {
    pub fn new(id: Seq, subscription: &Subscription, selection: Selection) -> Self {
        Self {
            tenant: subscription.tenant.clone(),
            account: subscription.account.clone(),
            subscription: subscription.id.clone(),
            uid: subscription.uid.clone(),
            epoch: subscription.epoch,
            selection,
            status: ReplayStatus::Running,
            queued: 0,
            not_found: Vec::new(),
            error: None,
            due_at: Some(id.time()),
            stored_until: id.time() + days(30),
            id,
        }
    }

    /// Call once the whole selection has been walked.
    pub fn finish(&mut self) {
        let (was_running, created_at) = (self.status == ReplayStatus::Running, self.id.time());
        self.status = ReplayStatus::Done;
        self.due_at = None;
        let settled = high_water_mark(created_at);
        if let Selection::Range { since, until, include, after, .. } = &mut self.selection
            && was_running
            && *until >= settled
            && include.contains(&Fate::Missed)
        {
            (*since, *include, *after) = (settled.max(*since), vec![Fate::Missed], None);
            self.due_at = Some(created_at + created_at.since(settled));
        }
    }

    pub fn abandon(&mut self, why: &str) {
        if self.status == ReplayStatus::Running {
            self.status = ReplayStatus::Failed;
            self.error = Some(why.to_owned());
        }
        self.due_at = None;
    }

    /// Counting what waits is a long read, so the longer it has run, the less often it looks.
    pub fn wait_for_room(&mut self, now: Time) {
        self.due_at = Some(now + (now.since(self.id.time()) / 10).clamp(seconds(1), minutes(15)));
    }
}
