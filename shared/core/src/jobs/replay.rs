//! The bulk replay: which events it sends again, and how far it has got.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::InvalidField;
use crate::event::high_water_mark;
// `Fate` is its released name, which the OpenAPI description keeps too.
pub use crate::history::{EventResult, EventResult as Fate, History, Pointer};
use crate::ids::{AccountId, EventId, Seq, SubscriptionId, Tenant, Uid};
use crate::matching::TypePattern;
use crate::room::Room;
use crate::subscription::{ReplayTurn, Subscription};
use crate::time::{Rfc3339, Time, days, minutes, seconds};

const MAX_EVENT_IDS: usize = 1000;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Selection {
    Range {
        since: Time,
        until: Time,
        kind: Option<TypePattern>,
        include: Vec<EventResult>,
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
    pub include: Option<Vec<EventResult>>,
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
                include: include.unwrap_or_else(|| vec![EventResult::Failed, EventResult::Missed]),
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
    /// Only under `maxWaiting`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub room: Option<Room>,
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
            room: None,
            stored_until: id.time() + days(30),
            id,
        }
    }

    /// What its subscription must say for it to run.
    pub fn turn(&self) -> ReplayTurn {
        ReplayTurn { replay: self.id.clone(), last_look: self.status != ReplayStatus::Running }
    }

    /// Whether the other replays of `subscription` have to wait for this one.
    pub fn holds(&self, subscription: &Subscription) -> bool {
        self.due_at.is_some() && self.epoch == subscription.epoch && subscription.replaying == Some(self.turn())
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
            && include.contains(&EventResult::Missed)
        {
            (*since, *include, *after) = (settled.max(*since), vec![EventResult::Missed], None);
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

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::samples::*;

    fn replay(fields: Value) -> Replay {
        let selection = serde_json::from_value::<NewReplay>(fields).unwrap().selection(at(1000)).unwrap();
        Replay::new(Seq::first_at(at(1000)), &subscription(), selection)
    }

    #[test]
    fn a_replay_of_what_was_missed_until_now_takes_one_last_look() {
        let mut open = replay(json!({"since": "2020-01-01"}));
        open.finish();
        assert_eq!((open.status, open.due_at), (ReplayStatus::Done, Some(at(1030))));
        let include = vec![EventResult::Missed];
        assert_eq!(
            open.selection,
            Selection::Range { since: at(970), until: at(1000), kind: None, include, after: None }
        );

        let over = [
            json!({"since": "2020-01-01", "until": "2020-01-02"}),
            json!({"since": "2020-01-01", "include": ["failed"]}),
        ];
        for mut replay in over.map(replay).into_iter().chain([open]) {
            replay.finish();
            assert_eq!(replay.due_at, None);
        }
    }

    #[test]
    fn a_replay_holds_its_subscription_until_it_is_done_or_that_is_turned_off() {
        let (mut replay, mut subscription) = (replay(json!({"since": "2020-01-01"})), subscription());
        assert!(!replay.holds(&subscription));
        subscription.replaying = Some(replay.turn());
        assert!(replay.holds(&subscription) && !replay.holds(&Subscription { epoch: 1, ..subscription.clone() }));
        replay.finish();
        assert!(!replay.holds(&subscription), "its last look must ask again");
    }
}
