//! Reading what happened: an account's events, their deliveries, and the attempts of those.
//!
//! Each subscription has a *log*, with one *row* for each delivery. A row is shown as [`Delivery::as_logged`] gives it,
//! so a row that can no longer be sent looks closed, and a row past retention is left out. An event's first delivery
//! has the event's own seq. Its resends are found through the *pointers* that are stored beside the event.
//!
//! This module lists rows. The others list or sum up:
//!
//! - events: [`feed`] for a client that follows them, [`events`] by time, and [`tags`] by tag
//! - attempts: [`attempts`]
//! - how an event stands at a subscription: [`standings`] and [`outcomes`]
//! - what followed a failed delivery: [`sequel`]
//! - counts of a log's rows: [`stats`]

mod attempt_reader;
pub mod attempts;
pub mod events;
pub mod feed;
pub mod outcomes;
pub mod sequel;
pub mod standings;
pub mod stats;
pub mod tags;

use async_recursion::async_recursion as boxed;
use futures::future::try_join_all;
use surehook_core::delivery::{Delivery, Status};
use surehook_core::event::Event;
use surehook_core::subscription::Subscription;
use surehook_core::subscription::matching::TypePattern;
use surehook_core::value::ids::{DeliveryId, EventId, SubscriptionId, Uid};
use surehook_core::value::time::Time;
use surehook_store::repo;
use surehook_store::table::item::Stored;
use surehook_store::table::query::RangeQuery;

use crate::caller::Caller;
use crate::failure::{Failure, Result};
use crate::paging::ListPage;

/// A page ends after examining this many items, however few of them passed its filters.
pub(crate) const MAX_EXAMINED: usize = 2000;

/// How many rows each read fetches in a long query of a log. A budget is checked only between reads, so this must not
/// be much larger.
pub(crate) const ROWS_PER_READ: usize = 251;

/// How many items a page with a filter expects to examine. It sets the size of the page's reads.
const EXPECTED_WITH_FILTER: usize = 200;

/// Which rows of the log are wanted.
#[derive(Default)]
pub struct DeliveryQuery {
    /// The subscription whose log is read, or `None` for the logs of all the account's subscriptions.
    pub subscription: Option<SubscriptionId>,
    pub status: Option<Status>,
    pub kind: Option<TypePattern>,
    /// Only rows that were created at or after this time.
    pub since: Option<Time>,
    /// Only rows that were created at or before this time.
    pub until: Option<Time>,
    /// The `next` of the page before.
    pub cursor: Option<DeliveryId>,
    pub limit: usize,
}

impl DeliveryQuery {
    fn matches(&self, row: &Delivery) -> bool {
        self.status.is_none_or(|status| status == row.status())
            && self.kind.as_ref().is_none_or(|kind| kind.matches(&row.kind))
    }
}

/// A page of rows, newest first.
pub type LogPage = ListPage<Delivery, DeliveryId>;

/// The deliveries of one event.
pub struct EventLog {
    pub page: LogPage,
    /// The subscriptions that were off when the event was published.
    pub skipped: Vec<SubscriptionId>,
}

/// Reads one subscription's log, one row ahead.
struct LogReader<'a> {
    subscription: &'a Subscription,
    rows_query: RangeQuery<'a, Delivery>,
    /// The newest row that has not been taken yet, or `None` at the end of the log.
    next_row: Option<Stored<Delivery>>,
}

impl LogReader<'_> {
    fn next_id(&self) -> Option<&DeliveryId> {
        self.next_row.as_ref().map(|row| &row.id)
    }
}

