//! Reading the delivery log.

use std::collections::{HashMap, HashSet};

use futures::future::try_join_all;
use surehook_core::deliveries::delivery::{Delivery, Status};
use surehook_core::deliveries::event::Event;
use surehook_core::deliveries::history::Pointer;
use surehook_core::subscriptions::matching::TypePattern;
use surehook_core::subscriptions::subscription::Subscription;
use surehook_core::values::ids::{DeliveryId, EventId, SubscriptionId, Uid};
use surehook_core::values::time::Time;
use surehook_store::table::item::Stored;
use surehook_store::table::walk::Walk;

use crate::caller::Caller;
use crate::failure::{Failure, Result};
use crate::reading::budget::ROW_UNITS;
use crate::reading::paging::Page;

/// A page ends after looking at this many items, however few of them passed its filters.
pub(crate) const MAX_EXAMINED: usize = 2000;
/// How many of an event's latest replays are looked at, for one that arrived.
pub(crate) const LATEST_REPLAYS: usize = 10;
/// The most that it costs to find out what followed one row.
pub const SEQUEL_UNITS: u64 = 2 + LATEST_REPLAYS as u64 * ROW_UNITS;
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

/// What followed a delivery that did not arrive itself.
pub enum Sequel {
    /// The first later delivery of its event that did.
    Arrived(DeliveryId),
    Waiting(Box<Delivery>),
}

/// Reads one subscription's log, one row ahead.
struct LogReader<'a> {
    subscription: &'a Subscription,
    walk: Walk<'a, Delivery>,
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
        let mut walk = surehook_store::table::deliveries::log(
            &caller.services.table,
            subscription,
            since,
            until,
            query.cursor.as_ref(),
        )
        .in_pages_of(size);
        async move { walk.next().await.map(|next_row| LogReader { subscription, walk, next_row }) }
    };
    let opening: Vec<_> = subscriptions.iter().map(|subscription| open(&**subscription)).collect();
    let mut readers = try_join_all(opening).await?;

    let (now, mut rows, mut last, mut examined) = (caller.services.now(), Vec::new(), None, 0);
    while let Some(reader) = readers.iter_mut().max_by(|a, b| a.next_id().cmp(&b.next_id()))
        && let Some(row) = reader.next_row.take()
    {
        if rows.len() == query.limit || examined == MAX_EXAMINED {
            return Ok(Page { items: rows, next: last });
        }
        (last, examined) = (Some(row.id.clone()), examined + 1);
        let shown = row.into_inner().as_logged(reader.subscription, &caller.policy, now);
        rows.extend(shown.filter(|row| query.lets_through(row)));
        if !budget.allows(&reader.walk) {
            return Ok(Page { items: rows, next: last });
        }
        reader.next_row = reader.walk.next().await?;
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
        row.as_logged(subscription, &caller.policy, caller.services.now())
    };
    rows.into_iter().filter_map(shown).collect()
}

/// A row as the log shows it, with its subscription.
pub async fn delivery(caller: &Caller, id: &DeliveryId) -> Result<(Stored<Subscription>, Delivery)> {
    let (table, missing) = (&caller.services.table, || Failure::NoDelivery(id.clone()));
    let row = surehook_store::table::deliveries::get(&table, &caller.account.tenant, id).await?.ok_or_else(missing)?;
    let subscription = surehook_store::table::subscriptions::get(&table, &row.tenant, &row.subscription).await?;
    let subscription = subscription.filter(|found| found.uid == id.subscription).ok_or_else(missing)?;
    let row = row.into_inner().as_logged(&subscription, &caller.policy, caller.services.now()).ok_or_else(missing)?;
    Ok((subscription, row))
}

/// A row that the log gives may hold only its last attempts.
pub async fn with_all_attempts(caller: &Caller, row: Delivery) -> Result<Delivery> {
    Ok(surehook_store::table::sheaves::with_all_attempts(&caller.services.table, row).await?)
}

/// The event that `row` carries, and not a later one that took its id.
pub async fn event_of(caller: &Caller, row: &Delivery) -> Result<Event> {
    let event = Some(caller.event(&row.event).await?).filter(|event| event.seq == row.event_seq);
    event.ok_or_else(|| Failure::NoEvent(row.event.clone()))
}

/// For each of `rows` that has one. A waiting one is as it is stored.
async fn as_stored(caller: &Caller, rows: &[Delivery]) -> Result<HashMap<DeliveryId, Sequel>> {
    let (table, tenant) = (&caller.services.table, &caller.account.tenant);
    let open: Vec<&Delivery> = rows.iter().filter(|row| row.status() != Status::Delivered).collect();
    let later = crate::reading::log::later_deliveries(caller, &open).await?;
    let in_log = later.iter().flat_map(|(_, later)| later).filter(|pointer| pointer.trimmed.is_none());
    let in_log = surehook_store::table::deliveries::get_all(
        &table,
        tenant,
        &in_log.map(|pointer| pointer.delivery.clone()).collect::<Vec<_>>(),
    )
    .await?;
    let in_log: HashMap<&DeliveryId, &Delivery> = in_log.iter().map(|row| (&row.id, &**row)).collect();
    let arrived = |pointer: &&Pointer| {
        pointer.trimmed.or(in_log.get(&pointer.delivery).map(|row| row.status())) == Some(Status::Delivered)
    };
    let sequel = |(id, later): (DeliveryId, Vec<Pointer>)| {
        let first_arrived = later.iter().filter(arrived).map(|pointer| pointer.delivery.clone()).min();
        let mut rows = later.iter().filter_map(|pointer| in_log.get(&pointer.delivery).copied());
        let waiting = rows.find(|row| row.waiting().is_some()).map(|row| Sequel::Waiting(Box::new(row.clone())));
        Some((id, first_arrived.map(Sequel::Arrived).or(waiting)?))
    };
    Ok(later.into_iter().filter_map(sequel).collect())
}

