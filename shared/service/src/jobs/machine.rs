//! Gives each tenant a turn. A turn is one slice of one job, and then the tenant goes to the back of the line.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::mem::take;
use std::time::{Duration, Instant};

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use surehook_core::ids::{Tenant, Uid};
use surehook_core::operator_job::Work;
use surehook_core::time::{Time, seconds};
use surehook_core::turns::{Lanes, Progress};
use surehook_store::Result;
use surehook_store::table::{DueJob, Job, JobId};

use super::worker::Worker;

const TENANTS_AT_ONCE: usize = 8;
/// How many of its jobs a tenant's turn reads, to put them into lanes.
const READ_A_TURN: usize = 25;
/// While jobs are running, it looks for new ones this often.
const LIST_INTERVAL: Duration = seconds(2);
/// A look goes back this far before the one before it, since the index lags and clocks differ.
const LIST_OVERLAP: Duration = seconds(30);

/// A tenant, with those of its jobs that have been read. A replay's lane is its subscription.
struct InLine {
    tenant: Tenant,
    lanes: Lanes<Uid, JobId>,
}

/// The jobs that fell due up to `until`.
struct Listed {
    jobs: Vec<DueJob>,
    until: Time,
}

#[derive(Default)]
struct Line {
    waiting: VecDeque<InLine>,
    /// The jobs that are yet to be read, with their due times. It has each tenant that is waiting or has its turn.
    unread: HashMap<Tenant, BTreeMap<JobId, Time>>,
    listed: HashSet<JobId>,
}

impl Line {
    /// Tenants that are new to the line go first, and of those the one that has waited longest for a slice.
    fn add(&mut self, mut jobs: Vec<DueJob>) {
        jobs.retain(|job| self.listed.insert(job.id.clone()));
        jobs.sort_by_key(|job| job.due_at);
        for DueJob { id, tenant, due_at } in jobs.into_iter().rev() {
            if !self.unread.contains_key(&tenant) {
                self.waiting.push_front(InLine { tenant: tenant.clone(), lanes: Lanes::default() });
            }
            self.unread.entry(tenant).or_default().insert(id, due_at);
        }
    }

    fn add_listed(&mut self, Listed { jobs, until }: Listed) -> Time {
        self.add(jobs);
        until
    }

    /// The next tenant, with its oldest unread jobs.
    fn next(&mut self) -> Option<(InLine, BTreeMap<JobId, Time>)> {
        let next = self.waiting.pop_front()?;
        let unread = self.unread.get_mut(&next.tenant)?;
        Some((next, std::iter::from_fn(|| unread.pop_first()).take(READ_A_TURN).collect()))
    }

    fn send_back(&mut self, served: InLine) {
        if served.lanes.next().is_some() || !self.unread[&served.tenant].is_empty() {
            self.waiting.push_back(served);
        } else {
            self.unread.remove(&served.tenant);
        }
    }
}

impl Worker {
    /// Returns when no job is due, or at the deadline. The first turns are taken even after that.
    pub async fn run(&self) {
        self.checked(self.services.table.upgrade(self.services.now()).await);
        self.checked(self.services.start_review().await);
        self.take_turns().await;
        let waiting = take(&mut *self.waiting_for_parts.lock().expect("never poisoned"));
        for id in waiting.iter().take_while(|_| !self.deadline.has_passed()) {
            self.checked(self.slice(id).await);
        }
    }

    async fn take_turns(&self) {
        let (mut line, mut turns, mut listing) = (Line::default(), FuturesUnordered::new(), FuturesUnordered::new());
        let (mut listed_until, mut listed_at) = (line.add_listed(self.list(Time::MIN).await), Instant::now());
        loop {
            while turns.len() < TENANTS_AT_ONCE
                && let Some((next, unread)) = line.next()
            {
                turns.push(self.turn(next, unread));
            }
            // Side by side: turns that stood still would keep all the calls to the table, and the list would hang.
            tokio::select! {
                Some(served) = turns.next() => line.send_back(served),
                Some(listed) = listing.next() => (listed_until, listed_at) = (line.add_listed(listed), Instant::now()),
                else => return,
            }
            if self.deadline.has_passed() {
                drop(listing);
                return turns.for_each(async |_| ()).await;
            }
            line.add(take(&mut *self.started.lock().expect("never poisoned")));
            if listing.is_empty() && listed_at.elapsed() >= LIST_INTERVAL {
                listing.push(self.list(listed_until));
            }
        }
    }

    async fn list(&self, listed_until: Time) -> Listed {
        let now = self.services.now();
        match self.checked(self.services.table.due_jobs(listed_until - LIST_OVERLAP, now).await) {
            Some(jobs) => Listed { jobs, until: now },
            None => Listed { jobs: Vec::new(), until: listed_until },
        }
    }

    async fn turn(&self, mut own: InLine, unread: BTreeMap<JobId, Time>) -> InLine {
        let ids: Vec<JobId> = unread.keys().cloned().collect();
        let jobs = self.checked(self.services.table.jobs(&ids).await).unwrap_or_default();
        let in_lane = |(id, job): (JobId, Result<Option<Job>>)| match self.checked(job)?? {
            Job::Replay(replay) if !replay.dry_run => Some((Some(replay.uid.clone()), id)),
            _ => Some((None, id)),
        };
        own.lanes.add(ids.into_iter().zip(jobs).filter_map(in_lane), |id| unread[id]);
        if let Some(id) = own.lanes.next() {
            let progress = self.checked(self.slice(id).await).unwrap_or(Progress::NotNow);
            own.lanes.end_turn(progress);
        }
        own
    }

    /// The job is read anew, since the index may be stale and another sweep may have worked on it.
    async fn slice(&self, id: &JobId) -> Result<Progress<JobId>> {
        let now = self.services.now();
        let job = self.services.table.jobs(std::slice::from_ref(id)).await?.remove(0)?;
        let has_more = match job.filter(|job| job.due_at().is_some_and(|at| at <= now)) {
            None => false,
            Some(Job::Replay(replay)) => return self.replay(&replay).await,
            Some(Job::Erasure(erasure)) => return self.erase(&erasure).await,
            Some(Job::Operator(job)) => match &job.work {
                Work::Recall(_) => self.recall(&job).await?,
                Work::Replay(replay) => self.replay_for_all(&job, replay.clone()).await?,
            },
            Some(Job::Hold(hold)) => self.release(&hold).await?,
            Some(Job::Purge(purge)) => self.purge(&purge).await?,
            Some(Job::Review(review)) => self.review(&review).await?,
            Some(Job::Migration(migration)) => self.migrate(&migration).await?,
            Some(Job::Upgrade(upgrade)) => self.services.table.upgrade_slice(&upgrade).await?,
        };
        Ok(if has_more { Progress::More } else { Progress::NotNow })
    }
}
