//! Starting and reading the jobs that Svix's API calls *background tasks*.
//!
//! A task is a small record that leads to a bulk replay or an expunge with the same id. Tasks are listed across
//! accounts.

use async_recursion::async_recursion as boxed;
use futures::future::try_join_all;
use surehook_core::job::operator_job::OperatorJob;
use surehook_core::job::replay::JobStatus;
use surehook_core::job::selection::NewReplay;
use surehook_core::job::task::{SvixReplay, Task, TaskKind};
use surehook_core::value::ids::{Seq, SubscriptionId};
use surehook_core::value::time::Rfc3339;
use surehook_store::repo;

use crate::budget::ReadBudget;
use crate::caller::Caller;
use crate::context::Context;
use crate::failure::{Failure, Result};
use crate::paging::{ListPage, PageRequest, TwoWayPage};
use crate::{operator_job, replay};

/// A task, with how far its job has got.
pub struct TaskProgress {
    pub task: Task,
    pub status: JobStatus,
    /// How many events the job has sent, brought forward or expunged so far.
    pub matched: u64,
    pub error: Option<String>,
}

impl TaskProgress {
    /// The progress of a task that needs no job.
    pub fn finished(task: Task) -> Self {
        Self { task, status: JobStatus::Done, matched: 0, error: None }
    }
}

/// Starts a bulk replay for the subscription `id`, and stores its task.
#[boxed]
pub async fn start_resending(
    caller: &Caller,
    id: &SubscriptionId,
    since: Rfc3339,
    until: Option<Rfc3339>,
    svix_task: SvixReplay,
) -> Result<TaskProgress> {
    let kind = svix_task.kind();
    let new = NewReplay { since: Some(since), until, include: Some(svix_task.include()), ..NewReplay::default() };
    let replay = replay::start_with(caller, id, new, Some(svix_task)).await?;
    store_task(caller, replay.id, kind).await
}

/// Starts a job that expunges all of the account's events so far, and stores its task.
#[boxed]
pub async fn start_expunging(caller: &Caller) -> Result<TaskProgress> {
    let job = OperatorJob::expunging(caller.cx.ids_for_call().seq, caller.account.id.clone());
    let job = operator_job::start(&caller.cx, job).await?;
    store_task(caller, job.id, TaskKind::Expunge).await
}

/// Stores the task for the job `id`, which has just been started.
async fn store_task(caller: &Caller, id: Seq, kind: TaskKind) -> Result<TaskProgress> {
    let task = Task {
        id,
        kind,
        account: Some(caller.account.id.clone()),
        tenant: Some(caller.account.tenant.clone()),
        usage: None,
    };
    caller.cx.table.insert(&task).await?;
    Ok(TaskProgress { task, status: JobStatus::Running, matched: 0, error: None })
}

#[boxed]
pub async fn get(cx: &Context, id: &Seq) -> Result<TaskProgress> {
    let task = repo::tasks::get(&cx.table, id).await?.ok_or(Failure::NoJob)?;
    progress_of(cx, task.into_inner()).await?.ok_or(Failure::NoJob)
}

/// Returns a page of the tasks, of all accounts, that pass `is_wanted`.
pub async fn list(
    cx: &Context,
    request: &PageRequest<Seq>,
    is_wanted: impl Fn(&TaskProgress) -> bool + Copy,
) -> Result<TwoWayPage<TaskProgress, Seq>> {
    let cx = &cx.metered();
    let read = |past: Option<Seq>, size| async move {
        let tasks =
            repo::tasks::list(&cx.table, past.as_ref(), request.descending).in_pages_of(size).take(size).await?;
        let may_have_more = tasks.len() == size;
        let next = if may_have_more { tasks.last().map(|task| task.id.clone()) } else { None };

        let reading: Vec<_> = tasks.into_iter().map(|task| progress_of(cx, task.into_inner())).collect();
        let items = try_join_all(reading).await?.into_iter().flatten().filter(is_wanted).collect();
        Ok(ListPage { items, next })
    };
    request.fill(&ReadBudget::for_page(&cx.table), read).await
}

/// Reads the job of `task`. Returns `None` once the job has expired, or has been erased with its account.
async fn progress_of(cx: &Context, task: Task) -> Result<Option<TaskProgress>> {
    if task.kind == TaskKind::Expunge {
        let Some(job) = repo::operator_jobs::get(&cx.table, &task.id).await? else { return Ok(None) };
        return Ok(Some(TaskProgress { task, status: job.status, matched: job.matched(), error: None }));
    }

    let Some(tenant) = &task.tenant else { return Ok(Some(TaskProgress::finished(task))) };
    let Some(replay) = repo::replays::get(&cx.table, tenant, &task.id).await? else { return Ok(None) };
    let matched = replay.counts().queued_or_retried();
    Ok(Some(TaskProgress { task, status: replay.status, matched, error: replay.error.clone() }))
}