/// The same, without the waiting ones that count as closed.
pub async fn of_rows(
    caller: &Caller,
    rows: &[Delivery],
    subscriptions: &[Stored<Subscription>],
) -> Result<HashMap<DeliveryId, Sequel>> {
    let mut sequels = crate::reading::log::as_stored(caller, rows).await?;
    sequels.retain(|_, sequel| {
        let Sequel::Waiting(row) = sequel else { return true };
        let subscription = subscriptions.iter().find(|one| one.uid == row.id.subscription);
        subscription.is_some_and(|one| row.closed_if_unsendable(one, &caller.policy, caller.services.now()).is_none())
    });
    Ok(sequels)
}

/// `page` with the sequels of its rows. It ends earlier if there are too many to read.
pub async fn of_page(
    caller: &Caller,
    mut page: LogPage,
    subscriptions: &[Stored<Subscription>],
) -> Result<(LogPage, HashMap<DeliveryId, Sequel>)> {
    let failed: Vec<Delivery> = page.items.iter().filter(|row| row.status() == Status::Failed).cloned().collect();
    let (budget, mut sequels, mut done) = (caller.read_budget(), HashMap::new(), 0);
    for some in budget.batches(&failed, SEQUEL_UNITS) {
        sequels.extend(crate::reading::log::of_rows(caller, some, subscriptions).await?);
        done += some.len();
    }
    if let Some(first_left) = failed.get(done) {
        page.items.truncate(page.items.iter().take_while(|row| row.id != first_left.id).count());
        page.next = page.items.last().map(|row| row.id.clone());
    }
    Ok((page, sequels))
}

/// For each of `rows` that did not arrive itself: the first later delivery of its event that did.
pub async fn resolvers(caller: &Caller, rows: &[Delivery]) -> Result<HashMap<DeliveryId, DeliveryId>> {
    let arrived = |(id, sequel)| if let Sequel::Arrived(later) = sequel { Some((id, later)) } else { None };
    Ok(crate::reading::log::as_stored(caller, rows).await?.into_iter().filter_map(arrived).collect())
}

/// For each of `rows`: those of its event's latest replays to its subscription that came after it.
async fn later_deliveries(caller: &Caller, rows: &[&Delivery]) -> Result<Vec<(DeliveryId, Vec<Pointer>)>> {
    let (table, tenant) = (&caller.services.table, &caller.account.tenant);
    let pairs: HashSet<(&EventId, &Uid)> = rows.iter().map(|row| (&row.event, &row.id.subscription)).collect();
    let reading: Vec<_> = pairs
        .into_iter()
        .map(|(event, uid)| surehook_store::table::events::pointers(&table, tenant, event, uid, None, LATEST_REPLAYS))
        .collect();
    let latest = try_join_all(reading).await?.concat();
    let after = |row: &&Delivery| {
        let is_later = |pointer: &&Pointer| {
            let is_same_pair =
                pointer.event_seq == row.event_seq && pointer.delivery.subscription == row.id.subscription;
            is_same_pair && pointer.delivery > row.id
        };
        (row.id.clone(), latest.iter().filter(is_later).cloned().collect())
    };
    Ok(rows.iter().map(after).collect())
}

/// The deliveries of one event.
pub async fn of_event(caller: &Caller, id: &EventId, cursor: Option<&DeliveryId>, limit: usize) -> Result<EventLog> {
    let (table, tenant, now) = (&caller.services.table, &caller.account.tenant, caller.services.now());
    let subscriptions = caller.subscriptions().await?;
    let uids: Vec<&Uid> = subscriptions.iter().map(|one| &one.uid).collect();
    let history = surehook_store::table::events::partial(&table, tenant, id, &uids, cursor, limit + 1).await?;
    let history = history.ok_or_else(|| Failure::NoEvent(id.clone()))?;

    let (mut ids, next) = history.page(&uids, cursor, limit);
    ids.sort_by(|a, b| b.cmp(a));
    let rows =
        surehook_store::table::deliveries::get_all(&table, tenant, &ids).await?.into_iter().map(Stored::into_inner);
    let rows = crate::reading::log::shown_among(caller, rows, &subscriptions);
    if rows.is_empty() && !history.event.is_retained(&caller.policy, now) {
        return Err(Failure::NoEvent(id.clone()));
    }
    let skipped = subscriptions.iter().filter(|one| history.event.was_missed_by(&one.uid));
    Ok(EventLog { page: Page { items: rows, next }, skipped: skipped.map(|one| one.id.clone()).collect() })
}
