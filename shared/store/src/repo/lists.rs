//! Reads, in either direction, the lists that are ordered by time: feed entries, rows, the entries of retries, and an
//! event's pointers.

use surehook_core::account::Account;
use surehook_core::delivery::Delivery;
use surehook_core::delivery::attempt_id::{AttemptPlace, RetryEntry};
use surehook_core::event::history::Pointer;
use surehook_core::event::{Event, FeedEntry};
use surehook_core::subscription::Subscription;
use surehook_core::value::ids::{Seq, Tag, Uid};
use surehook_core::value::time::Time;

use crate::db::value::Key;
use crate::error::Result;
use crate::keys::{event_partition, log_partition};
use crate::repo::history::{FEW_POINTERS, POINTER_PREFIX};
use crate::repo::{deliveries, feed, tags};
use crate::table::Table;
use crate::table::item::{Item, Stored};
use crate::table::query::RangeQuery;

/// Begins the sort key of a retry's entry. The entries lie in the log's partition but outside the range of its rows,
/// and are erased with the rows.
const RETRY_PREFIX: &str = "retry#";

/// Which part of a list to read.
#[derive(Clone, Copy)]
pub struct RangeRead {
    /// The earliest time, which is included.
    pub since: Time,
    /// The latest time, which is included.
    pub until: Time,
    pub descending: bool,
    /// The most items to return.
    pub limit: usize,
}

impl Item for RetryEntry {
    fn key(&self) -> Key {
        Key {
            pk: log_partition(&self.tenant, &self.delivery.subscription_uid, 0),
            sk: format!("{RETRY_PREFIX}{}", self.place),
        }
    }

    fn expires(&self) -> Option<Time> {
        Some(self.stored_until)
    }
}

async fn read<T: Item>(query: RangeQuery<'_, T>, past: Option<String>, range: RangeRead) -> Result<Vec<T>> {
    let mut query = query.in_order(range.descending).after(past).in_pages_of(range.limit);
    Ok(query.take(range.limit).await?.into_iter().map(Stored::into_inner).collect())
}

/// Reads the entries of the events that have `tag`, or else the entries of the whole feed.
pub async fn entries(
    table: &Table,
    account: &Account,
    tag: Option<&Tag>,
    past: Option<&Seq>,
    range: RangeRead,
) -> Result<Vec<FeedEntry>> {
    let RangeRead { since, until, .. } = range;
    let past = past.map(Seq::to_string);
    let Some(tag) = tag else {
        return read(feed::list(table, account, since, until, None), past, range).await;
    };
    let entries = read(tags::list(table, &account.tenant, tag, since, until, None), past, range).await?;
    Ok(entries.into_iter().map(|entry| entry.listed).collect())
}

/// Reads rows of the subscription's log.
pub async fn rows(
    table: &Table,
    subscription: &Subscription,
    past: Option<&Seq>,
    range: RangeRead,
) -> Result<Vec<Delivery>> {
    read(deliveries::log(table, subscription, range.since, range.until, None), past.map(Seq::to_string), range).await
}

/// Reads the entries of the subscription's retries.
pub async fn retries(
    table: &Table,
    subscription: &Subscription,
    past: Option<&AttemptPlace>,
    range: RangeRead,
) -> Result<Vec<RetryEntry>> {
    let from = format!("{RETRY_PREFIX}{}", Seq::first_at(range.since));
    let to = format!("{RETRY_PREFIX}{}~", Seq::last_at(range.until));
    let query = table.query(log_partition(&subscription.tenant, &subscription.uid, 0), from, to);
    read(query, past.map(|place| format!("{RETRY_PREFIX}{place}")), range).await
}

/// Returns all the pointers under the id of `event`, or `None` in the rare case that there are more than a few.
pub async fn pointers_if_few(table: &Table, event: &Event) -> Result<Option<Vec<Pointer>>> {
    let mut query =
        table.query_prefix(event_partition(&event.tenant, &event.id), POINTER_PREFIX).in_pages_of(FEW_POINTERS + 1);
    let found = query.take(FEW_POINTERS + 1).await?;
    Ok((found.len() <= FEW_POINTERS).then(|| found.into_iter().map(Stored::into_inner).collect()))
}

/// Reads the pointers under the id of `event` for one subscription, in the order of their requests. The list starts at
/// the request `from`, which is included.
pub async fn pointers(
    table: &Table,
    event: &Event,
    subscription: &Uid,
    from: Option<&Seq>,
    range: RangeRead,
) -> Result<Vec<Pointer>> {
    let mut first = Seq::first_at(range.since);
    let mut last = Seq::last_at(range.until);
    match from {
        Some(from) if range.descending => last = last.min(from.clone()),
        Some(from) => first = first.max(from.clone()),
        None => {}
    }
    let key = |request: Seq| format!("{POINTER_PREFIX}{subscription}#{request}");
    read(table.query(event_partition(&event.tenant, &event.id), key(first), key(last)), None, range).await
}
