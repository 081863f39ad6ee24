//! Runs the jobs that are due, fairly among tenants.
//!
//! Tenants stand in a line. A tenant's turn is one slice of one of its jobs, and then the tenant goes to the back. So a
//! tenant with sixty jobs gets no more turns than a tenant with one.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use surehook_core::job::lanes::{Lanes, Progress};
use surehook_core::round_robin::RoundRobin;
use surehook_core::value::ids::{Tenant, Uid};
use surehook_core::value::time::{Time, seconds};
use surehook_store::error::Result;
use surehook_store::repo;
use surehook_store::repo::jobs::{DueJob, JobId, RawJob};
use tokio::time::Instant;

use crate::scheduler::job;
use crate::scheduler::worker::Worker;
use crate::upgrade;

const TENANTS_AT_ONCE: usize = 8;
/// The most unread jobs that a tenant's turn reads, to put them into lanes.
const JOBS_READ_PER_TURN: usize = 25;
/// While jobs are running, the due index is listed again this often, for jobs that have fallen due since.
const LIST_INTERVAL: Duration = seconds(2);
/// A listing starts this long before the end of the previous listing, since the index lags and clocks differ.
const LIST_OVERLAP: Duration = seconds(30);

/// One tenant's jobs.
#[derive(Default)]
struct Backlog {
    /// The jobs that are known only from the due index, with their due times. Only a job's record names its lane.
    unread: BTreeMap<JobId, Time>,
    /// The jobs that have been read. During the tenant's turn, they are in its [`TenantTurn`] instead.
    lanes: Lanes<Uid, JobId>,
}

/// What a tenant's turn works with: the tenant's lanes, and its oldest unread jobs.
struct TenantTurn {
    tenant: Tenant,
    jobs: Backlog,
}

/// The jobs that fell due up to `until`.
struct ListedJobs {
    jobs: Vec<DueJob>,
    until: Time,
}

/// The tenants that wait for a turn.
#[derive(Default)]
struct JobLine {
    tenants: RoundRobin<Tenant, Backlog>,
    /// Every job that has joined the line in this sweep. No job joins twice.
    seen: BTreeSet<JobId>,
}

impl JobLine {
    /// Adds `jobs` to their tenants' backlogs. Tenants that are new to the line go to its front, led by the tenant
    /// whose job has been due for longest.
    fn add(&mut self, mut jobs: Vec<DueJob>) {
        jobs.retain(|job| self.seen.insert(job.id.clone()));
        jobs.sort_by_key(|job| job.due_at);
        for DueJob { id, tenant, due_at } in jobs.into_iter().rev() {
            self.tenants.join_first(tenant).unread.insert(id, due_at);
        }
    }

    /// Starts the turn of the tenant at the front of the line, if any tenant is waiting.
    fn start_turn(&mut self) -> Option<TenantTurn> {
        let (tenant, backlog) = self.tenants.start_turn()?;
        let unread = std::iter::from_fn(|| backlog.unread.pop_first()).take(JOBS_READ_PER_TURN).collect();
        Some(TenantTurn { tenant, jobs: Backlog { unread, lanes: take(&mut backlog.lanes) } })
    }

    /// Sends the tenant to the back of the line, or takes it out if it has no jobs left.
    fn end_turn(&mut self, TenantTurn { tenant, jobs }: TenantTurn) {
        self.tenants.end_turn(tenant, |backlog| {
            backlog.lanes = jobs.lanes;
            backlog.lanes.next().is_some() || !backlog.unread.is_empty()
        });
    }
}

