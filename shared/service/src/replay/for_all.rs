//! The operator's replay, which covers many accounts.
//!
//! Its job sends nothing itself. It starts an ordinary bulk replay, a *part*, for each subscription, and adds up the
//! parts' counts. So an account that has no room under `maxWaiting` holds up no other account.

use std::sync::atomic::Ordering;
use std::time::Duration;

use async_recursion::async_recursion as boxed;
use futures::future::try_join_all;
use surehook_core::job::operator_job::{OperatorJob, OperatorWork};
use surehook_core::job::replay::Replay;
use surehook_core::job::replay_for_all::{NewReplayForAll, ReplayForAll};
use surehook_core::value::time::minutes;
use surehook_store::error::Result;
use surehook_store::repo;
use surehook_store::repo::jobs::{DueJob, JobId};
use surehook_store::table::item::Stored;

use crate::context::Context;
use crate::failure::Failure;
use crate::operator_job;
use crate::scheduler::worker::Worker;

const ACCOUNTS_PER_SLICE: usize = 50;
/// For this long after its start, the job checks its parts in every sweep. Later it is waiting for a slow part.
const FREQUENT_CHECKS_FOR: Duration = minutes(30);
/// How often the job checks its parts after [`FREQUENT_CHECKS_FOR`].
const SLOW_CHECK_INTERVAL: Duration = minutes(5);

/// Stores the operator's replay as a job, which the sweeper then runs.
#[boxed]
pub async fn start_replay_for_all(cx: &Context, new: NewReplayForAll) -> Result<OperatorJob, Failure> {
    let job = new.job(cx.ids_for_call().seq)?;
    operator_job::start(cx, job).await
}

/// Starts a new dry run with the same accounts and selection as `replay`.
#[boxed]
pub async fn count_again(cx: &Context, replay: &OperatorJob) -> Result<OperatorJob, Failure> {
    let dry_run = replay.new_dry_run(cx.ids_for_call().seq).ok_or(Failure::NoJob)?;
    operator_job::start(cx, dry_run).await
}

/// Runs one slice: adds up the running parts, starts the parts of a few more accounts, and saves the job.
/// `work` is a copy of the work in `stored`. Returns whether the next slice can run at once.
pub(crate) async fn run_slice(worker: &Worker, stored: &Stored<OperatorJob>, mut work: ReplayForAll) -> Result<bool> {
    let mut job = (**stored).clone();
    let now = worker.cx.now();
    update_counts(&worker.cx, &mut work).await?;
    if work.may_start_more() {
        start_parts(worker, &mut job, &mut work).await?;
    }

    let can_start_more = work.may_start_more();
    let is_over = work.has_started_all && work.running.is_empty();
    job.work = OperatorWork::Replay(work);
    if job != **stored || is_over {
        worker.operator_slices.fetch_add(1, Ordering::Relaxed);
    }

    let is_recent = now < job.id.time() + FREQUENT_CHECKS_FOR;
    job.due_at = Some(if can_start_more || is_recent { now } else { now + SLOW_CHECK_INTERVAL });
    if is_over {
        job.end();
    } else if !can_start_more {
        worker.waiting_for_parts.lock().expect("never poisoned").push(JobId::of(&job));
    }

    let is_saved = operator_job::save(&worker.cx, stored, &job).await?;
    Ok(is_saved && can_start_more)
}

/// Reads the running parts, and brings the counts in `work` up to date.
pub(crate) async fn update_counts(cx: &Context, work: &mut ReplayForAll) -> Result<()> {
    let parts = repo::replays::get_all(&cx.table, &work.running).await?;
    work.add_up(&parts.into_iter().map(Stored::into_inner).collect::<Vec<_>>());
    Ok(())
}

/// Stores a part for each active subscription of the next few accounts, and moves the job's cursor past those accounts.
async fn start_parts(worker: &Worker, job: &mut OperatorJob, work: &mut ReplayForAll) -> Result<()> {
    let table = &worker.cx.table;
    let accounts = repo::accounts::next_for_job(table, &job.accounts, ACCOUNTS_PER_SLICE).await?;
    work.has_started_all = accounts.is_empty();
    let reading = accounts.iter().map(|account| repo::subscriptions::list_readable(table, &account.tenant));
    let subscriptions_per_account = try_join_all(reading.collect::<Vec<_>>()).await?;

    let mut parts: Vec<Replay> = Vec::new();
    for (account, subscriptions) in accounts.iter().zip(subscriptions_per_account) {
        if !work.may_start_more() {
            break;
        }
        for subscription in &subscriptions {
            parts.extend(work.start_part(&job.id, job.dry_run, subscription));
        }
        job.accounts.after = Some(account.id.clone());
    }

    let results = table.insert_each_unsure_if_taken(&parts.iter().collect::<Vec<_>>()).await;
    worker.started_jobs.lock().expect("never poisoned").extend(parts.iter().map(DueJob::of_replay));
    results.into_iter().try_for_each(|result| result.map(drop))
}
