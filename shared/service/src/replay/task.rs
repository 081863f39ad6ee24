//! Starting and reading the jobs that are listed as tasks.

use futures::future::try_join_all;
use surehook_core::job::operator_job::OperatorJob;
use surehook_core::job::replay::ReplayStatus;
use surehook_core::job::selection::NewReplay;
use surehook_core::job::task::{Resending, Task, TaskKind};
use surehook_core::value::ids::{Seq, SubscriptionId};
use surehook_core::value::time::Rfc3339;
use surehook_store::repo;

use crate::budget::ReadBudget;
use crate::caller::Caller;
use crate::context::Context;
use crate::failure::{Failure, Result};
use crate::paging::{Page, PageRequest, TwoWayPage};
use crate::{operator_job, replay};

pub struct TaskProgress {
    pub task: Task,
    pub status: ReplayStatus,
    /// The events that it has sent, brought forward or expunged so far.
    pub matched: u64,
    pub error: Option<String>,
}

pub async fn start_resending(
    caller: &Caller,
    id: &SubscriptionId,
    since: Rfc3339,
    until: Option<Rfc3339>,
    resending: Resending,
) -> Result<TaskProgress> {
    let (kind, include) = (resending.kind(), Some(resending.include()));
    let new = NewReplay { since: Some(since), until, include, ..NewReplay::default() };
    list_as_task(caller, replay::start_with(caller, id, new, Some(resending)).await?.id, kind).await
}

/// For all of the account's events so far.
pub async fn start_expunging(caller: &Caller) -> Result<TaskProgress> {
    let job = OperatorJob::expunging(caller.cx.new_ids().seq, caller.account.id.clone());
    list_as_task(caller, operator_job::start(&caller.cx, job).await?.id, TaskKind::Expunge).await
}

async fn list_as_task(caller: &Caller, id: Seq, kind: TaskKind) -> Result<TaskProgress> {
    let task = Task { id, kind, account: caller.account.id.clone(), tenant: caller.account.tenant.clone() };
    caller.cx.table.insert(&task).await?;
    Ok(TaskProgress { task, status: ReplayStatus::Running, matched: 0, error: None })
}

pub async fn get(cx: &Context, id: &Seq) -> Result<TaskProgress> {
    let task = repo::tasks::get(&cx.table, id).await?.ok_or(Failure::NoJob)?;
    progress_of(cx, task.into_inner()).await?.ok_or(Failure::NoJob)
}

pub async fn list(
    cx: &Context,
    request: &PageRequest<Seq>,
    is_wanted: impl Fn(&TaskProgress) -> bool + Copy,
) -> Result<TwoWayPage<TaskProgress, Seq>> {
    let cx = &cx.metered();
    let read = |past: Option<Seq>, size| async move {
        let tasks =
            repo::tasks::list(&cx.table, past.as_ref(), request.descending).in_pages_of(size).take(size).await?;
        let reached = tasks.last().filter(|_| tasks.len() == size).map(|task| task.id.clone());
        let reading: Vec<_> = tasks.into_iter().map(|task| progress_of(cx, task.into_inner())).collect();
        let items = try_join_all(reading).await?.into_iter().flatten().filter(is_wanted).collect();
        Ok(Page { items, next: reached })
    };
    request.fill(&ReadBudget::for_page(&cx.table), read).await
}

/// `None` once its job has expired, or has been erased with its account.
async fn progress_of(cx: &Context, task: Task) -> Result<Option<TaskProgress>> {
    let progress = match task.kind {
        TaskKind::Expunge => {
            repo::operator_jobs::get(&cx.table, &task.id).await?.map(|job| (job.status, job.matched(), None))
        }
        _ => (repo::replays::get(&cx.table, &task.tenant, &task.id).await?)
            .map(|replay| (replay.status, replay.counts().matched(), replay.error.clone())),
    };
    Ok(progress.map(|(status, matched, error)| TaskProgress { task, status, matched, error }))
}
