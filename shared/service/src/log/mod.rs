//! Reading the delivery log.

mod attempt_reader;
pub mod attempts;
pub mod events;
pub mod feed;
pub mod outcomes;
pub mod sequel;
pub mod standings;
pub mod stats;
pub mod tags;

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
use crate::paging::Page;

/// A page ends after looking at this many items, however few of them passed its filters.
pub(crate) const MAX_EXAMINED: usize = 2000;

/// For a long walk over a log. One such read is a step of a budget, so it must not be much larger.
pub(crate) const ROWS_AT_ONCE: usize = 251;

#[derive(Default)]
pub struct LogQuery {
    /// `None` for all of the account's.
    pub subscription: Option<SubscriptionId>,
    pub status: Option<Status>,
    pub kind: Option<TypePattern>,
    /// Created at or after.
    pub since: Option<Time>,
    /// Created at or before.
    pub until: Option<Time>,
    /// The `next` of the page before.
    pub cursor: Option<DeliveryId>,
    pub limit: usize,
}

impl LogQuery {
    fn lets_through(&self, row: &Delivery) -> bool {
        self.status.is_none_or(|status| status == row.status())
            && self.kind.as_ref().is_none_or(|kind| kind.matches(&row.kind))
    }
}

/// Newest first.
pub type LogPage = Page<Delivery, DeliveryId>;

pub struct EventLog {
    pub page: LogPage,
    /// The subscriptions that were off when the event was published.
    pub skipped: Vec<SubscriptionId>,
}

/// Reads one subscription's log, one row ahead.
struct LogReader<'a> {
    subscription: &'a Subscription,
    rows_query: RangeQuery<'a, Delivery>,
    next_row: Option<Stored<Delivery>>,
}

impl LogReader<'_> {
    fn next_id(&self) -> Option<&DeliveryId> {
        self.next_row.as_ref().map(|row| &row.id)
    }
}

/// Merges the subscriptions' logs, newest first.
pub async fn page(caller: &Caller, query: &LogQuery) -> Result<LogPage> {
    let subscriptions = match &query.subscription {
        Some(id) => vec![caller.subscription(id).await?],
        None => caller.subscriptions().await?,
    };
    let (since, until) = (query.since.unwrap_or(Time::MIN), query.until.unwrap_or(Time::MAX));
    let budget = caller.read_budget();
    let expected = if query.status.is_some() || query.kind.is_some() { 200 } else { query.limit };
    let size = (2 * expected / subscriptions.len().max(1)).min(expected) + 1;
    let open = |subscription| {
        let mut rows_query = repo::deliveries::log(&caller.cx.table, subscription, since, until, query.cursor.as_ref())
            .in_pages_of(size);
        async move { rows_query.next().await.map(|next_row| LogReader { subscription, rows_query, next_row }) }
    };
    let opening: Vec<_> = subscriptions.iter().map(|subscription| open(&**subscription)).collect();
    let mut readers = try_join_all(opening).await?;

    let (now, mut rows, mut last, mut examined) = (caller.cx.now(), Vec::new(), None, 0);
    while let Some(reader) = readers.iter_mut().max_by(|a, b| a.next_id().cmp(&b.next_id()))
        && let Some(row) = reader.next_row.take()
    {
        if rows.len() == query.limit || examined == MAX_EXAMINED {
            return Ok(Page { items: rows, next: last });
        }
        (last, examined) = (Some(row.id.clone()), examined + 1);
        let shown = row.into_inner().as_logged(reader.subscription, &caller.policy, now);
        rows.extend(shown.filter(|row| query.lets_through(row)));
        if !budget.allows(&reader.rows_query) {
            return Ok(Page { items: rows, next: last });
        }
        reader.next_row = reader.rows_query.next().await?;
    }
    Ok(Page { items: rows, next: None })
}

/// Those of `rows` that the logs of `subscriptions` show, as they show them.
pub(crate) fn shown_among(
    caller: &Caller,
    rows: impl IntoIterator<Item = Delivery>,
    subscriptions: &[Stored<Subscription>],
) -> Vec<Delivery> {
    let shown = |row: Delivery| {
        let subscription = subscriptions.iter().find(|one| one.uid == row.id.subscription)?;
        row.as_logged(subscription, &caller.policy, caller.cx.now())
    };
    rows.into_iter().filter_map(shown).collect()
}

/// A row as the log shows it, with its subscription.
pub async fn delivery(caller: &Caller, id: &DeliveryId) -> Result<(Stored<Subscription>, Delivery)> {
    let (table, missing) = (&caller.cx.table, || Failure::NoDelivery(id.clone()));
    let row = repo::deliveries::get(table, &caller.account.tenant, id).await?.ok_or_else(missing)?;
    let subscription = repo::subscriptions::get(table, &row.tenant, &row.subscription).await?;
    let subscription = subscription.filter(|found| found.uid == id.subscription).ok_or_else(missing)?;
    let row = row.into_inner().as_logged(&subscription, &caller.policy, caller.cx.now()).ok_or_else(missing)?;
    Ok((subscription, row))
}

/// A row that the log gives may hold only its last attempts.
pub async fn with_all_attempts(caller: &Caller, row: Delivery) -> Result<Delivery> {
    Ok(repo::archives::with_all_attempts(&caller.cx.table, row).await?)
}

/// The event that `row` carries, and not a later one that took its id.
pub async fn event_of(caller: &Caller, row: &Delivery) -> Result<Event> {
    let event = Some(caller.event(&row.event).await?).filter(|event| event.seq == row.event_seq);
    event.ok_or_else(|| Failure::NoEvent(row.event.clone()))
}

/// The deliveries of one event.
pub async fn of_event(caller: &Caller, id: &EventId, cursor: Option<&DeliveryId>, limit: usize) -> Result<EventLog> {
    let (table, tenant, now) = (&caller.cx.table, &caller.account.tenant, caller.cx.now());
    let subscriptions = caller.subscriptions().await?;
    let uids: Vec<&Uid> = subscriptions.iter().map(|one| &one.uid).collect();
    let history = repo::history::partial(table, tenant, id, &uids, cursor, limit + 1).await?;
    let history = history.ok_or_else(|| Failure::NoEvent(id.clone()))?;

    let (mut ids, next) = history.page(&uids, cursor, limit);
    ids.sort_by(|a, b| b.cmp(a));
    let rows = repo::deliveries::get_all(table, tenant, &ids).await?.into_iter().map(Stored::into_inner);
    let rows = shown_among(caller, rows, &subscriptions);
    if rows.is_empty() && !history.event.is_retained(&caller.policy, now) {
        return Err(Failure::NoEvent(id.clone()));
    }
    let skipped = subscriptions.iter().filter(|one| history.event.was_missed_by(&one.uid));
    Ok(EventLog { page: Page { items: rows, next }, skipped: skipped.map(|one| one.id.clone()).collect() })
}
