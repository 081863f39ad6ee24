//! Walks each shard of the due index, side by side.

use std::sync::Mutex;

use futures::future::join_all;
use surehook_store::Result;
use surehook_store::clock::Deadline;
use surehook_store::mail::Mailer;
use surehook_store::table::{Chore, Shard};

use super::run::{Report, Sweep};
use crate::Services;
use crate::jobs::Worker;

impl Services {
    pub async fn sweep(&self, mailer: &dyn Mailer, deadline: Deadline) -> Report {
        // Each of the three has its own calls to the table, so that waking waits for neither of the others.
        let waking = Sweep { services: self, mailer, deadline, report: &Mutex::default() };
        let tending = Sweep { services: &Self { table: self.table.apart(), ..self.clone() }, ..waking };
        let jobs = Worker::new(self, deadline);
        let wake = join_all(Shard::of_deliveries().map(async |shard| waking.checked(waking.walk(shard).await)));
        tokio::join!(wake, async { tending.checked(tending.walk(Shard::Chores).await) }, jobs.run());

        let mut report = waking.report.lock().expect("never poisoned").clone();
        (report.replayed, report.erased) = (jobs.replayed.into_inner(), jobs.erased.into_inner());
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
    async fn walk(&self, shard: Shard) -> Result<()> {
        let (mut due, mut logs) = (self.services.table.due(shard, self.services.now()), Vec::new());
        while let Some(page) = due.page().await? {
            let (mut rows, mut subscriptions) = (Vec::new(), Vec::new());
            for chore in page.into_iter().filter_map(|chore| self.checked(chore)) {
                match chore {
                    Chore::Delivery(row) => rows.push(row),
                    Chore::Subscription(subscription) => subscriptions.push(subscription),
                    // Jobs have a shard of their own, which is the job machine's.
                    Chore::Replay(_) | Chore::Erasure(_) => {}
                }
            }
            self.wake(rows).await;
            logs.extend(self.tend(subscriptions).await);
            if self.deadline.has_passed() {
                break;
            }
        }
        self.trim_in_turns(logs).await;
        Ok(())
    }
}
