//! Gives each tenant a turn. A turn is one slice of one job, and then the tenant goes to the back of the line.

use std::collections::{BTreeMap, HashSet};
use std::mem::take;
use std::time::{Duration, Instant};

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use surehook_core::job::lanes::{Lanes, Progress};
use surehook_core::round_robin::RoundRobin;
use surehook_core::value::ids::{Tenant, Uid};
use surehook_core::value::time::{Time, seconds};
use surehook_store::error::Result;
use surehook_store::repo;
use surehook_store::repo::jobs::{DueJob, JobId, RawJob};

use crate::scheduler::job;
use crate::scheduler::worker::Worker;
use crate::upgrade;

const TENANTS_AT_ONCE: usize = 8;
/// How many of its jobs a tenant's turn reads, to put them into lanes.
const READ_A_TURN: usize = 25;
/// While jobs are running, it looks for new ones this often.
const LIST_INTERVAL: Duration = seconds(2);
/// A look goes back this far before the one before it, since the index lags and clocks differ.
const LIST_OVERLAP: Duration = seconds(30);

/// One tenant's jobs.
#[derive(Default)]
struct Backlog {
    /// Those that are yet to be read, with their due times.
    unread: BTreeMap<JobId, Time>,
    /// Those that have been read. They are taken out of here during the tenant's turn.
    lanes: Lanes<Uid, JobId>,
}

/// What a tenant's turn works with: its lanes, and its oldest unread jobs.
struct TenantTurn {
    tenant: Tenant,
    jobs: Backlog,
}

/// The jobs that fell due up to `until`.
struct ListedJobs {
    jobs: Vec<DueJob>,
    until: Time,
}

#[derive(Default)]
struct JobLine {
    tenants: RoundRobin<Tenant, Backlog>,
    listed: HashSet<JobId>,
}

impl JobLine {
    /// Tenants that are new to the line go first, and of those the one that has waited longest for a slice.
    fn add(&mut self, mut jobs: Vec<DueJob>) {
        jobs.retain(|job| self.listed.insert(job.id.clone()));
        jobs.sort_by_key(|job| job.due_at);
        for DueJob { id, tenant, due_at } in jobs.into_iter().rev() {
            self.tenants.join_first(tenant).unread.insert(id, due_at);
        }
    }

    fn add_listed(&mut self, ListedJobs { jobs, until }: ListedJobs) -> Time {
        self.add(jobs);
        until
    }

    fn start_turn(&mut self) -> Option<TenantTurn> {
        let (tenant, backlog) = self.tenants.start_turn()?;
        let unread = std::iter::from_fn(|| backlog.unread.pop_first()).take(READ_A_TURN).collect();
        Some(TenantTurn { tenant, jobs: Backlog { unread, lanes: take(&mut backlog.lanes) } })
    }

    fn end_turn(&mut self, TenantTurn { tenant, jobs }: TenantTurn) {
        self.tenants.end_turn(tenant, |backlog| {
            backlog.lanes = jobs.lanes;
            backlog.lanes.next().is_some() || !backlog.unread.is_empty()
        });
    }
}

/// Returns when no job is due, or at the deadline. The first turns are taken even after that.
pub(crate) async fn run(worker: &Worker) {
    worker.checked(upgrade::migration::unfinished_upgrade(&worker.cx).await);
    worker.checked(upgrade::migration::start_review(&worker.cx).await);
    take_turns(worker).await;
    let waiting = take(&mut *worker.waiting_for_parts.lock().expect("never poisoned"));
    for id in waiting.iter().take_while(|_| !worker.deadline.has_passed()) {
        worker.checked(slice(worker, id).await);
    }
}

async fn take_turns(worker: &Worker) {
    let (mut line, mut turns, mut listing) = (JobLine::default(), FuturesUnordered::new(), FuturesUnordered::new());
    let (mut listed_until, mut listed_at) = (line.add_listed(list(worker, Time::MIN).await), Instant::now());
    loop {
        while turns.len() < TENANTS_AT_ONCE
            && let Some(turn) = line.start_turn()
        {
            turns.push(self::turn(worker, turn));
        }
        // Side by side: turns that stood still would keep all the calls to the table, and the list would hang.
        tokio::select! {
            Some(served) = turns.next() => line.end_turn(served),
            Some(listed) = listing.next() => (listed_until, listed_at) = (line.add_listed(listed), Instant::now()),
            else => return,
        }
        if worker.deadline.has_passed() {
            drop(listing);
            return turns.for_each(async |_| ()).await;
        }
        line.add(take(&mut *worker.started.lock().expect("never poisoned")));
        if listing.is_empty() && listed_at.elapsed() >= LIST_INTERVAL {
            listing.push(list(worker, listed_until));
        }
    }
}

async fn list(worker: &Worker, listed_until: Time) -> ListedJobs {
    let now = worker.cx.now();
    match worker.checked(repo::jobs::due(&worker.cx.table, listed_until - LIST_OVERLAP, now).await) {
        Some(jobs) => ListedJobs { jobs, until: now },
        None => ListedJobs { jobs: Vec::new(), until: listed_until },
    }
}

async fn turn(worker: &Worker, mut turn: TenantTurn) -> TenantTurn {
    let Backlog { unread, lanes } = &mut turn.jobs;
    let read = worker.checked(repo::jobs::get_all(&worker.cx.table, &Vec::from_iter(unread.keys().cloned())).await);
    let in_lane = |raw: RawJob| Some((worker.checked(job::decode(&raw))?.lane(), raw.id()));
    lanes.add(read.into_iter().flatten().filter_map(in_lane), |id| unread[id]);

    if let Some(id) = lanes.next() {
        let progress = worker.checked(slice(worker, id).await).unwrap_or(Progress::NotNow);
        lanes.end_turn(progress);
    }
    turn
}

/// The job is read anew, since the index may be stale and another sweep may have worked on it.
async fn slice(worker: &Worker, id: &JobId) -> Result<Progress<JobId>> {
    let now = worker.cx.now();
    match repo::jobs::get_all(&worker.cx.table, std::slice::from_ref(id)).await?.pop() {
        Some(raw) if raw.is_due(now) => job::decode(&raw)?.run_slice(worker).await,
        _ => Ok(Progress::NotNow),
    }
}
