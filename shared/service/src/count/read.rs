//! Reads the stored counts: as a series for one subscription, one account or all accounts, and as each account's usage.

use std::ops::Range;

use async_recursion::async_recursion as boxed;
use surehook_core::counts::hour::Hour;
use surehook_core::counts::series::{Interval, Series};
use surehook_core::counts::{Counts, Usage};
use surehook_core::timing::{CLOCK_SKEW, STRAGGLER_WAIT};
use surehook_core::value::ids::{AccountId, SubscriptionId, Tenant};
use surehook_core::value::time::Time;
use surehook_store::repo;

use crate::budget::ReadBudget;
use crate::caller::Caller;
use crate::context::Context;
use crate::failure::Result;
use crate::paging::ListPage;

/// The read budget of a series that is added up from single hours. It lasts for a year of two busy subscriptions.
const SERIES_UNITS: u64 = 2000;
const HOURS_PER_PAGE: usize = 1000;
/// The most items that a page of usage reads, over all its months.
const MONTHS_PER_PAGE: usize = 1000;

/// Which counts are wanted. [`Interval::covering`] says what the times mean.
#[derive(Debug, Clone, Copy, Default)]
pub struct SeriesRequest {
    pub since: Option<Time>,
    pub until: Option<Time>,
    pub interval: Interval,
}

/// A page of the accounts' usage.
pub struct UsagePage {
    pub accounts: ListPage<(AccountId, Usage), AccountId>,
    /// Up to when the counts reach.
    pub through: Time,
}

/// Returns the counts of the caller's account, or of its subscriptions that have had the id `subscription`.
///
/// The series begins no earlier than the account. If it would read too much, it ends early, as its `through` says.
#[boxed]
pub async fn of_account(
    caller: &Caller,
    request: SeriesRequest,
    subscription: Option<&SubscriptionId>,
) -> Result<Series> {
    let Caller { cx, account, .. } = caller;
    let SeriesRequest { since, until, interval } = request;
    let mut hours = interval.covering(since, until, cx.now())?;
    hours.start = hours.start.max(interval.start_of(Hour::of(account.created_at - CLOCK_SKEW))).min(hours.end);

    let mut through = counted_through(cx, Some(&account.tenant)).await?.unwrap_or(hours.start);
    let counted = if interval == Interval::Day && subscription.is_none() {
        repo::count_sums::days_of(&cx.table, account, &hours).await?
    } else {
        let (counted, unread_from) = read_hours(caller, &hours, subscription).await?;
        through = unread_from.map_or(through, |hour| interval.start_of(hour).min(through));
        counted
    };

    let series = Series::new(interval, hours, through, counted);
    if let Some(id) = subscription.filter(|_| series.total().deliveries == 0) {
        caller.subscription(id).await?;
    }
    Ok(series)
}

/// Returns the counts of each of `hours` that has any, and the hour at which the budget ran out, if it did.
async fn read_hours(
    caller: &Caller,
    hours: &Range<Hour>,
    subscription: Option<&SubscriptionId>,
) -> Result<(Vec<(Hour, Counts)>, Option<Hour>)> {
    let table = &caller.cx.table;
    let budget = ReadBudget::new(table, SERIES_UNITS);
    let mut query = repo::account_hours::list(table, &caller.account.tenant, hours).in_pages_of(HOURS_PER_PAGE);
    let items = budget.take(&mut query, usize::MAX).await?;

    let hours = items.into_iter().map(|item| item.record());
    let counted = Vec::from_iter(hours.map(|hour| (hour.hour, hour.counts(subscription))));
    let unread_from = counted.last().filter(|_| query.has_more()).map(|(last, _)| last.next());
    Ok((counted, unread_from))
}

/// Returns the counts of all accounts together, deleted ones included.
#[boxed]
pub async fn of_all_accounts(cx: &Context, SeriesRequest { since, until, interval }: SeriesRequest) -> Result<Series> {
    let hours = interval.covering(since, until, cx.now())?;
    let through = counted_through(cx, None).await?.unwrap_or(hours.start);
    let counted = repo::count_sums::totals(&cx.table, &hours).await?;
    Ok(Series::new(interval, hours, through, counted))
}

/// Returns the usage of up to `limit` accounts after `after`, in the order of their ids. `since` defaults to the start
/// of the month that ends with `until`.
#[boxed]
pub async fn usage(
    cx: &Context,
    since: Option<Time>,
    until: Option<Time>,
    after: Option<&AccountId>,
    limit: usize,
) -> Result<UsagePage> {
    let (hours, through) = counted_hours(cx, since, until).await?;
    let months = hours.start.months_until(hours.end).count().max(1);
    let limit = limit.min(MONTHS_PER_PAGE / months);
    let (items, next) = repo::count_sums::usage(&cx.table, &hours, after, limit).await?;
    Ok(UsagePage { accounts: ListPage { items, next }, through })
}

/// Returns the hours of a range of usage that are counted for all accounts, and up to when the counts reach.
pub(super) async fn counted_hours(
    cx: &Context,
    since: Option<Time>,
    until: Option<Time>,
) -> Result<(Range<Hour>, Time)> {
    let now = cx.now();
    let last_hour = Hour(Hour::at_or_after(until.unwrap_or(now).min(now)).0.saturating_sub(1));
    let since = since.unwrap_or(last_hour.first_of_month().start());
    let hours = Interval::Hour.covering(Some(since), until, now)?;
    let through = counted_through(cx, None).await?.unwrap_or(hours.start);
    Ok((hours.start..hours.end.min(through), through.start()))
}

/// Returns the first hour that is not counted yet for `tenant`, or for any account. Returns `None` while the hours from
/// before an upgrade are still being booked.
async fn counted_through(cx: &Context, tenant: Option<&Tenant>) -> Result<Option<Hour>> {
    // An hour that is booked in its last second takes a moment to show in the due index.
    let latest = Hour::of(cx.now() - STRAGGLER_WAIT);
    if !repo::migration::is_over(&cx.table, tenant).await? {
        return Ok(None);
    }
    let of_any_account = repo::uncounted_hours::earliest(&cx.table, latest).await?;
    let Some(tenant) = tenant.filter(|_| of_any_account < latest) else { return Ok(Some(of_any_account)) };

    let mut own = repo::account_hours::list(&cx.table, tenant, &(of_any_account..latest));
    let page = own.page().await?;
    let uncounted = page.iter().map(|item| item.record()).find(|hour| !hour.is_counted()).map(|hour| hour.hour);
    let unread = page.last().filter(|_| own.has_more()).map(|last| last.record().hour.next());
    Ok(Some(uncounted.or(unread).unwrap_or(latest)))
}
