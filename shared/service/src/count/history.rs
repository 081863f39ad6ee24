//! Books the hours that functions of an earlier format have left in an account's feed and logs.

use futures::future::try_join_all;
use surehook_core::account::Account;
use surehook_core::counts::account_hour::Booking;
use surehook_core::counts::hour::Hour;
use surehook_core::subscription::Subscription;
use surehook_core::value::time::Time;
use surehook_store::error::Result;
use surehook_store::repo;
use surehook_store::repo::lists::RangeRead;

use crate::context::Context;

const HOURS_PER_SLICE: usize = 24;

/// Books the first few hours from `from` on that have any event or row. Returns the hour at which to go on, or `None`
/// after the last.
pub(crate) async fn book_hours(cx: &Context, account: &Account, mut from: Hour) -> Result<Option<Hour>> {
    let subscriptions = repo::subscriptions::list_readable(&cx.table, &account.tenant).await?;
    for _ in 0..HOURS_PER_SLICE {
        let in_logs = subscriptions.iter().map(|subscription| first_in_log(cx, subscription, from));
        let (in_feed, in_logs) =
            tokio::try_join!(first_in_feed(cx, account, from), try_join_all(Vec::from_iter(in_logs)))?;
        let Some(hour) = in_logs.iter().chain([&in_feed]).flatten().min().copied() else { return Ok(None) };

        let with_rows = subscriptions.iter().zip(&in_logs).filter(|(_, first)| **first == Some(hour));
        let logs = with_rows.map(|(subscription, _)| (subscription.uid.clone(), subscription.id.clone())).collect();
        let booking = Booking { hour, logs, is_sharded: account.may_be_sharded_in(hour) };
        // The rows are stored already, so the booking need not keep the logs open past the hour's end.
        repo::account_hours::book(&cx.table, &account.tenant, &account.id, &booking, hour.end()).await?;
        from = hour.next();
    }
    Ok(Some(from))
}

async fn first_in_feed(cx: &Context, account: &Account, from: Hour) -> Result<Option<Hour>> {
    let first = repo::feed::list(&cx.table, account, from.start(), cx.now(), None).in_pages_of(1).next().await?;
    Ok(first.map(|entry| Hour::of(entry.position.time())))
}

async fn first_in_log(cx: &Context, subscription: &Subscription, from: Hour) -> Result<Option<Hour>> {
    let range = RangeRead { since: from.start(), until: Time::MAX, descending: false, limit: 1 };
    let first = repo::lists::rows(&cx.table, subscription, None, range).await?.pop();
    Ok(first.map(|row| Hour::of(row.created_at())))
}
