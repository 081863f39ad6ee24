//! Keeps a row small that will be written again.

use surehook_core::delivery::Delivery;
use surehook_core::policy::KeepAttempts;
use surehook_store::{Error, Result};

use super::attempt::NextStep;
use super::target::Target;

impl Target<'_> {
    /// The row to store in the place of `next`'s, if it has filed that one's attempts.
    /// After a failure they stay on the row, since an attempt that was made must be recorded.
    pub async fn filed(&self, next: &NextStep) -> Option<Delivery> {
        if next.tried.is_none() || self.policy.keep_attempts == KeepAttempts::Last || !next.row.is_worth_filing() {
            return None;
        }
        let filed = tokio::time::timeout(self.time_for_extras(), self.file(&next.row)).await;
        let filed = filed.map_err(Error::during("file attempts")).flatten();
        filed.inspect_err(|error| tracing::warn!(%error, "attempts stay on their row")).ok().flatten()
    }

    async fn file(&self, row: &Delivery) -> Result<Option<Delivery>> {
        let table = &self.services.table;
        if !self.services.all_know_format(3).await? {
            return Ok(None);
        }
        table.file_attempts(row, &self.policy).await.map(Some)
    }
}
