//! Counting a subscription's deliveries.

use surehook_core::deliveries::delivery::{Delivery, Status};
use surehook_core::deliveries::standing::Standing;
use surehook_core::subscriptions::subscription::Subscription;
use surehook_core::values::ids::SubscriptionId;
use surehook_core::values::time::{Time, seconds};
use surehook_store::clock::Deadline;

use crate::caller::Caller;
use crate::failure::{Failure, Result};
use crate::reading::log::{MAX_EXAMINED, ROWS_AT_ONCE};
use crate::reading::paging::Window;

#[derive(Clone, Copy, Default)]
pub struct Stats {
    pub delivered: u64,
    pub failed: u64,
    pub pending: u64,
    /// Those of the failed that were canceled, and those of the pending that have had an attempt.
    pub canceled: u64,
    pub retrying: u64,
    /// Set if there were too many rows to read. It has counted exactly those that were created after this moment.
    pub truncated_at: Option<Time>,
    /// Whether rows that were created in the range may have left the log, by retention or by a trim.
    pub reaches_past_log: bool,
}

impl Stats {
    pub fn is_truncated(&self) -> bool {
        self.truncated_at.is_some() || self.reaches_past_log
    }

    fn add(&mut self, row: &Delivery) {
        match row.status() {
            Status::Delivered => self.delivered += 1,
            Status::Failed => self.failed += 1,
            Status::Pending => self.pending += 1,
        }
        self.canceled += u64::from(row.standing() == Standing::Canceled);
        self.retrying += u64::from(row.standing() == Standing::Retrying);
    }
}

impl Caller {
    /// Of the rows that the log shows, created from `since` to `until`. It counts the newest first.
    pub async fn stats(&self, id: &SubscriptionId, since: Option<Time>, until: Option<Time>) -> Result<Stats> {
        let window = Window { since: since.unwrap_or(Time::MIN), until: until.unwrap_or(Time::MAX) };
        if window.until < window.since {
            return Err(Failure::invalid("until", "is before since; swap them"));
        }
        let subscription = self.subscription(id).await?;
        let budget = self.read_budget();
        let stats = self.count_log(&subscription, window, |rows| rows >= MAX_EXAMINED || budget.is_spent()).await?;
        // Without `since`, the question is what the log holds.
        let reaches_past_log = since.is_some() && self.may_have_lost_rows(&subscription, window).await?;
        Ok(Stats { reaches_past_log, ..stats })
    }

    /// [`stats`](Self::stats) for a client that cannot ask for the rest. An account counts as far as its budget goes,
    /// and the operator for some seconds.
    pub async fn stats_at_once(&self, subscription: &Subscription, window: Window) -> Result<Stats> {
        let budget = self.read_budget();
        let deadline = Deadline::after(seconds(8));
        let must_stop = |_| if self.meter.is_some() { budget.is_spent() } else { deadline.has_passed() };
        let stats = self.count_log(subscription, window, must_stop).await?;
        Ok(Stats { reaches_past_log: self.may_have_lost_rows(subscription, window).await?, ..stats })
    }

    /// `must_stop` gets the number of rows so far. The count then ends between two milliseconds, because the next
    /// one is asked for by a time.
    async fn count_log(
        &self,
        subscription: &Subscription,
        Window { since, until }: Window,
        must_stop: impl Fn(usize) -> bool,
    ) -> Result<Stats> {
        let now = self.services.now();
        let mut walk = self.services.table.log(subscription, since, until, None).in_pages_of(ROWS_AT_ONCE);
        let mut stats = Stats::default();
        let mut up_to_this_millisecond = None;
        let mut previous = None;
        let mut examined = 0;
        while let Some(row) = walk.next().await? {
            let created_at = row.created_at();
            if previous.is_some_and(|previous| previous != created_at) {
                up_to_this_millisecond = Some(Stats { truncated_at: Some(created_at), ..stats });
            }
            if let Some(part) = up_to_this_millisecond
                && must_stop(examined)
            {
                return Ok(part);
            }
            if let Some(row) = row.into_inner().as_logged(subscription, &self.policy, now) {
                stats.add(&row);
            }
            previous = Some(created_at);
            examined += 1;
        }
        Ok(stats)
    }

    async fn may_have_lost_rows(&self, subscription: &Subscription, window: Window) -> Result<bool> {
        let now = self.services.now();
        let since = window.since.max(subscription.created_at);
        if window.until < since {
            return Ok(false);
        }
        if since + self.policy.retention() <= now || self.account.retentions.has_gap_since(since, now) {
            return Ok(true);
        }
        let Some(keep) = self.policy.keep_finished else { return Ok(false) };
        Ok(self.services.table.tally(subscription, &self.policy, now).await?.may_have_trimmed_since(since, keep))
    }
}
