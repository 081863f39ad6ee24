//! Walks in either direction over what is ordered by time: events, rows, the entries of retries, and an event's
//! pointers.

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
use crate::repo::{deliveries, feed, tags};
use crate::table::Table;
use crate::table::item::{Item, Stored};
use crate::table::query::RangeQuery;

/// It lies outside the range of the log's rows, and is erased with them.
const RETRY: &str = "retry#";
const POINTER: &str = "row#";
const FEW_POINTERS: usize = 25;

/// One read of a list.
#[derive(Clone, Copy)]
pub struct RangeRead {
    /// Both are included.
    pub since: Time,
    pub until: Time,
    pub descending: bool,
    pub most: usize,
}

impl Item for RetryEntry {
    fn key(&self) -> Key {
        Key { pk: log_partition(&self.tenant, &self.delivery.subscription, 0), sk: format!("{RETRY}{}", self.place) }
    }

    fn expires(&self) -> Option<Time> {
        Some(self.stored_until)
    }
}

async fn read<T: Item>(query: RangeQuery<'_, T>, past: Option<String>, range: RangeRead) -> Result<Vec<T>> {
    let mut query = query.in_order(range.descending).after(past).in_pages_of(range.most);
    Ok(query.take(range.most).await?.into_iter().map(Stored::into_inner).collect())
}

/// From the list of `tag`, or else from the feed.
pub async fn entries(
    table: &Table,
    account: &Account,
    tag: Option<&Tag>,
    past: Option<&Seq>,
    range: RangeRead,
) -> Result<Vec<FeedEntry>> {
    let (RangeRead { since, until, .. }, past) = (range, past.map(Seq::to_string));
    let Some(tag) = tag else {
        return read(feed::list(table, account, since, until, None), past, range).await;
    };
    let entries = read(tags::list(table, &account.tenant, tag, since, until, None), past, range).await?;
    Ok(entries.into_iter().map(|entry| entry.listed).collect())
}

pub async fn rows(
    table: &Table,
    subscription: &Subscription,
    past: Option<&Seq>,
    range: RangeRead,
) -> Result<Vec<Delivery>> {
    read(deliveries::log(table, subscription, range.since, range.until, None), past.map(Seq::to_string), range).await
}

pub async fn retries(
    table: &Table,
    of: &Subscription,
    past: Option<&AttemptPlace>,
    range: RangeRead,
) -> Result<Vec<RetryEntry>> {
    let (from, to) = (Seq::first_at(range.since), Seq::last_at(range.until));
    let query = table.query(log_partition(&of.tenant, &of.uid, 0), format!("{RETRY}{from}"), format!("{RETRY}{to}~"));
    read(query, past.map(|place| format!("{RETRY}{place}")), range).await
}

/// All the pointers under the id of `event`, or `None` if there are more than a few. That is rare.
pub async fn pointers_if_few(table: &Table, event: &Event) -> Result<Option<Vec<Pointer>>> {
    let mut query =
        table.query_prefix(event_partition(&event.tenant, &event.id), POINTER).in_pages_of(FEW_POINTERS + 1);
    let found = query.take(FEW_POINTERS + 1).await?;
    Ok((found.len() <= FEW_POINTERS).then(|| found.into_iter().map(Stored::into_inner).collect()))
}

/// The pointers under the id of `event` for one subscription, in the order of their requests. The request
/// `from` is included.
pub async fn pointers(
    table: &Table,
    event: &Event,
    subscription: &Uid,
    from: Option<&Seq>,
    range: RangeRead,
) -> Result<Vec<Pointer>> {
    let (mut first, mut last) = (Seq::first_at(range.since), Seq::last_at(range.until));
    match from {
        Some(from) if range.descending => last = last.min(from.clone()),
        Some(from) => first = first.max(from.clone()),
        None => {}
    }
    let key = |request: Seq| format!("{POINTER}{subscription}#{request}");
    read(table.query(event_partition(&event.tenant, &event.id), key(first), key(last)), None, range).await
}
