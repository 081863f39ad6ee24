//! Starting, reading and canceling the operator's jobs.

use surehook_core::jobs::replay::ReplayStatus;
use surehook_core::operator::operator_job::{OperatorJob, Work};
use surehook_core::operator::operator_notice::OperatorNotice;
use surehook_core::operator::recall::{Events, NewRecall, Range, Recall};
use surehook_core::operator::recall_rule::RecallRule;
use surehook_core::operator::replay_for_all::{NewReplayForAll, ReplayForAll};
use surehook_core::values::ids::{Seq, Tag};
use surehook_store::retry::Tries;
use surehook_store::table::item::Stored;

use crate::failure::{Failure, Result};
use crate::services::Services;

impl Services {
    pub async fn start_recall(&self, new: NewRecall) -> Result<OperatorJob> {
        self.start(new.job(self.new_ids().seq)?).await
    }

    pub async fn start_replay_for_all(&self, new: NewReplayForAll) -> Result<OperatorJob> {
        self.start(new.job(self.new_ids().seq)?).await
    }

    /// Does what the dry run `id` has counted, once, however often it is asked.
    pub async fn start_for_real(&self, id: &Seq, tag: Option<Tag>) -> Result<OperatorJob> {
        let dry_run = self.table.operator_job(id).await?.ok_or(Failure::NoJob)?;
        let mut job = dry_run.for_real(self.new_ids().seq, tag)?;
        let confirm = |dry_run: &mut OperatorJob| _ = dry_run.confirmed_as.get_or_insert(job.id.clone());
        let id = self.table.modify(&dry_run, confirm).await?.and_then(|dry_run| dry_run.into_inner().confirmed_as);
        job.id = id.ok_or(Failure::NoJob)?;
        self.start(job).await
    }

    pub async fn count_again(&self, replay: &OperatorJob) -> Result<OperatorJob> {
        self.start(replay.counted_again(self.new_ids().seq).ok_or(Failure::NoJob)?).await
    }

    pub async fn job(&self, id: &Seq) -> Result<OperatorJob> {
        self.table.operator_job(id).await?.map(Stored::into_inner).ok_or(Failure::NoJob)
    }

    /// Up to `most`, newest first.
    pub async fn jobs(&self, before: Option<&Seq>, most: usize) -> Result<Vec<OperatorJob>> {
        let jobs = self.table.operator_jobs(before).in_pages_of(most).take(most).await?;
        Ok(jobs.into_iter().map(Stored::into_inner).collect())
    }

    /// What it has done stays done. Canceling it twice is no error.
    pub async fn cancel_job(&self, id: &Seq) -> Result<OperatorJob> {
        let mut tries = Tries::to("cancel a job");
        loop {
            let old = self.table.operator_job(id).await?.ok_or(Failure::NoJob)?;
            let mut job = (*old).clone();
            if let Work::Replay(all) = &mut job.work
                && job.status == ReplayStatus::Running
            {
                self.add_up(all).await?;
            }
            if job.status == ReplayStatus::Running {
                self.untag_erased(&mut job).await?;
            }
            job.cancel();
            if job.status != ReplayStatus::Canceled {
                return Err(Failure::JobOver);
            }
            if job == *old || self.save_job(&old, &job).await? {
                self.table.withdraw_recall(id).await?;
                return Ok(job);
            }
            tries.lost().await?;
        }
    }

    /// `None` unless `job` is a recall.
    pub(crate) fn rule_of(&self, job: &OperatorJob) -> Option<RecallRule> {
        RecallRule::of(job, self.settings.notice_account.as_ref())
    }

    /// Takes the events that the last slice of an erasure counted off the list of its tag.
    pub(crate) async fn untag_erased(&self, job: &mut OperatorJob) -> surehook_store::error::Result<()> {
        if let (Some(tag), Work::Recall(recall)) = (job.tag().cloned(), &mut job.work) {
            let digest = tag.digest();
            let untag = recall.to_untag.iter().map(|(tenant, seq)| self.table.untag_erased(tenant, &digest, seq));
            futures::future::try_join_all(untag.collect::<Vec<_>>()).await?;
            recall.to_untag.clear();
        }
        Ok(())
    }

    /// Brings its counts up to date.
    pub(crate) async fn add_up(&self, all: &mut ReplayForAll) -> surehook_store::error::Result<()> {
        let parts = self.table.replays_at(&all.running).await?;
        all.add_up(&parts.into_iter().map(Stored::into_inner).collect::<Vec<_>>());
        Ok(())
    }

    /// False if another call changed it first. The write that ends a job also tells the operator.
    pub(crate) async fn save_job(
        &self,
        old: &Stored<OperatorJob>,
        new: &OperatorJob,
    ) -> surehook_store::error::Result<bool> {
        let notice = self.notice(new.account(), |id| OperatorNotice::of_job(id, new));
        Ok(self.table.replace_and_tell(old, new, notice.filter(|_| old.status != new.status)).await?.is_some())
    }

    pub(crate) async fn start(&self, job: OperatorJob) -> Result<OperatorJob> {
        let named = job.accounts.only.as_deref().unwrap_or_default();
        let found = self.table.accounts_named(named).await?;
        if let Some(unknown) = named.iter().find(|id| found.iter().all(|account| account.id != **id)) {
            return Err(Failure::NoAccount(unknown.clone()));
        }
        match &job.work {
            Work::Replay(all) => self.require_readable_selection(&all.selection).await?,
            Work::Recall(Recall { events: Events::Range(Range { kind: Some(kind), .. }), .. }) => {
                self.require_readable_type(kind.as_str()).await?;
            }
            Work::Recall(_) => {}
        }
        match self.rule_of(&job).filter(|_| !job.dry_run) {
            Some(rule) => self.table.start_recall(&job, rule).await?,
            None => _ = self.table.insert(&job).await?,
        }
        tracing::info!(job = job.name(), kind = job.kind(), dry_run = job.dry_run, "a job was started");
        Ok(job)
    }
}