/// Runs jobs until none is due or the deadline has passed. The first few turns are taken even past the deadline.
pub(crate) async fn run(worker: &Worker) {
    // The jobs of an upgrade are started by the sweeper itself, and not by any call.
    worker.ok_or_log(upgrade::migration::unfinished_upgrade(&worker.cx).await);
    worker.ok_or_log(upgrade::migration::start_review(&worker.cx).await);

    take_turns(worker).await;

    // The parts of an operator's replay may have ended in this sweep, so its job gets to add them up once more.
    let waiting_for_parts = take(&mut *worker.waiting_for_parts.lock().expect("never poisoned"));
    for id in &waiting_for_parts {
        if worker.deadline.has_passed() {
            break;
        }
        worker.ok_or_log(run_slice_if_due(worker, id).await);
    }
}

/// Gives turns to a few tenants at a time, and meanwhile keeps adding the jobs that fall due.
async fn take_turns(worker: &Worker) {
    let mut line = JobLine::default();
    let ListedJobs { jobs, until: mut listed_until } = list_due_jobs(worker, Time::MIN).await;
    line.add(jobs);
    let mut listed_at = Instant::now();

    let mut turns = FuturesUnordered::new();
    // Holds at most one listing.
    let mut listing = FuturesUnordered::new();
    loop {
        while turns.len() < TENANTS_AT_ONCE
            && let Some(turn) = line.start_turn()
        {
            turns.push(take_turn(worker, turn));
        }

        // The turns are polled beside the listing. Otherwise they could hold every request of the pool, and the listing
        // would wait for ever.
        tokio::select! {
            biased;
            Some(ListedJobs { jobs, until }) = listing.next() => {
                line.add(jobs);
                listed_until = until;
                listed_at = Instant::now();
            }
            Some(turn) = turns.next() => line.end_turn(turn),
            else => return,
        }

        if worker.deadline.has_passed() {
            // Let the turns that are under way finish, and start no more.
            drop(listing);
            while turns.next().await.is_some() {}
            return;
        }
        line.add(take(&mut *worker.started_jobs.lock().expect("never poisoned")));
        if listing.is_empty() && listed_at.elapsed() >= LIST_INTERVAL {
            listing.push(list_due_jobs(worker, listed_until));
        }
    }
}

/// Lists the jobs that have fallen due since `listed_until`. After a failure, the next listing covers the same time
/// again.
async fn list_due_jobs(worker: &Worker, listed_until: Time) -> ListedJobs {
    let now = worker.cx.now();
    match worker.ok_or_log(repo::jobs::due(&worker.cx.table, listed_until - LIST_OVERLAP, now).await) {
        Some(jobs) => ListedJobs { jobs, until: now },
        None => ListedJobs { jobs: Vec::new(), until: listed_until },
    }
}

/// Puts the turn's unread jobs into their lanes, and runs one slice of the job that is next.
async fn take_turn(worker: &Worker, mut turn: TenantTurn) -> TenantTurn {
    let Backlog { unread, lanes } = &mut turn.jobs;
    let unread_ids = Vec::from_iter(unread.keys().cloned());
    let records = worker.ok_or_log(repo::jobs::get_all(&worker.cx.table, &unread_ids).await).unwrap_or_default();
    let lane_and_id = |raw: RawJob| {
        let job = worker.ok_or_log(job::decode(&raw))?;
        Some((job.lane(), raw.id()))
    };
    let due_at = |id: &JobId| unread[id];
    lanes.add(records.into_iter().filter_map(lane_and_id), due_at);

    if let Some(id) = lanes.next() {
        let progress = worker.ok_or_log(run_slice_if_due(worker, id).await).unwrap_or(Progress::NotNow);
        lanes.end_turn(progress);
    }
    turn
}

/// Runs one slice of the job `id`, if the job is still due.
///
/// The job is read afresh, since the due index may be stale and another sweep may have worked on the job.
async fn run_slice_if_due(worker: &Worker, id: &JobId) -> Result<Progress<JobId>> {
    let now = worker.cx.now();
    match repo::jobs::get_all(&worker.cx.table, std::slice::from_ref(id)).await?.pop() {
        Some(raw) if raw.is_due(now) => job::decode(&raw)?.run_slice(worker).await,
        _ => Ok(Progress::NotNow),
    }
}
