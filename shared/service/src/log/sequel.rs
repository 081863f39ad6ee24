//! The *sequel* of a delivery that failed: a later resend of its event that arrived, or that still waits.

use std::collections::{BTreeMap, BTreeSet};

use async_recursion::async_recursion as boxed;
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

/// How many of an event's latest resends to a subscription are searched for one that arrived.
pub(crate) const LATEST_RESENDS: usize = 10;

/// The most read units that it costs to find the sequel of one row.
pub const SEQUEL_UNITS: u64 = 2 + LATEST_RESENDS as u64 * ROW_UNITS;

/// What followed a delivery that did not arrive itself.
pub enum LaterDelivery {
    /// The first later delivery of the same event that arrived.
    Arrived(DeliveryId),
    /// A later delivery of the same event that still waits. No later delivery has arrived.
    Waiting(Box<Delivery>),
}

/// Returns the sequel of each of `rows` that has one, by the row's id.
///
/// A waiting resend is left out if it counts as closed, because it can no longer be sent.
#[boxed]
pub async fn of_rows(
    caller: &Caller,
    rows: &[Delivery],
    subscriptions: &[Stored<Subscription>],
) -> Result<BTreeMap<DeliveryId, LaterDelivery>> {
    let mut sequels = stored_sequels(caller, rows).await?;
    sequels.retain(|_, sequel| {
        let LaterDelivery::Waiting(row) = sequel else { return true };
        let subscription = subscriptions.iter().find(|subscription| subscription.uid == row.id.subscription_uid);
        let Some(subscription) = subscription else { return false };
        row.closed_if_unsendable(subscription, &caller.policy, caller.cx.now()).is_none()
    });
    Ok(sequels)
}

/// Returns `page` with the sequels of its failed rows. The page is cut short if the read budget does not cover them
/// all.
#[boxed]
pub async fn of_page(
    caller: &Caller,
    mut page: LogPage,
    subscriptions: &[Stored<Subscription>],
) -> Result<(LogPage, BTreeMap<DeliveryId, LaterDelivery>)> {
    let failed: Vec<Delivery> = page.items.iter().filter(|row| row.status() == Status::Failed).cloned().collect();
    let budget = caller.read_budget();
    let mut sequels = BTreeMap::new();
    let mut rows_done = 0;
    for batch in budget.batches(&failed, SEQUEL_UNITS) {
        sequels.extend(of_rows(caller, batch, subscriptions).await?);
        rows_done += batch.len();
    }

    if let Some(first_left_out) = failed.get(rows_done) {
        let kept = page.items.iter().take_while(|row| row.id != first_left_out.id).count();
        page.items.truncate(kept);
        page.next = page.items.last().map(|row| row.id.clone());
    }
    Ok((page, sequels))
}

/// Maps each of `rows` that did not arrive to the first later delivery of its event that did, if there is one.
#[boxed]
pub async fn later_arrivals(caller: &Caller, rows: &[Delivery]) -> Result<BTreeMap<DeliveryId, DeliveryId>> {
    let if_arrived = |(id, sequel)| match sequel {
        LaterDelivery::Arrived(later) => Some((id, later)),
        LaterDelivery::Waiting(_) => None,
    };
    Ok(stored_sequels(caller, rows).await?.into_iter().filter_map(if_arrived).collect())
}

/// Returns the sequel of each of `rows` that has one. A resend that is stored as waiting counts as waiting here, even
/// if it can no longer be sent.
async fn stored_sequels(caller: &Caller, rows: &[Delivery]) -> Result<BTreeMap<DeliveryId, LaterDelivery>> {
    let undelivered: Vec<&Delivery> = rows.iter().filter(|row| row.status() != Status::Delivered).collect();
    let resends_by_row = later_resends(caller, &undelivered).await?;

    // The pointer of a trimmed resend says how it ended. Any other resend's row has to be read.
    let untrimmed_ids: Vec<DeliveryId> = resends_by_row
        .iter()
        .flat_map(|(_, resends)| resends)
        .filter(|pointer| pointer.trimmed.is_none())
        .map(|pointer| pointer.delivery.clone())
        .collect();
    let resend_rows = repo::deliveries::get_all(&caller.cx.table, &caller.account.tenant, &untrimmed_ids).await?;
    let rows_by_id: BTreeMap<&DeliveryId, &Delivery> = resend_rows.iter().map(|row| (&row.id, &**row)).collect();
    let has_arrived = |pointer: &&Pointer| {
        let status = pointer.trimmed.or(rows_by_id.get(&pointer.delivery).map(|row| row.status()));
        status == Some(Status::Delivered)
    };

    let mut sequels = BTreeMap::new();
    for (id, resends) in resends_by_row {
        let mut in_log = resends.iter().filter_map(|pointer| rows_by_id.get(&pointer.delivery).copied());
        if let Some(first) = resends.iter().filter(has_arrived).map(|pointer| &pointer.delivery).min() {
            sequels.insert(id, LaterDelivery::Arrived(first.clone()));
        } else if let Some(waiting) = in_log.find(|row| row.waiting().is_some()) {
            sequels.insert(id, LaterDelivery::Waiting(Box::new(waiting.clone())));
        }
    }
    Ok(sequels)
}

/// Returns, for each of `rows`, the pointers to the later resends of its event to its subscription. Only the latest
/// [`LATEST_RESENDS`] are read.
async fn later_resends(caller: &Caller, rows: &[&Delivery]) -> Result<Vec<(DeliveryId, Vec<Pointer>)>> {
    let table = &caller.cx.table;
    let tenant = &caller.account.tenant;
    let pairs: BTreeSet<(&EventId, &Uid)> = rows.iter().map(|row| (&row.event, &row.id.subscription_uid)).collect();
    let reads: Vec<_> = pairs
        .into_iter()
        .map(|(event, uid)| repo::history::pointers(table, tenant, event, uid, None, LATEST_RESENDS))
        .collect();
    let latest = try_join_all(reads).await?.concat();

    let resends_after = |row: &&Delivery| {
        let is_later = |pointer: &&Pointer| {
            let is_same_pair =
                pointer.event_seq == row.event_seq && pointer.delivery.subscription_uid == row.id.subscription_uid;
            is_same_pair && pointer.delivery > row.id
        };
        (row.id.clone(), latest.iter().filter(is_later).cloned().collect())
    };
    Ok(rows.iter().map(resends_after).collect())
}
