//! Walks each shard of the due index, side by side.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Mutex;

use futures::future::join_all;
use surehook_core::subscription::Subscription;
use surehook_core::time::Time;
use surehook_store::Result;
use surehook_store::clock::Deadline;
use surehook_store::mail::Mailer;
use surehook_store::table::{Chore, Shard};

use super::run::{Report, Sweep};
use super::tending::Log;
use crate::Services;
use crate::jobs::Worker;

impl Services {
    pub async fn sweep(&self, mailer: &dyn Mailer, deadline: Deadline) -> Report {
        // Each of the five has its own calls to the table, so that waking waits for none of the others.
        let waking = Sweep { services: self, mailer, deadline, report: &Mutex::default() };
        let tending = Sweep { services: &Self { table: self.table.apart(), ..self.clone() }, ..waking };
        let checking = Sweep { services: &Self { table: self.table.apart(), ..self.clone() }, ..waking };
        let jobs = Worker::new(self, deadline);
        let telling = Sweep { services: &Self { table: self.table.apart(), ..self.clone() }, ..waking };
        let tell = telling.walk_all(Shard::of_notices().filter(|_| self.settings.notice_account.is_some()));
        let wake = waking.walk_all(Shard::of_deliveries());
        tokio::join!(wake, checking.check_markers(), tending.tend_and_trim(), tell, waking.run_jobs(&jobs));

        let mut report = waking.report.lock().expect("never poisoned").clone();
        (report.replayed, report.erased) = (jobs.replayed.into_inner(), jobs.erased.into_inner());
        report.steered = jobs.steered.into_inner();
        report.faults += jobs.faults.into_inner();
        for (name, count) in [("Rescued", report.rescued), ("Failed", report.closed)] {
            self.metrics.count(name, count);
        }
        if report.did_work() {
            tracing::debug!(?report, "swept");
        }
        report
    }
}

impl Sweep<'_> {
    async fn run_jobs(&self, jobs: &Worker) {
        jobs.run().await;
        let old_holds = std::mem::take(&mut *jobs.old_holds.lock().expect("never poisoned"));
        self.remind_of(&old_holds).await;
    }

    async fn tend_and_trim(&self) {
        self.checked(self.services.table.count_down_gate(self.services.now()).await);
        let mut logs = self.walk_all(Shard::of_subscriptions()).await;
        // One whose health has just changed can be met in two shards.
        let mut seen = HashSet::new();
        logs.retain(|log| seen.insert(log.subscription.uid.clone()));
        let trims = self.due_among(&logs, |one| one.trim.as_ref().map(|trim| trim.due_at));
        self.in_turns(trims, |log| self.trim(log)).await;
        if !self.deadline.has_passed() {
            self.in_turns(self.due_among(&logs, Subscription::gap_look_at), |log| self.narrow(log)).await;
        }
    }

    /// The longest overdue first.
    fn due_among(&self, logs: &[Log], due_at: impl Fn(&Subscription) -> Option<Time>) -> Vec<Log> {
        let is_due = |log: &&Log| due_at(&log.subscription).is_some_and(|at| at <= self.services.now());
        let mut due: Vec<Log> = logs.iter().filter(is_due).cloned().collect();
        due.sort_by_key(|log| due_at(&log.subscription));
        due
    }

    /// Each account gets a turn in each round, for a slice of one of its logs. `slice` gives a log back if there is more.
    async fn in_turns<F: Future<Output = Result<Option<Log>>>>(&self, logs: Vec<Log>, slice: impl Fn(Log) -> F) {
        let (mut places, mut accounts) = (HashMap::new(), Vec::<VecDeque<Log>>::new());
        for log in logs {
            let place = *places.entry(log.account.tenant.clone()).or_insert(accounts.len());
            accounts.resize_with(places.len(), VecDeque::new);
            accounts[place].push_back(log);
        }
        let turn = |mut logs: VecDeque<Log>| {
            let running = slice(logs.pop_front().expect("is not empty"));
            async move {
                logs.extend(self.checked(running.await).flatten());
                Ok(logs)
            }
        };
        while !accounts.is_empty() {
            accounts = self.each(accounts.into_iter().map(&turn).collect()).await;
            accounts.retain(|logs| !logs.is_empty() && !self.deadline.has_passed());
        }
    }

    async fn walk_all(&self, shards: impl IntoIterator<Item = Shard>) -> Vec<Log> {
        let walked = join_all(shards.into_iter().map(|shard| self.walk(shard)).collect::<Vec<_>>()).await;
        walked.into_iter().filter_map(|logs| self.checked(logs)).flatten().collect()
    }

    /// Returns the subscriptions that are due for a long chore.
    async fn walk(&self, shard: Shard) -> Result<Vec<Log>> {
        let (mut due, mut logs) = (self.services.table.due(shard, self.services.now()), Vec::new());
        while let Some(page) = due.page().await? {
            let (mut rows, mut subscriptions, mut set_aside) = (Vec::new(), Vec::new(), Vec::new());
            let mut events = Vec::new();
            for chore in page.into_iter().filter_map(|chore| self.checked(chore)) {
                match chore {
                    Chore::Delivery(row) => rows.push(row),
                    Chore::Event(event) => events.push(event),
                    Chore::Subscription(subscription) => subscriptions.push(subscription),
                    Chore::Notices(notices) => set_aside.push(notices),
                    // These have shards of their own, which others read.
                    Chore::Replay(_) | Chore::Erasure(_) | Chore::Marker(_) => {}
                }
            }
            match shard {
                Shard::Notices(_) => self.tell_of(rows, set_aside).await?,
                _ => {
                    let (waiting, finished) = rows.into_iter().partition(|row| row.waiting().is_some());
                    self.wake(waiting).await;
                    self.expire_data(events, finished).await;
                }
            }
            logs.extend(self.tend(subscriptions).await);
            if self.deadline.has_passed() {
                break;
            }
        }
        Ok(logs)
    }
}
