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

pub async fn start_recall(cx: &Services, new: NewRecall) -> Result<OperatorJob> {
    crate::operator::jobs::start(cx, new.job(cx.new_ids().seq)?).await
}

pub async fn start_replay_for_all(cx: &Services, new: NewReplayForAll) -> Result<OperatorJob> {
    crate::operator::jobs::start(cx, new.job(cx.new_ids().seq)?).await
}

/// Does what the dry run `id` has counted, once, however often it is asked.
pub async fn start_for_real(cx: &Services, id: &Seq, tag: Option<Tag>) -> Result<OperatorJob> {
    let dry_run = surehook_store::table::operator::get(&cx.table, id).await?.ok_or(Failure::NoJob)?;
    let mut job = dry_run.for_real(cx.new_ids().seq, tag)?;
    let confirm = |dry_run: &mut OperatorJob| _ = dry_run.confirmed_as.get_or_insert(job.id.clone());
    let id = cx.table.modify(&dry_run, confirm).await?.and_then(|dry_run| dry_run.into_inner().confirmed_as);
    job.id = id.ok_or(Failure::NoJob)?;
    crate::operator::jobs::start(cx, job).await
}

pub async fn count_again(cx: &Services, replay: &OperatorJob) -> Result<OperatorJob> {
    crate::operator::jobs::start(cx, replay.counted_again(cx.new_ids().seq).ok_or(Failure::NoJob)?).await
}

pub async fn get(cx: &Services, id: &Seq) -> Result<OperatorJob> {
    surehook_store::table::operator::get(&cx.table, id).await?.map(Stored::into_inner).ok_or(Failure::NoJob)
}

/// Up to `most`, newest first.
pub async fn list(cx: &Services, before: Option<&Seq>, most: usize) -> Result<Vec<OperatorJob>> {
    let jobs = surehook_store::table::operator::list(&cx.table, before).in_pages_of(most).take(most).await?;
    Ok(jobs.into_iter().map(Stored::into_inner).collect())
}

/// What it has done stays done. Canceling it twice is no error.
pub async fn cancel(cx: &Services, id: &Seq) -> Result<OperatorJob> {
    let mut tries = Tries::to("cancel a job");
    loop {
        let old = surehook_store::table::operator::get(&cx.table, id).await?.ok_or(Failure::NoJob)?;
        let mut job = (*old).clone();
        if let Work::Replay(all) = &mut job.work
            && job.status == ReplayStatus::Running
        {
            crate::operator::jobs::add_up(cx, all).await?;
        }
        if job.status == ReplayStatus::Running {
            crate::operator::jobs::untag_erased(cx, &mut job).await?;
        }
        job.cancel();
        if job.status != ReplayStatus::Canceled {
            return Err(Failure::JobOver);
        }
        if job == *old || crate::operator::jobs::save(cx, &old, &job).await? {
            surehook_store::table::recalls::withdraw(&cx.table, id).await?;
            return Ok(job);
        }
        tries.lost().await?;
    }
}

/// `None` unless `job` is a recall.
pub(crate) fn rule_of(cx: &Services, job: &OperatorJob) -> Option<RecallRule> {
    RecallRule::of(job, cx.settings.notice_account.as_ref())
}

/// Takes the events that the last slice of an erasure counted off the list of its tag.
pub(crate) async fn untag_erased(cx: &Services, job: &mut OperatorJob) -> surehook_store::error::Result<()> {
    if let (Some(tag), Work::Recall(recall)) = (job.tag().cloned(), &mut job.work) {
        let digest = tag.digest();
        let untag = recall
            .to_untag
            .iter()
            .map(|(tenant, seq)| surehook_store::table::tags::remove_erased(&cx.table, tenant, &digest, seq));
        futures::future::try_join_all(untag.collect::<Vec<_>>()).await?;
        recall.to_untag.clear();
    }
    Ok(())
}

/// Brings its counts up to date.
pub(crate) async fn add_up(cx: &Services, all: &mut ReplayForAll) -> surehook_store::error::Result<()> {
    let parts = surehook_store::table::replays::get_all(&cx.table, &all.running).await?;
    all.add_up(&parts.into_iter().map(Stored::into_inner).collect::<Vec<_>>());
    Ok(())
}

/// False if another call changed it first. The write that ends a job also tells the operator.
pub(crate) async fn save(
    cx: &Services,
    old: &Stored<OperatorJob>,
    new: &OperatorJob,
) -> surehook_store::error::Result<bool> {
    let notice = crate::operator::notices::new_notice(cx, new.account(), |id| OperatorNotice::of_job(id, new));
    Ok(surehook_store::table::untold::replace_and_notify(
        &cx.table,
        old,
        new,
        notice.filter(|_| old.status != new.status),
    )
    .await?
    .is_some())
}

pub(crate) async fn start(cx: &Services, job: OperatorJob) -> Result<OperatorJob> {
    let named = job.accounts.only.as_deref().unwrap_or_default();
    let found = surehook_store::table::accounts::get_all(&cx.table, named).await?;
    if let Some(unknown) = named.iter().find(|id| found.iter().all(|account| account.id != **id)) {
        return Err(Failure::NoAccount(unknown.clone()));
    }
    match &job.work {
        Work::Replay(all) => crate::types::strictness::require_readable_selection(cx, &all.selection).await?,
        Work::Recall(Recall { events: Events::Range(Range { kind: Some(kind), .. }), .. }) => {
            crate::types::strictness::require_readable_type(cx, kind.as_str()).await?;
        }
        Work::Recall(_) => {}
    }
    match crate::operator::jobs::rule_of(cx, &job).filter(|_| !job.dry_run) {
        Some(rule) => surehook_store::table::recalls::start(&cx.table, &job, rule).await?,
        None => _ = cx.table.insert(&job).await?,
    }
    tracing::info!(job = job.name(), kind = job.kind(), dry_run = job.dry_run, "a job was started");
    Ok(job)
}
