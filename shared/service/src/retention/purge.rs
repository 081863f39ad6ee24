//! The purge: the job that removes what an account stored under a longer retention than it has now.

use async_trait::async_trait;
use surehook_core::job::lanes::Progress;
use surehook_core::job::purge::Purge;
use surehook_store::error::Result;
use surehook_store::repo;
use surehook_store::repo::jobs::JobId;
use surehook_store::table::item::Stored;

use crate::retention::change;
use crate::scheduler::job::Job;
use crate::scheduler::worker::Worker;

#[async_trait]
impl Job for Stored<Purge> {
    async fn run_slice(&self, worker: &Worker) -> Result<Progress<JobId>> {
        let table = &worker.cx.table;
        let Some(account) = repo::accounts::of_tenant(table, &self.account, &self.tenant).await? else {
            table.delete(&**self).await?;
            return Ok(Progress::NotNow);
        };

        // The deployment's default retention may have been raised again, without any call for this account.
        let account = change::with_retention_noted(&worker.cx, &account);
        let before = account.retentions.purge_before(worker.cx.now());
        let place = repo::purge::run_slice(table, self, before, worker.cx.now()).await?;
        let has_more = place.is_some();

        let Some(next) = self.after_slice(place, &account, before, worker.cx.now()) else {
            table.delete(&**self).await?;
            return Ok(Progress::NotNow);
        };
        let is_still_ours = table.replace(self, &next).await?.is_some();
        Ok(Progress::more_if(is_still_ours && has_more))
    }
}
