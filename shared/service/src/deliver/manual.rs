//! Retrying one waiting delivery now, and canceling one.

use surehook_core::delivery::Delivery;
use surehook_core::delivery::step::{Keeping, Step};
use surehook_core::subscription::Subscription;
use surehook_store::table::item::Stored;

use crate::caller::Caller;
use crate::deliver::commit::Committer;
use crate::failure::{Failure, Result};

/// `row` is as the log shows it.
pub async fn retry(caller: &Caller, subscription: &Stored<Subscription>, row: &Delivery) -> Result<Delivery> {
    if row.waiting().is_some() && !row.can_be_retried_now(caller.cx.now()) {
        return Ok(row.clone());
    }
    let stored = read_waiting(caller, row).await?;
    stored.waiting().ok_or_else(|| Failure::DeliveryFinished(row.id.clone()))?;
    let committer = Committer::new(&caller.cx, std::slice::from_ref(subscription));
    let retried = committer.commit_step(&stored, Step::RetryNow { policy: &caller.policy }).await?;
    Ok(retried.unwrap_or(stored).into_inner())
}

/// `row` is as the log shows it. Canceling it twice is no error.
pub async fn cancel(caller: &Caller, subscription: &Stored<Subscription>, row: &Delivery) -> Result<Delivery> {
    if row.is_canceled() {
        return Ok(row.clone());
    }
    let keeping =
        Keeping { policy: &caller.policy, event_until: caller.account.retentions.end_for(row.event_seq.time()) };
    let committer = Committer::new(&caller.cx, std::slice::from_ref(subscription));
    let stored = vec![read_waiting(caller, row).await?];
    let after = committer.commit_until_won(stored, &|_| Some(Step::Cancel { keeping })).await?.pop();
    let canceled = after.map(Stored::into_inner).filter(Delivery::is_canceled);
    canceled.ok_or_else(|| Failure::DeliveryFinished(row.id.clone()))
}

/// Reads the stored row, unless the log shows it as finished.
async fn read_waiting(caller: &Caller, shown: &Delivery) -> Result<Stored<Delivery>> {
    let finished = || Failure::DeliveryFinished(shown.id.clone());
    shown.waiting().ok_or_else(finished)?;
    caller.cx.table.reload(shown).await?.ok_or_else(finished)
}
