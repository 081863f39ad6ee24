//! Sends the message for each delivery that is about to fall due, or whose message seems lost.

use futures::future::try_join_all;
use surehook_core::delivery::Delivery;
use surehook_core::subscription::Subscription;
use surehook_store::Result;
use surehook_store::table::Stored;

use super::run::Sweep;

impl Sweep<'_> {
    /// False if it has not seen to all of `rows`.
    pub(super) async fn wake(&self, rows: Vec<Stored<Delivery>>) -> bool {
        let claimed = self.each(rows.iter().map(|row| self.claim(row)).collect()).await;
        let is_whole = claimed.len() == rows.len();
        let claimed: Vec<Delivery> = claimed.into_iter().flatten().collect();
        self.services.wake(&claimed, 0).await;
        self.checked(self.widen_gaps(&claimed).await);
        is_whole
    }

    /// No sender has seen a row that is stuck in the queue, and one may have failed to note a retry.
    async fn widen_gaps(&self, rows: &[Delivery]) -> Result<()> {
        let (table, now) = (&self.services.table, self.services.now());
        let widen = |subscription: &mut Subscription| {
            let uid = subscription.uid.clone();
            let own = rows.iter().filter(|row| row.id.subscription == uid);
            own.for_each(|row| subscription.widen_gap_for(row, false, now));
        };
        let subscriptions = table.subscriptions_of(rows).await?;
        try_join_all(subscriptions.iter().map(|one| table.modify(one, widen)).collect::<Vec<_>>()).await.map(drop)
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
