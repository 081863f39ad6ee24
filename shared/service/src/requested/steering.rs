//! Retrying one waiting delivery now, and canceling one.

use surehook_core::delivery::Delivery;
use surehook_core::subscription::Subscription;
use surehook_store::table::Stored;

use crate::{Caller, Failure, Result, Services};

impl Services {
    /// Makes the next attempt of `row` due now. Returns the row if this call changed it, for the caller to wake.
    pub(crate) async fn bring_forward(&self, row: &Stored<Delivery>) -> surehook_store::Result<Option<Delivery>> {
        let Some(next) = row.brought_forward(self.now()).map(|next| row.changed_to(next)) else { return Ok(None) };
        Ok(self.table.save_step(&next).await?.then(|| next.into_inner()))
    }
}

impl Caller {
    /// `row` is as the log shows it.
    pub async fn retry(&self, subscription: &Stored<Subscription>, row: &Delivery) -> Result<Delivery> {
        if row.waiting().is_some() && row.brought_forward(self.services.now()).is_none() {
            return Ok(row.clone());
        }
        let stored = self.to_steer(subscription, row).await?;
        stored.waiting().ok_or_else(|| Failure::DeliveryFinished(row.id.clone()))?;
        let Some(due) = self.services.bring_forward(&stored).await? else { return Ok(stored.into_inner()) };
        self.services.wake(std::slice::from_ref(&due), 0).await;
        Ok(due)
    }

    /// `row` is as the log shows it. Canceling it twice is no error.
    pub async fn cancel(&self, subscription: &Stored<Subscription>, row: &Delivery) -> Result<Delivery> {
        if row.is_canceled() {
            return Ok(row.clone());
        }
        let event_until = self.account.retentions.end_for(row.event_seq.time());
        let cancel = |row: &mut Delivery| {
            if let Some(canceled) = row.after_cancel(&self.policy, self.services.now()) {
                *row = canceled.stored_as_long_as_event(event_until);
            }
        };
        let canceled = self.services.table.modify(&self.to_steer(subscription, row).await?, cancel).await?;
        let canceled = canceled.map(Stored::into_inner).filter(Delivery::is_canceled);
        canceled.ok_or_else(|| Failure::DeliveryFinished(row.id.clone()))
    }

    async fn to_steer(&self, subscription: &Stored<Subscription>, row: &Delivery) -> Result<Stored<Delivery>> {
        let finished = || Failure::DeliveryFinished(row.id.clone());
        row.waiting().ok_or_else(finished)?;
        self.services.expect_steering(subscription, &self.policy).await?;
        self.services.table.reload(row).await?.ok_or_else(finished)
    }
}
