//! Walks each shard of the due index, side by side.

use std::collections::{HashSet, VecDeque};
use std::sync::Mutex;

use futures::StreamExt;
use futures::future::join_all;
use futures::stream::FuturesUnordered;
use surehook_core::deliveries::step::Step;
use surehook_core::jobs::round_robin::RoundRobin;
use surehook_core::subscriptions::subscription::Subscription;
use surehook_core::values::ids::Tenant;
use surehook_core::values::time::Time;
use surehook_store::clock::Deadline;
use surehook_store::error::Result;
use surehook_store::mail::Mailer;
use surehook_store::table::due_index::Chore;
use surehook_store::table::gate::note_sweep;
use surehook_store::table::shard::Shard;

use crate::jobs::worker::Worker;
use crate::services::Services;
use crate::sweep::run::{CHORES_AT_ONCE, Report, Sweep};
use crate::sweep::tending::Log;

impl Services {
    pub async fn sweep(&self, mailer: &dyn Mailer, deadline: Deadline) -> Report {
        // Each of the five has its own calls to the table, so that waking waits for none of the others.
        let waking = Sweep { services: self, mailer, deadline, report: &Mutex::default() };
        let tending = Sweep { services: &self.with_own_pool(), ..waking };
        let checking = Sweep { services: &self.with_own_pool(), ..waking };
        let jobs = Worker::new(self, deadline);
        let telling = Sweep { services: &self.with_own_pool(), ..waking };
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
        self.checked(note_sweep(&self.services.table, self.services.now()).await);
        let mut logs = self.walk_all(Shard::of_subscriptions()).await;
        // One whose health has just changed can be met in two shards.
        let mut seen = HashSet::new();
        logs.retain(|log| seen.insert(log.subscription.uid.clone()));
        let trims = self.due_among(&logs, Subscription::trim_at);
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
        let mut line = RoundRobin::<Tenant, VecDeque<Log>>::default();
        for log in logs {
            line.join_last(log.account.tenant.clone()).push_back(log);
        }
        let mut turns = FuturesUnordered::new();
        let mut has_time = true;
        loop {
            while has_time
                && turns.len() < CHORES_AT_ONCE
                && let Some((tenant, logs)) = line.start_turn()
            {
                let running = slice(logs.pop_front().expect("is not empty"));
                turns.push(async move { (tenant, running.await) });
            }
            let Some((tenant, result)) = turns.next().await else { return };
            line.end_turn(tenant, |logs| {
                logs.extend(self.checked(result).flatten());
                !logs.is_empty()
            });
            has_time = !self.deadline.has_passed();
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
                    // Markers have a shard of their own, which is read elsewhere.
                    Chore::Marker(_) => {}
                }
            }
            match shard {
                Shard::Notices(_) => self.tell_of(rows, set_aside).await?,
                _ => {
                    let (waiting, finished): (Vec<_>, _) = rows.into_iter().partition(|row| row.waiting().is_some());
                    self.wake(&waiting, Step::Sweep).await;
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
