//! Sends the message for each delivery that is about to fall due, or whose message seems lost.

use surehook_core::delivery::Delivery;
use surehook_store::Result;
use surehook_store::table::Stored;

use super::run::Sweep;

impl Sweep<'_> {
    /// False if it has not seen to all of `rows`.
    pub(super) async fn wake(&self, rows: Vec<Stored<Delivery>>) -> bool {
        let claimed = self.each(rows.iter().map(|row| self.claim(row)).collect()).await;
        let is_whole = claimed.len() == rows.len();
        self.services.wake(&claimed.into_iter().flatten().collect::<Vec<_>>(), 0).await;
        is_whole
    }

    /// Of overlapping sweeps, only the one that moves the row's due time sends a message.
    async fn claim(&self, row: &Stored<Delivery>) -> Result<Option<Delivery>> {
        let Some(swept) = row.swept(self.services.now()) else { return Ok(None) };
        if self.services.table.replace(row, &swept).await?.is_none() {
            return Ok(None);
        }
        let is_rescue = row.waiting().is_some_and(|waiting| waiting.queued);
        self.count(|report| *if is_rescue { &mut report.rescued } else { &mut report.woken } += 1);
        Ok(Some(swept))
    }
}
