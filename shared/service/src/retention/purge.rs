//! A slice of a purge, which removes what an account stored under a longer retention.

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
            return table.delete(&**self).await.map(|()| Progress::NotNow);
        };
        // The stack's default may have been raised again, without a call for this account.
        let account = change::with_retention_noted(&worker.cx, &account);
        let before = account.retentions.purge_before(worker.cx.now());
        let place = repo::purge::run_slice(table, self, before).await?;
        let has_more = place.is_some();
        match self.after_slice(place, &account, before, worker.cx.now()) {
            Some(next) => Ok(Progress::more_if(table.replace(self, &next).await?.is_some() && has_more)),
            None => table.delete(&**self).await.map(|()| Progress::NotNow),
        }
    }
}
