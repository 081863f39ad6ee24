//! The job that erases the data of a deleted subscription or account.

use std::sync::atomic::Ordering;

use async_trait::async_trait;
use surehook_core::job::erasure::Erasure;
use surehook_core::job::lanes::Progress;
use surehook_store::error::Result;
use surehook_store::repo;
use surehook_store::repo::jobs::JobId;
use surehook_store::table::item::Stored;

use crate::count;
use crate::scheduler::job::Job;
use crate::scheduler::worker::Worker;

#[async_trait]
impl Job for Stored<Erasure> {
    async fn run_slice(&self, worker: &Worker) -> Result<Progress<JobId>> {
        let table = &worker.cx.table;
        let began = worker.cx.now();
        let next = if self.is_counted {
            let place = repo::erasure::run_slice(table, self).await?;
            self.after_slice(place, began, worker.cx.now())
        } else {
            Some(count::deletion::run_slice(&worker.cx, self).await?)
        };
        worker.erasure_slices.fetch_add(1, Ordering::Relaxed);

        let Some(next) = next else {
            table.delete(&**self).await?;
            return Ok(Progress::NotNow);
        };
        let is_still_ours = table.replace(self, &next).await?.is_some();
        Ok(if is_still_ours && next.due_at <= worker.cx.now() { Progress::More } else { Progress::NotNow })
    }
}
