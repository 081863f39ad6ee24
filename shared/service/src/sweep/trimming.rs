//! Walks a subscription's log, closing what is past `maxWaiting` and removing what is past `keepFinished`.

use futures::future::try_join_all;
use surehook_core::account::Account;
use surehook_core::delivery::Delivery;
use surehook_core::subscription::Subscription;
use surehook_core::time::Time;
use surehook_core::trim::Pass;
use surehook_store::Result;
use surehook_store::table::Stored;

use super::run::Sweep;

impl Sweep<'_> {
    pub(super) async fn trim(&self, account: &Account, subscription: &Stored<Subscription>) -> Result<()> {
        let Some(trim) = &subscription.trim else { return Ok(()) };
        let (table, policy) = (&self.services.table, self.services.policy(account));
        let mut pass = Pass::new(subscription, &policy, trim.resume.as_ref(), self.services.now());
        let before = trim.resume.as_ref().map(|resume| &resume.before);
        let mut log = table.log(subscription, pass.reaches_back_to(), Time::MAX, before).in_pages_of(500);
        let mut stopped = None;
        while policy.bounds_the_log()
            && stopped.is_none()
            && let page = log.page().await?
            && let Some(last) = page.last().map(|row| row.id.clone())
        {
            let settled: Vec<_> = page.into_iter().map(|row| self.close(pass.close(&row), row.into_inner())).collect();
            let surplus: Vec<_> = try_join_all(settled).await?.into_iter().filter_map(|row| pass.keep(row)).collect();
            try_join_all(surplus.iter().map(|row| table.trim(row))).await?;
            self.count(|report| report.trimmed += surplus.len() as u64);
            stopped = self.deadline.has_passed().then_some(last);
        }
        table.modify(subscription, |subscription| subscription.trimmed(&pass, stopped.clone())).await.map(drop)
    }

    /// The row as it then stands. If an attempt wins the race, the next pass sees to it.
    async fn close(&self, closed: Option<Delivery>, row: Delivery) -> Result<Delivery> {
        match closed {
            Some(closed) if self.services.table.step(&closed).await? => {
                self.count(|report| report.closed += 1);
                Ok(closed)
            }
            _ => Ok(row),
        }
    }
}