/// Returns a page of the rows that match `query`, newest first. The logs of several subscriptions are merged.
#[boxed]
pub async fn page(caller: &Caller, query: &DeliveryQuery) -> Result<LogPage> {
    let subscriptions = match &query.subscription {
        Some(id) => vec![caller.subscription(id).await?],
        None => caller.subscriptions().await?,
    };
    let since = query.since.unwrap_or(Time::MIN);
    let until = query.until.unwrap_or(Time::MAX);
    let budget = caller.read_budget();

    // Each log is read in pages of twice its even share of the expected rows, but of no more than all of them.
    let has_filter = query.status.is_some() || query.kind.is_some();
    let expected_rows = if has_filter { EXPECTED_WITH_FILTER } else { query.limit };
    let rows_per_read = (2 * expected_rows / subscriptions.len().max(1)).min(expected_rows) + 1;
    let open = |subscription| {
        let mut rows_query = repo::deliveries::log(&caller.cx.table, subscription, since, until, query.cursor.as_ref())
            .in_pages_of(rows_per_read);
        async move { rows_query.next().await.map(|next_row| LogReader { subscription, rows_query, next_row }) }
    };
    let opening: Vec<_> = subscriptions.iter().map(|subscription| open(&**subscription)).collect();
    let mut readers = try_join_all(opening).await?;

    let now = caller.cx.now();
    let mut rows = Vec::new();
    let mut last_examined = None;
    let mut examined = 0;
    while let Some(reader) = readers.iter_mut().max_by(|a, b| a.next_id().cmp(&b.next_id()))
        && let Some(row) = reader.next_row.take()
    {
        if rows.len() == query.limit || examined == MAX_EXAMINED {
            return Ok(ListPage { items: rows, next: last_examined });
        }
        last_examined = Some(row.id.clone());
        examined += 1;
        if let Some(row) = row.into_inner().as_logged(reader.subscription, &caller.policy, now)
            && query.matches(&row)
        {
            rows.push(row);
        }

        if !budget.allows(&reader.rows_query) {
            return Ok(ListPage { items: rows, next: last_examined });
        }
        reader.next_row = reader.rows_query.next().await?;
    }
    Ok(ListPage { items: rows, next: None })
}

/// Returns `rows` as the log shows them. It leaves out a row that is past retention, or that belongs to none of
/// `subscriptions`.
pub(crate) fn shown_among(
    caller: &Caller,
    rows: impl IntoIterator<Item = Delivery>,
    subscriptions: &[Stored<Subscription>],
) -> Vec<Delivery> {
    let shown = |row: Delivery| {
        let subscription = subscriptions.iter().find(|subscription| subscription.uid == row.id.subscription_uid)?;
        row.as_logged(subscription, &caller.policy, caller.cx.now())
    };
    rows.into_iter().filter_map(shown).collect()
}

/// Reads one row as the log shows it, with its subscription.
#[boxed]
pub async fn delivery(caller: &Caller, id: &DeliveryId) -> Result<(Stored<Subscription>, Delivery)> {
    let table = &caller.cx.table;
    let not_found = || Failure::NoDelivery(id.clone());
    let row = repo::deliveries::get(table, &caller.account.tenant, id).await?.ok_or_else(not_found)?;

    // The row's subscription may have been deleted, and its id given to a new subscription with another uid.
    let subscription = repo::subscriptions::get(table, &row.tenant, &row.subscription).await?;
    let subscription = subscription.filter(|found| found.uid == id.subscription_uid).ok_or_else(not_found)?;
    let row = row.into_inner().as_logged(&subscription, &caller.policy, caller.cx.now()).ok_or_else(not_found)?;
    Ok((subscription, row))
}

/// Adds a row's archived attempts to it. A row as it is stored may hold only its last attempts.
#[boxed]
pub async fn with_all_attempts(caller: &Caller, row: Delivery) -> Result<Delivery> {
    Ok(repo::archives::with_all_attempts(&caller.cx.table, row).await?)
}

/// Reads the event that `row` delivers. Fails if that event is gone, even if a later event has taken its id.
#[boxed]
pub async fn event_of(caller: &Caller, row: &Delivery) -> Result<Event> {
    let event = caller.event(&row.event).await?;
    if event.seq == row.event_seq { Ok(event) } else { Err(Failure::NoEvent(row.event.clone())) }
}

/// Returns a page of the deliveries of one event, newest first.
#[boxed]
pub async fn of_event(caller: &Caller, id: &EventId, cursor: Option<&DeliveryId>, limit: usize) -> Result<EventLog> {
    let table = &caller.cx.table;
    let tenant = &caller.account.tenant;
    let now = caller.cx.now();
    let subscriptions = caller.subscriptions().await?;
    let uids: Vec<&Uid> = subscriptions.iter().map(|subscription| &subscription.uid).collect();
    let history = repo::history::with_latest_pointers(table, tenant, id, &uids, cursor, limit + 1).await?;
    let history = history.ok_or_else(|| Failure::NoEvent(id.clone()))?;

    let (mut ids, next) = history.page(&uids, cursor, limit);
    ids.sort_by(|a, b| b.cmp(a));
    let rows = repo::deliveries::get_all(table, tenant, &ids).await?.into_iter().map(Stored::into_inner);
    let rows = shown_among(caller, rows, &subscriptions);
    if rows.is_empty() && !history.event.is_retained(&caller.policy, now) {
        return Err(Failure::NoEvent(id.clone()));
    }

    let skipped = subscriptions
        .iter()
        .filter(|subscription| history.event.was_missed_by(&subscription.uid))
        .map(|subscription| subscription.id.clone())
        .collect();
    Ok(EventLog { page: ListPage { items: rows, next }, skipped })
}
