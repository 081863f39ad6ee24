//! A job that the operator started, over one account or many.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::job::replay::JobStatus;
use crate::job::replay_for_all::ReplayForAll;
use crate::job::selection::Selection;
use crate::recall::{Recall, RecallRange, RecalledEvents};
use crate::subscription::Subscription;
use crate::value::ids::{AccountId, Seq, Tag};
use crate::value::invalid::InvalidField;
use crate::value::time::{Time, days};

/// How long a job's record is stored.
const RECORD_RETENTION: Duration = days(30);

/// What an operator's job does, with its progress.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum OperatorWork {
    Recall(Recall),
    Replay(ReplayForAll),
}

/// The accounts that a job covers, and its place among them. A job takes the accounts in the order of their ids.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AccountCursor {
    /// The accounts' ids, sorted. `None` for all accounts.
    pub only: Option<Vec<AccountId>>,
    /// The last account that is done.
    pub after: Option<AccountId>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OperatorJob {
    pub id: Seq,
    pub status: JobStatus,
    pub dry_run: bool,
    pub accounts: AccountCursor,
    pub work: OperatorWork,
    /// When the sweeper next works on the job. A recall that is `done` may still be due for its last look.
    pub due_at: Option<Time>,
    /// Set on a dry run: a digest of its tag, or empty if it has no tag. The digest is long enough to recognize the tag
    /// when it is given again, and too short to reveal it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    tag_check: Option<String>,
    /// Set on a dry run that was confirmed: the job that does what the dry run has counted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub confirmed_as: Option<Seq>,
}

impl OperatorJob {
    pub(crate) fn new(id: Seq, mut only: Option<Vec<AccountId>>, work: OperatorWork, dry_run: Option<bool>) -> Self {
        if let Some(only) = &mut only {
            only.sort();
            only.dedup();
        }
        let mut job = Self {
            due_at: Some(id.time()),
            id,
            status: JobStatus::Running,
            dry_run: dry_run.unwrap_or(false),
            accounts: AccountCursor { only, after: None },
            work,
            tag_check: None,
            confirmed_as: None,
        };
        if job.dry_run {
            job.tag_check = Some(job.tag_check_of(job.tag()));
        }
        job
    }

    /// Two bytes of a hash of `tag`, salted with the job's id. Empty without a tag.
    fn tag_check_of(&self, tag: Option<&Tag>) -> String {
        tag.map_or(String::new(), |tag| hex::encode(&Sha256::digest(format!("{}{tag}", self.id))[..2]))
    }

    /// Whether the job is a finished dry run, which can be done for real.
    pub fn can_be_confirmed(&self) -> bool {
        self.status == JobStatus::Done && self.tag_check.is_some()
    }

    /// Whether this dry run selected its events by `tag`. Compares digests, since a job forgets its tag when it ends.
    pub fn was_filtered_by_tag(&self, tag: Option<&Tag>) -> bool {
        self.tag_check == Some(self.tag_check_of(tag))
    }

    /// A new job that does what this dry run has counted. `tag` must be the dry run's tag, which is no longer stored.
    pub fn confirmed(&self, id: Seq, tag: Option<Tag>) -> Result<Self, InvalidField> {
        if !self.can_be_confirmed() || !self.was_filtered_by_tag(tag.as_ref()) {
            return Err(InvalidField::new("tag", "the tag must be that of a dry run that is through; count again"));
        }

        let work = match self.work.clone() {
            OperatorWork::Replay(all) => OperatorWork::Replay(ReplayForAll::new(all.selection)),
            OperatorWork::Recall(recall) => {
                let events = match recall.events {
                    RecalledEvents::Range(range) => {
                        RecalledEvents::Range(RecallRange { tag, entry_cursor: None, log_cursor: None, ..range })
                    }
                    RecalledEvents::Ids { ids, .. } => RecalledEvents::Ids { ids, done: 0 },
                };
                OperatorWork::Recall(Recall::new(events, recall.erase, recall.expunge))
            }
        };
        Ok(Self::new(id, self.accounts.only.clone(), work, None))
    }

    /// A new dry run of this replay, or `None` for a recall. If this replay's range ended at its own start, the new
    /// range ends at the new job's start.
    pub fn new_dry_run(&self, id: Seq) -> Option<Self> {
        let OperatorWork::Replay(all) = &self.work else { return None };
        let mut selection = all.selection.clone();
        if let Selection::Range { until, .. } = &mut selection
            && *until == self.id.time()
        {
            *until = id.time();
        }

        let work = OperatorWork::Replay(ReplayForAll::new(selection));
        let dry_run = Some(true);
        Some(Self::new(id, self.accounts.only.clone(), work, dry_run))
    }

    /// Whether `subscription` belongs to one of the job's accounts, and was last turned off before the job started.
    pub fn has_left_out(&self, subscription: &Subscription) -> bool {
        let is_in_scope = self.accounts.only.as_ref().is_none_or(|only| only.contains(&subscription.account));
        is_in_scope && subscription.last_off_at.is_some_and(|at| at <= self.id.time())
    }

    /// The job's id as users see it.
    pub fn name(&self) -> String {
        format!("job_{}", self.id)
    }

    /// The job's account, if it covers exactly one.
    pub fn account(&self) -> Option<&AccountId> {
        match self.accounts.only.as_deref() {
            Some([account]) => Some(account),
            _ => None,
        }
    }

    pub fn kind(&self) -> &'static str {
        match self.work {
            OperatorWork::Recall(_) => "recall",
            OperatorWork::Replay(_) => "replay",
        }
    }

    /// How many events a recall has matched so far, or how many deliveries a replay has added or brought forward.
    pub fn matched(&self) -> u64 {
        match &self.work {
            OperatorWork::Recall(recall) => recall.matched,
            OperatorWork::Replay(replay) => replay.counts().queued_or_retried(),
        }
    }

    pub fn stored_until(&self) -> Time {
        self.id.time() + RECORD_RETENTION
    }

    /// Ends the job as `done`.
    pub fn end(&mut self) {
        self.end_as(JobStatus::Done);
    }

    /// Cancels the job, if it is still running.
    pub fn cancel(&mut self) {
        if self.status == JobStatus::Running {
            self.end_as(JobStatus::Canceled);
        }
    }

    fn end_as(&mut self, status: JobStatus) {
        self.status = status;
        self.due_at = None;
        // Forget the tag, which can name the very person who was to be erased.
        if let OperatorWork::Recall(Recall { events: RecalledEvents::Range(range), .. }) = &mut self.work {
            range.tag = None;
        }
    }
}
