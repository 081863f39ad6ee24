//! Counting a subscription's deliveries.

use std::time::Duration;

use async_recursion::async_recursion as boxed;
use surehook_core::delivery::standing::Standing;
use surehook_core::delivery::{Delivery, Status};
use surehook_core::subscription::Subscription;
use surehook_core::value::ids::SubscriptionId;
use surehook_core::value::time::{Time, seconds};
use surehook_store::clock::Deadline;
use surehook_store::repo;

use crate::caller::Caller;
use crate::failure::{Failure, Result};
use crate::log::{MAX_EXAMINED, ROWS_PER_READ};
use crate::paging::TimeRange;

/// How long [`count_without_paging`] goes on for the operator, who has no read budget there.
const OPERATOR_COUNT_TIME: Duration = seconds(8);

/// Counts of a subscription's deliveries within a range of time.
#[derive(Clone, Copy, Default)]
pub struct Stats {
    pub delivered: u64,
    pub failed: u64,
    pub pending: u64,
    /// How many of the failed deliveries were canceled.
    pub canceled: u64,
    /// How many of the pending deliveries have had an attempt.
    pub retrying: u64,
    /// Set if there were too many rows to read. The counts then cover exactly the rows that were created after this
    /// time.
    pub truncated_at: Option<Time>,
    /// Whether rows that were created in the range may have left the log, by retention or by a trim.
    pub reaches_past_log: bool,
}

impl Stats {
    /// Whether the counts may leave out deliveries of the range.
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

/// Counts the rows that the log shows and that were created from `since` to `until`. It counts the newest first, and
/// stops early if there are too many.
#[boxed]
pub async fn count(caller: &Caller, id: &SubscriptionId, since: Option<Time>, until: Option<Time>) -> Result<Stats> {
    let window = TimeRange { since: since.unwrap_or(Time::MIN), until: until.unwrap_or(Time::MAX) };
    if window.until < window.since {
        return Err(Failure::invalid("until", "is before since; swap them"));
    }

    let subscription = caller.subscription(id).await?;
    let budget = caller.read_budget();
    let stats = count_log(caller, &subscription, window, |rows| rows >= MAX_EXAMINED || budget.is_spent()).await?;

    // Without `since`, the caller asks only about the rows that the log still holds.
    let reaches_past_log = since.is_some() && may_have_lost_rows(caller, &subscription, window).await?;
    Ok(Stats { reaches_past_log, ..stats })
}

/// Counts as [`count`] does, but goes further, for a client that cannot ask for the rest. An account counts until its
/// read budget is spent, and the operator for some seconds.
#[boxed]
pub async fn count_without_paging(caller: &Caller, subscription: &Subscription, window: TimeRange) -> Result<Stats> {
    let budget = caller.read_budget();
    let deadline = Deadline::after(OPERATOR_COUNT_TIME);
    let must_stop = |_| if caller.limiter.is_some() { budget.is_spent() } else { deadline.has_passed() };
    let stats = count_log(caller, subscription, window, must_stop).await?;
    Ok(Stats { reaches_past_log: may_have_lost_rows(caller, subscription, window).await?, ..stats })
}

/// Counts the rows within the range, newest first, until `must_stop` says so. `must_stop` gets the number of rows that
/// have been examined.
///
/// A count that stops early covers only whole milliseconds, because a client asks for the rest by a time.
async fn count_log(
    caller: &Caller,
    subscription: &Subscription,
    TimeRange { since, until }: TimeRange,
    must_stop: impl Fn(usize) -> bool,
) -> Result<Stats> {
    let now = caller.cx.now();
    let mut query =
        repo::deliveries::log(&caller.cx.table, subscription, since, until, None).in_pages_of(ROWS_PER_READ);
    let mut stats = Stats::default();
    // The counts without the rows of the millisecond that is being read.
    let mut whole_milliseconds = None;
    let mut previous_time = None;
    let mut examined = 0;
    while let Some(row) = query.next().await? {
        let created_at = row.created_at();
        if previous_time.is_some_and(|previous_time| previous_time != created_at) {
            whole_milliseconds = Some(Stats { truncated_at: Some(created_at), ..stats });
        }
        if let Some(truncated) = whole_milliseconds
            && must_stop(examined)
        {
            return Ok(truncated);
        }

        if let Some(row) = row.into_inner().as_logged(subscription, &caller.policy, now) {
            stats.add(&row);
        }
        previous_time = Some(created_at);
        examined += 1;
    }
    Ok(stats)
}

/// Whether rows that were created within `window` may have left the log, by retention or by a trim.
async fn may_have_lost_rows(caller: &Caller, subscription: &Subscription, window: TimeRange) -> Result<bool> {
    let now = caller.cx.now();
    let since = window.since.max(subscription.created_at);
    if window.until < since {
        return Ok(false);
    }

    let is_past_retention = since + caller.policy.retention() <= now;
    if is_past_retention || caller.account.retentions.may_have_expired_since(since, now) {
        return Ok(true);
    }

    let Some(keep) = caller.policy.keep_finished else { return Ok(false) };
    let tally = repo::tallies::get(&caller.cx.table, subscription, &caller.policy, now).await?;
    Ok(tally.may_have_trimmed_since(since, keep))
}
