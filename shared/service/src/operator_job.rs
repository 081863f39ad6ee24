//! Starting, reading and canceling the operator's jobs.

use surehook_core::job::operator_job::{OperatorJob, OperatorWork};
use surehook_core::job::replay::ReplayStatus;
use surehook_core::operator::notice::OperatorNotice;
use surehook_core::recall::{Recall, RecallRange, RecalledEvents};
use surehook_core::value::ids::{Seq, Tag};
use surehook_store::repo;
use surehook_store::retry::Tries;
use surehook_store::table::item::Stored;

use crate::context::Context;
use crate::failure::{Failure, Result};
use crate::{notify, recall, replay, upgrade};

/// Does what the dry run `id` has counted, once, however often it is asked.
pub async fn start_for_real(cx: &Context, id: &Seq, tag: Option<Tag>) -> Result<OperatorJob> {
    let dry_run = repo::operator_jobs::get(&cx.table, id).await?.ok_or(Failure::NoJob)?;
    let mut job = dry_run.for_real(cx.new_ids().seq, tag)?;
    let confirm = |dry_run: &mut OperatorJob| _ = dry_run.confirmed_as.get_or_insert(job.id.clone());
    let id = cx.table.modify(&dry_run, confirm).await?.and_then(|dry_run| dry_run.into_inner().confirmed_as);
    job.id = id.ok_or(Failure::NoJob)?;
    start(cx, job).await
}

pub async fn get(cx: &Context, id: &Seq) -> Result<OperatorJob> {
    repo::operator_jobs::get(&cx.table, id).await?.map(Stored::into_inner).ok_or(Failure::NoJob)
}

/// Up to `most`, newest first.
pub async fn list(cx: &Context, before: Option<&Seq>, most: usize) -> Result<Vec<OperatorJob>> {
    let jobs = repo::operator_jobs::list(&cx.table, before).in_pages_of(most).take(most).await?;
    Ok(jobs.into_iter().map(Stored::into_inner).collect())
}

/// What it has done stays done. Canceling it twice is no error.
pub async fn cancel(cx: &Context, id: &Seq) -> Result<OperatorJob> {
    let mut tries = Tries::to("cancel a job");
    loop {
        let old = repo::operator_jobs::get(&cx.table, id).await?.ok_or(Failure::NoJob)?;
        let mut job = (*old).clone();
        if let OperatorWork::Replay(all) = &mut job.work
            && job.status == ReplayStatus::Running
        {
            replay::for_all::add_up(cx, all).await?;
        }
        if job.status == ReplayStatus::Running {
            recall::untag_erased(cx, &mut job).await?;
        }
        job.cancel();
        if job.status != ReplayStatus::Canceled {
            return Err(Failure::JobOver);
        }
        if job == *old || save(cx, &old, &job).await? {
            repo::recalls::withdraw(&cx.table, id).await?;
            return Ok(job);
        }
        tries.lost().await?;
    }
}

/// False if another call changed it first. The write that ends a job also tells the operator.
pub(crate) async fn save(
    cx: &Context,
    old: &Stored<OperatorJob>,
    new: &OperatorJob,
) -> surehook_store::error::Result<bool> {
    let notice = notify::outbox::new_notice(cx, new.account(), |id| OperatorNotice::of_job(id, new));
    Ok(repo::outbox::replace_and_notify(&cx.table, old, new, notice.filter(|_| old.status != new.status))
        .await?
        .is_some())
}

pub(crate) async fn start(cx: &Context, job: OperatorJob) -> Result<OperatorJob> {
    let named = job.accounts.only.as_deref().unwrap_or_default();
    let found = repo::accounts::get_all(&cx.table, named).await?;
    if let Some(unknown) = named.iter().find(|id| found.iter().all(|account| account.id != **id)) {
        return Err(Failure::NoAccount(unknown.clone()));
    }
    match &job.work {
        OperatorWork::Replay(all) => upgrade::require_readable_selection(cx, &all.selection).await?,
        OperatorWork::Recall(Recall {
            events: RecalledEvents::Range(RecallRange { kind: Some(kind), .. }), ..
        }) => {
            upgrade::require_readable_type(cx, kind.as_str()).await?;
        }
        OperatorWork::Recall(_) => {}
    }
    match recall::rule_of(cx, &job).filter(|_| !job.dry_run) {
        Some(rule) => repo::recalls::start(&cx.table, &job, rule).await?,
        None => _ = cx.table.insert(&job).await?,
    }
    tracing::info!(job = job.name(), kind = job.kind(), dry_run = job.dry_run, "a job was started");
    Ok(job)
}
