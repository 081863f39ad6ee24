//! Walks each shard of the due index, side by side.

use std::sync::Mutex;

use futures::future::join_all;
use surehook_store::Result;
use surehook_store::clock::Deadline;
use surehook_store::mail::Mailer;
use surehook_store::table::{Chore, Shard};

use super::run::{Report, Sweep};
use crate::Services;

impl Services {
    pub async fn sweep(&self, mailer: &dyn Mailer, deadline: Deadline) -> Report {
        let sweep = Sweep { services: self, mailer, deadline, report: Mutex::default() };
        join_all(Shard::all().map(async |shard| sweep.checked(sweep.shard(shard).await))).await;

        let report = sweep.report.into_inner().expect("never poisoned");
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
    async fn shard(&self, shard: Shard) -> Result<()> {
        let mut due = self.services.table.due(shard, self.services.now());
        while let Some(page) = due.page().await? {
            let (mut rows, mut subscriptions, mut jobs) = (Vec::new(), Vec::new(), Vec::new());
            for chore in page.into_iter().filter_map(|chore| self.checked(chore)) {
                match chore {
                    Chore::Delivery(row) => rows.push(row),
                    Chore::Subscription(subscription) => subscriptions.push(subscription),
                    Chore::Replay(replay) => jobs.push(futures::future::Either::Left(self.replay(replay))),
                    Chore::Erasure(erasure) => jobs.push(futures::future::Either::Right(self.erase(erasure))),
                }
            }
            self.wake(rows).await;
            self.tend(subscriptions).await;
            self.each(jobs).await;
            if self.deadline.has_passed() {
                break;
            }
        }
        Ok(())
    }
}
