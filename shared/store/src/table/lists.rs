//! Walks in either direction over what is ordered by time: events, rows, the entries of retries, and an event's
//! pointers.

use surehook_core::accounts::account::Account;
use surehook_core::deliveries::attempt_id::{AttemptPlace, RetryEntry};
use surehook_core::deliveries::delivery::Delivery;
use surehook_core::deliveries::event::{Event, FeedEntry};
use surehook_core::deliveries::history::Pointer;
use surehook_core::subscriptions::subscription::Subscription;
use surehook_core::values::ids::{Seq, Tag, Uid};
use surehook_core::values::time::Time;

use crate::db::value::Key;
use crate::error::Result;
use crate::table::Table;
use crate::table::deliveries::log_partition;
use crate::table::events::event_partition;
use crate::table::item::{Item, Stored};
use crate::table::walk::Walk;

/// It lies outside the range of the log's rows, and is erased with them.
const RETRY: &str = "retry#";
const POINTER: &str = "row#";
const FEW_POINTERS: usize = 25;

/// One read of a list.
#[derive(Clone, Copy)]
pub struct Stretch {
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

async fn read<T: Item>(walk: Walk<'_, T>, past: Option<String>, stretch: Stretch) -> Result<Vec<T>> {
    let mut walk = walk.in_order(stretch.descending).after(past).in_pages_of(stretch.most);
    Ok(walk.take(stretch.most).await?.into_iter().map(Stored::into_inner).collect())
}

/// From the list of `tag`, or else from the feed.
pub async fn entries(
    table: &Table,
    account: &Account,
    tag: Option<&Tag>,
    past: Option<&Seq>,
    stretch: Stretch,
) -> Result<Vec<FeedEntry>> {
    let (Stretch { since, until, .. }, past) = (stretch, past.map(Seq::to_string));
    let Some(tag) = tag else {
        return read(crate::table::feed::list(table, account, since, until, None), past, stretch).await;
    };
    let entries =
        read(crate::table::tags::list(table, &account.tenant, tag, since, until, None), past, stretch).await?;
    Ok(entries.into_iter().map(|entry| entry.listed).collect())
}

pub async fn rows(
    table: &Table,
    subscription: &Subscription,
    past: Option<&Seq>,
    stretch: Stretch,
) -> Result<Vec<Delivery>> {
    read(
        crate::table::deliveries::log(table, subscription, stretch.since, stretch.until, None),
        past.map(Seq::to_string),
        stretch,
    )
    .await
}

pub async fn retries(
    table: &Table,
    of: &Subscription,
    past: Option<&AttemptPlace>,
    stretch: Stretch,
) -> Result<Vec<RetryEntry>> {
    let (from, to) = (Seq::first_at(stretch.since), Seq::last_at(stretch.until));
    let walk = table.walk(log_partition(&of.tenant, &of.uid, 0), format!("{RETRY}{from}"), format!("{RETRY}{to}~"));
    read(walk, past.map(|place| format!("{RETRY}{place}")), stretch).await
}

/// All the pointers under the id of `event`, or `None` if there are more than a few. That is rare.
pub async fn pointers_if_few(table: &Table, event: &Event) -> Result<Option<Vec<Pointer>>> {
    let mut walk = table.walk_prefix(event_partition(&event.tenant, &event.id), POINTER).in_pages_of(FEW_POINTERS + 1);
    let found = walk.take(FEW_POINTERS + 1).await?;
    Ok((found.len() <= FEW_POINTERS).then(|| found.into_iter().map(Stored::into_inner).collect()))
}

/// The pointers under the id of `event` for one subscription, in the order of their requests. The request
/// `from` is included.
pub async fn pointers(
    table: &Table,
    event: &Event,
    subscription: &Uid,
    from: Option<&Seq>,
    stretch: Stretch,
) -> Result<Vec<Pointer>> {
    let (mut first, mut last) = (Seq::first_at(stretch.since), Seq::last_at(stretch.until));
    match from {
        Some(from) if stretch.descending => last = last.min(from.clone()),
        Some(from) => first = first.max(from.clone()),
        None => {}
    }
    let key = |request: Seq| format!("{POINTER}{subscription}#{request}");
    read(table.walk(event_partition(&event.tenant, &event.id), key(first), key(last)), None, stretch).await
}
