//! The operator's replay. It starts a bulk replay, called a *part*, for each active subscription, and adds up the
//! parts' counts. So each part runs in its own account's turns, and waits for the other replays of its subscription.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use utoipa::ToSchema;

use crate::event::history::EventResult;
use crate::job::operator_job::{OperatorJob, OperatorWork};
use crate::job::replay::{JobStatus, Replay, ReplayCounts};
use crate::job::selection::{NewReplay, Selection};
use crate::subscription::matching::TypePattern;
use crate::subscription::{DisabledBy, Subscription};
use crate::value::ids::{AccountId, EventId, Seq, Tenant};
use crate::value::invalid::InvalidField;
use crate::value::time::Rfc3339;

const MAX_ACCOUNTS: usize = 1000;
/// Lower than the limit of one bulk replay, since every part stores all the ids and looks each one up.
const MAX_EVENT_IDS: usize = 100;
/// The job starts no further account while this many parts are running, since its one item lists them all.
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
    /// Validates the request, and returns the job to store.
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
        Ok(OperatorJob::new(id, accounts, OperatorWork::Replay(ReplayForAll::new(selection)), dry_run))
    }
}

/// The progress of the operator's replay.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ReplayForAll {
    pub selection: Selection,
    /// Whether the job has been through all of its accounts.
    pub has_started_all: bool,
    /// How many parts have been started.
    pub started: u64,
    /// How many parts ended early, because their subscription was turned off or deleted.
    pub stopped: u64,
    /// How many subscriptions got no part because the server had turned them off.
    #[serde(rename = "leftOff", default)]
    pub skipped_disabled: u64,
    /// How many subscriptions got no part because their owners had paused them.
    #[serde(rename = "leftPaused", default)]
    pub skipped_paused: u64,
    /// The tenant and the id of each part that was last seen running.
    pub running: Vec<(Tenant, Seq)>,
    /// The sum over the parts that have ended.
    #[serde(rename = "ofEnded")]
    ended_counts: ReplayCounts,
    /// The sum over the parts in `running`.
    #[serde(rename = "ofRunning")]
    running_counts: ReplayCounts,
    /// The requested event ids that no part has found so far.
    pub unseen: Vec<EventId>,
}

impl ReplayForAll {
    pub(crate) fn new(selection: Selection) -> Self {
        let unseen = if let Selection::Ids { ids, .. } = &selection { ids.clone() } else { Vec::new() };
        Self {
            selection,
            has_started_all: false,
            started: 0,
            stopped: 0,
            skipped_disabled: 0,
            skipped_paused: 0,
            running: Vec::new(),
            ended_counts: ReplayCounts::default(),
            running_counts: ReplayCounts::default(),
            unseen,
        }
    }

    pub fn counts(&self) -> ReplayCounts {
        self.ended_counts.plus(self.running_counts)
    }

    pub fn may_start_more(&self) -> bool {
        !self.has_started_all && self.running.len() < MAX_RUNNING_PARTS
    }

    /// Lists a part for `subscription` as running, and returns the part to store. The part gets the same id if a slice
    /// is done twice. A subscription that is off is only counted, and gives `None`.
    pub fn start_part(&mut self, job: &Seq, dry_run: bool, subscription: &Subscription) -> Option<Replay> {
        if let Some(by) = subscription.disabled_by {
            match by {
                DisabledBy::Server => self.skipped_disabled += 1,
                DisabledBy::User => self.skipped_paused += 1,
            }
            return None;
        }

        let digest = Sha256::digest(format!("{job}{}", subscription.uid));
        let id = Seq::new(job.time(), u64::from_be_bytes(digest[..8].try_into().expect("is 8 bytes")));
        self.running.push((subscription.tenant.clone(), id.clone()));
        self.started += 1;
        Some(Replay { dry_run, part_of: Some(job.clone()), ..Replay::new(id, subscription, self.selection.clone()) })
    }

    /// Brings the counts up to date. `parts` are the current records of the parts in `running`. A part that is no
    /// longer stored counts as stopped.
    pub fn add_up(&mut self, parts: &[Replay]) {
        self.stopped += (self.running.len() - parts.len()) as u64;
        self.running.clear();
        self.running_counts = ReplayCounts::default();

        for part in parts {
            match part.status {
                JobStatus::Running => {
                    self.running.push((part.tenant.clone(), part.id.clone()));
                    self.running_counts = self.running_counts.plus(part.counts());
                }
                JobStatus::Done => {
                    self.ended_counts = self.ended_counts.plus(part.counts());
                    self.unseen.retain(|id| part.not_found.contains(id));
                }
                JobStatus::Failed | JobStatus::Canceled => {
                    self.ended_counts = self.ended_counts.plus(part.counts());
                    self.stopped += 1;
                }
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
        quick.finish_pass();
        all.add_up(&[slow.clone(), quick]);
        assert_eq!((all.counts().queued, all.running.len(), all.stopped), (3, 1, 1));
        slow.queued = 10;
        slow.abandon("it was turned off");
        all.add_up(&[slow]);
        assert_eq!((all.counts().queued, all.running.len(), all.stopped), (12, 0, 2));
    }
}
