//! A slice of erasing a deleted subscription or account.

use std::sync::atomic::Ordering;

use surehook_core::turns::Progress;
use surehook_store::Result;
use surehook_store::table::{Erasure, JobId, Stored};

use super::worker::Worker;

impl Worker {
    pub(super) async fn erase(&self, erasure: &Stored<Erasure>) -> Result<Progress<JobId>> {
        let (table, began) = (&self.services.table, self.services.now());
        let place = table.erase_slice(erasure).await?;
        self.erased.fetch_add(1, Ordering::Relaxed);
        let Some(next) = erasure.after_slice(place, began, self.services.now()) else {
            return table.delete(&**erasure).await.map(|()| Progress::NotNow);
        };
        let is_still_ours = table.replace(erasure, &next).await?.is_some();
        Ok(if is_still_ours && next.due_at <= self.services.now() { Progress::More } else { Progress::NotNow })
    }
}
