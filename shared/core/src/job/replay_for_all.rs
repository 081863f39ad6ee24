//! The operator's replay. It starts a bulk replay for each active subscription, its *parts*, and adds up
//! their counts. So each part takes its account's turns, and waits for that subscription's other replays.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use utoipa::ToSchema;

use crate::event::history::EventResult;
use crate::job::operator_job::{OperatorJob, OperatorWork};
use crate::job::replay::{Replay, ReplayCounts, ReplayStatus};
use crate::job::selection::{NewReplay, Selection};
use crate::subscription::matching::TypePattern;
use crate::subscription::{DisabledBy, Subscription};
use crate::value::ids::{AccountId, EventId, Seq, Tenant};
use crate::value::invalid::InvalidField;
use crate::value::time::Rfc3339;

const MAX_ACCOUNTS: usize = 1000;
/// Every part holds them all, and looks for each.
const MAX_EVENT_IDS: usize = 100;
/// They are listed in the job's one item. With more than this running, it starts no further account.
const MAX_RUNNING_PARTS: usize = 1000;

/// The body of a bulk replay, and `accounts`.
#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schema(examples(json!({"since": "2026-01-30T00:00:00Z", "include": ["failed", "missed", "pending"]})))]
pub struct NewReplayForAll {
    /// All by default.
    #[schema(min_items = 1, max_items = 1000)]
    pub accounts: Option<Vec<AccountId>>,
    pub since: Option<Rfc3339>,
    pub until: Option<Rfc3339>,
    pub r#type: Option<TypePattern>,
    /// `["failed","missed"]` by default.
    pub include: Option<Vec<EventResult>>,
    #[schema(min_items = 1, max_items = 100)]
    pub event_ids: Option<Vec<EventId>>,
    /// Only count what it would send, in `matched`.
    pub dry_run: Option<bool>,
}

impl NewReplayForAll {
    pub fn job(self, id: Seq) -> Result<OperatorJob, InvalidField> {
        let Self { accounts, since, until, r#type, include, event_ids, dry_run } = self;
        if accounts.as_ref().is_some_and(|accounts| !(1..=MAX_ACCOUNTS).contains(&accounts.len())) {
            let why = format!("must list 1 to {MAX_ACCOUNTS} accounts; leave it out for all");
            return Err(InvalidField::new("accounts", why));
        }
        if event_ids.as_ref().is_some_and(|ids| ids.len() > MAX_EVENT_IDS) {
            return Err(InvalidField::new(
                "eventIds",
                format!("may list at most {MAX_EVENT_IDS} ids here; use since for more"),
            ));
        }
        let selection = NewReplay { since, until, r#type, include, event_ids, dry_run }.selection(id.time())?;
        Ok(OperatorJob::new(id, accounts, OperatorWork::Replay(ReplayForAll::of(selection)), dry_run))
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ReplayForAll {
    pub selection: Selection,
    pub has_started_all: bool,
    /// How many parts.
    pub started: u64,
    /// The parts that ended early, because their subscription was turned off or deleted.
    pub stopped: u64,
    /// The subscriptions that got no part, because the server had turned them off, or their owners had paused them.
    #[serde(default)]
    pub left_off: u64,
    #[serde(default)]
    pub left_paused: u64,
    pub running: Vec<(Tenant, Seq)>,
    of_ended: ReplayCounts,
    of_running: ReplayCounts,
    /// The ids asked for that no part has found so far.
    pub unseen: Vec<EventId>,
}

impl ReplayForAll {
    pub(crate) fn of(selection: Selection) -> Self {
        let (running, of_ended, of_running) = Default::default();
        let unseen = if let Selection::Ids { ids, .. } = &selection { ids.clone() } else { Vec::new() };
        Self {
            selection,
            has_started_all: false,
            started: 0,
            stopped: 0,
            left_off: 0,
            left_paused: 0,
            running,
            of_ended,
            of_running,
            unseen,
        }
    }

    pub fn counts(&self) -> ReplayCounts {
        self.of_ended.plus(self.of_running)
    }

    pub fn may_start_more(&self) -> bool {
        !self.has_started_all && self.running.len() < MAX_RUNNING_PARTS
    }

    /// The part for `subscription`. It has the same id if a slice is done twice. `None` if the subscription is off.
    pub fn start_part(&mut self, job: &Seq, dry_run: bool, subscription: &Subscription) -> Option<Replay> {
        if let Some(by) = subscription.disabled_by {
            *(if by == DisabledBy::Server { &mut self.left_off } else { &mut self.left_paused }) += 1;
            return None;
        }
        let digest = Sha256::digest(format!("{job}{}", subscription.uid));
        let id = Seq::new(job.time(), u64::from_be_bytes(digest[..8].try_into().expect("is 8 bytes")));
        self.running.push((subscription.tenant.clone(), id.clone()));
        self.started += 1;
        Some(Replay { dry_run, part_of: Some(job.clone()), ..Replay::new(id, subscription, self.selection.clone()) })
    }

    /// Takes those of `running` that are still stored, as they stand now.
    pub fn add_up(&mut self, parts: &[Replay]) {
        self.stopped += (self.running.len() - parts.len()) as u64;
        (self.running, self.of_running) = Default::default();
        for part in parts {
            if part.status == ReplayStatus::Running {
                self.running.push((part.tenant.clone(), part.id.clone()));
                self.of_running = self.of_running.plus(part.counts());
            } else {
                self.stopped += u64::from(part.status != ReplayStatus::Done);
                self.of_ended = self.of_ended.plus(part.counts());
                self.unseen.retain(|id| part.status != ReplayStatus::Done || part.not_found.contains(id));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::samples::*;
    use crate::value::ids::Uid;

    #[test]
    fn each_part_is_counted_once_however_often_it_is_looked_at() {
        let new: NewReplayForAll = serde_json::from_value(json!({"since": "2020-01-01"})).unwrap();
        let OperatorJob { id, work: OperatorWork::Replay(mut all), .. } = new.job(Seq::first_at(at(0))).unwrap() else {
            panic!()
        };
        let [mut slow, mut quick, _erased] = [1, 2, 3].map(|byte| {
            let subscription = Subscription { uid: Uid::from_random([byte; 8]), ..subscription() };
            Replay { queued: byte.into(), ..all.start_part(&id, false, &subscription).unwrap() }
        });
        quick.finish();
        all.add_up(&[slow.clone(), quick]);
        assert_eq!((all.counts().queued, all.running.len(), all.stopped), (3, 1, 1));
        slow.queued = 10;
        slow.abandon("it was turned off");
        all.add_up(&[slow]);
        assert_eq!((all.counts().queued, all.running.len(), all.stopped), (12, 0, 2));
    }
}
