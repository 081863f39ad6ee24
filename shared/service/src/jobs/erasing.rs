//! A slice of erasing a deleted subscription or account.

use std::sync::atomic::Ordering;

use async_trait::async_trait;
use surehook_core::jobs::erasure::Erasure;
use surehook_core::jobs::turns::Progress;
use surehook_store::error::Result;
use surehook_store::table::item::Stored;
use surehook_store::table::jobs::JobId;

use crate::jobs::worker::Worker;
use crate::scheduler::job::Job;

#[async_trait]
impl Job for Stored<Erasure> {
    async fn run_slice(&self, worker: &Worker) -> Result<Progress<JobId>> {
        let (table, began) = (&worker.services.table, worker.services.now());
        let place = surehook_store::table::erasure::run_slice(&table, self).await?;
        worker.erased.fetch_add(1, Ordering::Relaxed);
        let Some(next) = self.after_slice(place, began, worker.services.now()) else {
            return table.delete(&**self).await.map(|()| Progress::NotNow);
        };
        let is_still_ours = table.replace(self, &next).await?.is_some();
        Ok(if is_still_ours && next.due_at <= worker.services.now() { Progress::More } else { Progress::NotNow })
    }
}
