//! A slice of the operator's replay: it adds up the parts that are running, and starts those of a few more accounts.

use std::sync::atomic::Ordering;
use std::time::Duration;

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

const ACCOUNTS: usize = 50;
/// After this long, it is waiting for a slow part, and looks at its parts less often.
const EAGER_FOR: Duration = minutes(30);
const SLOW_LOOK: Duration = minutes(5);

/// `all` is the job's work. True if it can go on at once.
pub(crate) async fn run_slice(worker: &Worker, stored: &Stored<OperatorJob>, mut all: ReplayForAll) -> Result<bool> {
    let (mut job, now) = ((**stored).clone(), worker.cx.now());
    add_up(&worker.cx, &mut all).await?;
    if all.may_start_more() {
        start_parts(worker, &mut job, &mut all).await?;
    }
    let (has_more, is_over) = (all.may_start_more(), all.has_started_all && all.running.is_empty());
    job.work = OperatorWork::Replay(all);
    worker.operator_slices.fetch_add((job != **stored || is_over).into(), Ordering::Relaxed);
    job.due_at = Some(if has_more || now < job.id.time() + EAGER_FOR { now } else { now + SLOW_LOOK });
    if is_over {
        job.end();
    } else if !has_more {
        worker.waiting_for_parts.lock().expect("never poisoned").push(JobId::of(&job));
    }
    Ok(operator_job::save(&worker.cx, stored, &job).await? && has_more)
}

async fn start_parts(worker: &Worker, job: &mut OperatorJob, all: &mut ReplayForAll) -> Result<()> {
    let table = &worker.cx.table;
    let accounts = repo::accounts::next_for_job(table, &job.accounts, ACCOUNTS).await?;
    all.has_started_all = accounts.is_empty();
    let reading = accounts.iter().map(|account| repo::subscriptions::list_readable(table, &account.tenant));
    let mut parts: Vec<Replay> = Vec::new();
    for (account, subscriptions) in accounts.iter().zip(try_join_all(reading.collect::<Vec<_>>()).await?) {
        if !all.may_start_more() {
            break;
        }
        parts.extend(subscriptions.iter().filter_map(|one| all.start_part(&job.id, job.dry_run, one)));
        job.accounts.after = Some(account.id.clone());
    }
    let inserted = table.insert_missing(&parts.iter().collect::<Vec<_>>()).await;
    worker.started.lock().expect("never poisoned").extend(parts.iter().map(DueJob::of_replay));
    inserted.into_iter().try_for_each(|inserted| inserted.map(drop))
}

pub async fn start_replay_for_all(cx: &Context, new: NewReplayForAll) -> Result<OperatorJob, Failure> {
    operator_job::start(cx, new.job(cx.new_ids().seq)?).await
}

pub async fn count_again(cx: &Context, replay: &OperatorJob) -> Result<OperatorJob, Failure> {
    operator_job::start(cx, replay.counted_again(cx.new_ids().seq).ok_or(Failure::NoJob)?).await
}

/// Brings its counts up to date.
pub(crate) async fn add_up(cx: &Context, all: &mut ReplayForAll) -> surehook_store::error::Result<()> {
    let parts = repo::replays::get_all(&cx.table, &all.running).await?;
    all.add_up(&parts.into_iter().map(Stored::into_inner).collect::<Vec<_>>());
    Ok(())
}
