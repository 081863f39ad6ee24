//! A job that the operator started, over one account or many.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::job::replay::ReplayStatus;
use crate::job::replay_for_all::ReplayForAll;
use crate::job::selection::Selection;
use crate::recall::{Recall, RecallRange, RecalledEvents};
use crate::subscription::Subscription;
use crate::value::ids::{AccountId, Seq, Tag};
use crate::value::invalid::InvalidField;
use crate::value::time::{Time, days};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum OperatorWork {
    Recall(Recall),
    Replay(ReplayForAll),
}

/// The accounts that a job covers, which it takes in the order of their ids.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AccountCursor {
    /// Sorted. `None` for all.
    pub only: Option<Vec<AccountId>>,
    /// The last that is done.
    pub after: Option<AccountId>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OperatorJob {
    pub id: Seq,
    pub status: ReplayStatus,
    pub dry_run: bool,
    pub accounts: AccountCursor,
    pub work: OperatorWork,
    /// When the sweeper next works on it. A recall that is `done` may have one more look.
    pub due_at: Option<Time>,
    /// Of a dry run: enough to tell its tag from another when that is given again, and too little to tell the tag.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    tag_check: Option<String>,
    /// Of a dry run: the job that does what it has counted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub confirmed_as: Option<Seq>,
}

impl OperatorJob {
    pub(crate) fn new(id: Seq, mut only: Option<Vec<AccountId>>, work: OperatorWork, dry_run: Option<bool>) -> Self {
        if let Some(only) = &mut only {
            only.sort();
            only.dedup();
        }
        let (accounts, due_at) = (AccountCursor { only, after: None }, Some(id.time()));
        let (status, dry_run) = (ReplayStatus::Running, dry_run.unwrap_or(false));
        let mut job = Self { id, status, dry_run, accounts, work, due_at, tag_check: None, confirmed_as: None };
        job.tag_check = dry_run.then(|| job.check_of(job.tag()));
        job
    }

    fn check_of(&self, tag: Option<&Tag>) -> String {
        tag.map_or(String::new(), |tag| hex::encode(&Sha256::digest(format!("{}{tag}", self.id))[..2]))
    }

    /// Whether it is a dry run that is through, and that can be done for real.
    pub fn can_be_confirmed(&self) -> bool {
        self.status == ReplayStatus::Done && self.tag_check.is_some()
    }

    /// Whether this dry run went by `tag`. It forgets that once it is over.
    pub fn went_by(&self, tag: Option<&Tag>) -> bool {
        self.tag_check == Some(self.check_of(tag))
    }

    /// The job that does what this dry run has counted.
    pub fn for_real(&self, id: Seq, tag: Option<Tag>) -> Result<Self, InvalidField> {
        if !self.can_be_confirmed() || !self.went_by(tag.as_ref()) {
            return Err(InvalidField::new("tag", "the tag must be that of a dry run that is through; count again"));
        }
        let work = match self.work.clone() {
            OperatorWork::Replay(all) => OperatorWork::Replay(ReplayForAll::of(all.selection)),
            OperatorWork::Recall(recall) => {
                let events = match recall.events {
                    RecalledEvents::Range(range) => {
                        RecalledEvents::Range(RecallRange { tag, place: None, log: None, ..range })
                    }
                    RecalledEvents::Ids { ids, .. } => RecalledEvents::Ids { ids, done: 0 },
                };
                OperatorWork::Recall(Recall::new(events, recall.erase, recall.expunge))
            }
        };
        Ok(Self::new(id, self.accounts.only.clone(), work, None))
    }

    /// A new dry run of this replay. One that ran up to its own start runs up to the new one's. `None` for a recall.
    pub fn counted_again(&self, id: Seq) -> Option<Self> {
        let OperatorWork::Replay(all) = &self.work else { return None };
        let mut selection = all.selection.clone();
        if let Selection::Range { until, .. } = &mut selection
            && *until == self.id.time()
        {
            *until = id.time();
        }
        Some(Self::new(id, self.accounts.only.clone(), OperatorWork::Replay(ReplayForAll::of(selection)), Some(true)))
    }

    /// Whether `subscription` is in its accounts, and was off already when it was started.
    pub fn has_left_out(&self, subscription: &Subscription) -> bool {
        let is_in_scope = self.accounts.only.as_ref().is_none_or(|only| only.contains(&subscription.account));
        is_in_scope && subscription.last_off_at.is_some_and(|at| at <= self.id.time())
    }

    /// As users see it.
    pub fn name(&self) -> String {
        format!("job_{}", self.id)
    }

    /// The one account that it is about, if it is about one.
    pub fn account(&self) -> Option<&AccountId> {
        self.accounts.only.as_ref().filter(|only| only.len() == 1)?.first()
    }

    pub fn kind(&self) -> &'static str {
        match self.work {
            OperatorWork::Recall(_) => "recall",
            OperatorWork::Replay(_) => "replay",
        }
    }

    pub fn matched(&self) -> u64 {
        match &self.work {
            OperatorWork::Recall(recall) => recall.matched,
            OperatorWork::Replay(replay) => replay.counts().matched(),
        }
    }

    pub fn stored_until(&self) -> Time {
        self.id.time() + days(30)
    }

    pub fn end(&mut self) {
        self.end_as(ReplayStatus::Done);
    }

    /// It does nothing once the job is over.
    pub fn cancel(&mut self) {
        if self.status == ReplayStatus::Running {
            self.end_as(ReplayStatus::Canceled);
        }
    }

    fn end_as(&mut self, status: ReplayStatus) {
        (self.status, self.due_at) = (status, None);
        // A tag can name the very person who was to be erased.
        if let OperatorWork::Recall(Recall { events: RecalledEvents::Range(range), .. }) = &mut self.work {
            range.tag = None;
        }
    }
}
