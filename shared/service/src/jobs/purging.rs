//! A slice of a purge, which removes what an account stored under a longer retention.

use async_trait::async_trait;
use surehook_core::jobs::purge::Purge;
use surehook_core::jobs::turns::Progress;
use surehook_store::error::Result;
use surehook_store::table::item::Stored;
use surehook_store::table::jobs::JobId;

use crate::jobs::worker::Worker;
use crate::scheduler::job::Job;

#[async_trait]
impl Job for Stored<Purge> {
    async fn run_slice(&self, worker: &Worker) -> Result<Progress<JobId>> {
        let table = &worker.services.table;
        let Some(account) = surehook_store::table::accounts::of_tenant(&table, &self.account, &self.tenant).await?
        else {
            return table.delete(&**self).await.map(|()| Progress::NotNow);
        };
        // The stack's default may have been raised again, without a call for this account.
        let account = crate::accounts::with_retention_noted(&worker.services, &account);
        let before = account.retentions.purge_before(worker.services.now());
        let place = surehook_store::table::purge::run_slice(&table, self, before).await?;
        let has_more = place.is_some();
        match self.after_slice(place, &account, before, worker.services.now()) {
            Some(next) => Ok(Progress::more_if(table.replace(self, &next).await?.is_some() && has_more)),
            None => table.delete(&**self).await.map(|()| Progress::NotNow),
        }
    }
}
