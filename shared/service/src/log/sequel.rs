//! What followed a delivery that failed: a resend of its event that arrived, or one that still waits.

use std::collections::{HashMap, HashSet};

use futures::future::try_join_all;
use surehook_core::delivery::{Delivery, Status};
use surehook_core::event::history::Pointer;
use surehook_core::subscription::Subscription;
use surehook_core::value::ids::{DeliveryId, EventId, Uid};
use surehook_store::repo;
use surehook_store::table::item::Stored;

use crate::budget::ROW_UNITS;
use crate::caller::Caller;
use crate::failure::Result;
use crate::log::LogPage;

/// How many of an event's latest replays are looked at, for one that arrived.
pub(crate) const LATEST_REPLAYS: usize = 10;

/// The most that it costs to find out what followed one row.
pub const SEQUEL_UNITS: u64 = 2 + LATEST_REPLAYS as u64 * ROW_UNITS;

/// What followed a delivery that did not arrive itself.
pub enum Sequel {
    /// The first later delivery of its event that did.
    Arrived(DeliveryId),
    Waiting(Box<Delivery>),
}

/// For each of `rows` that has one. A waiting one is as it is stored.
async fn as_stored(caller: &Caller, rows: &[Delivery]) -> Result<HashMap<DeliveryId, Sequel>> {
    let (table, tenant) = (&caller.cx.table, &caller.account.tenant);
    let open: Vec<&Delivery> = rows.iter().filter(|row| row.status() != Status::Delivered).collect();
    let later = later_deliveries(caller, &open).await?;
    let in_log = later.iter().flat_map(|(_, later)| later).filter(|pointer| pointer.trimmed.is_none());
    let in_log =
        repo::deliveries::get_all(table, tenant, &in_log.map(|pointer| pointer.delivery.clone()).collect::<Vec<_>>())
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
    let mut sequels = as_stored(caller, rows).await?;
    sequels.retain(|_, sequel| {
        let Sequel::Waiting(row) = sequel else { return true };
        let subscription = subscriptions.iter().find(|one| one.uid == row.id.subscription);
        subscription.is_some_and(|one| row.closed_if_unsendable(one, &caller.policy, caller.cx.now()).is_none())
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
        sequels.extend(of_rows(caller, some, subscriptions).await?);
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
    Ok(as_stored(caller, rows).await?.into_iter().filter_map(arrived).collect())
}

/// For each of `rows`: those of its event's latest replays to its subscription that came after it.
async fn later_deliveries(caller: &Caller, rows: &[&Delivery]) -> Result<Vec<(DeliveryId, Vec<Pointer>)>> {
    let (table, tenant) = (&caller.cx.table, &caller.account.tenant);
    let pairs: HashSet<(&EventId, &Uid)> = rows.iter().map(|row| (&row.event, &row.id.subscription)).collect();
    let reading: Vec<_> = pairs
        .into_iter()
        .map(|(event, uid)| repo::history::pointers(table, tenant, event, uid, None, LATEST_REPLAYS))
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
