//! Reads how the deliveries have fared that a bulk replay made or brought forward.
//!
//! Each slice of a replay lists its deliveries in a *receipt*. Once all of them have ended, a read replaces that list
//! with its totals, which makes later reads cheap.

use async_recursion::async_recursion as boxed;
use futures::future::try_join_all;
use surehook_core::delivery::Delivery;
use surehook_core::delivery::standing::Standing;
use surehook_core::job::receipt::{Receipt, ReceiptEntry, StandingCounts};
use surehook_core::job::replay::Replay;
use surehook_core::subscription::Subscription;
use surehook_core::timing::CLOCK_SKEW;
use surehook_core::value::ids::DeliveryId;
use surehook_core::value::time::Time;
use surehook_store::repo;
use surehook_store::repo::lists::RangeRead;
use surehook_store::table::item::Stored;

use crate::budget::ReadBudget;
use crate::caller::Caller;
use crate::failure::Result;
use crate::log::ROWS_PER_READ;

/// The read budget for all the replays on one page of the dashboard. A delivery costs about one read unit, until its
/// receipt has been replaced with totals.
const PAGE_UNITS: u64 = 2500;
const RECEIPTS_AT_ONCE: usize = 25;

/// How much of a replay's result is needed.
#[derive(Clone, Copy, PartialEq)]
pub enum ResultDetail {
    /// The full counts, as far as the budget allows.
    Counts,
    /// Only enough to say how the replay stands. Reading stops at the first receipt with a waiting delivery. Waiting
    /// deliveries are read anew each time, and must not use up the budget of the other replays on a page.
    StatusOnly,
}

/// How a replay's deliveries stand.
#[derive(Default)]
pub struct ReplayResult {
    pub arrivals: StandingCounts,
    /// The error of the last delivery read that has failed or is retrying.
    pub last_error: Option<String>,
    /// Whether reading stopped before the last receipt. A later read gets further if some receipts have become totals.
    pub is_cut_short: bool,
}

impl ReplayResult {
    /// Counts `row`, by what has happened to it since the replay began.
    fn add(&mut self, row: &Delivery, replay_began: Time) {
        let standing = row.standing_since(replay_began);
        self.arrivals.add(standing);
        if matches!(standing, Standing::Retrying | Standing::Failed) {
            self.last_error = row.error().map(str::to_owned);
        }
    }
}

/// Returns the read budget that all the replays on one page of the dashboard share.
pub fn page_budget(caller: &Caller) -> ReadBudget {
    ReadBudget::new(&caller.cx.table, PAGE_UNITS)
}

/// Reads how the deliveries of `replay` stand. It leaves out a delivery of which nothing is stored any more.
#[boxed]
pub async fn read(caller: &Caller, replay: &Replay, detail: ResultDetail, budget: &ReadBudget) -> Result<ReplayResult> {
    if replay.dry_run {
        return Ok(ReplayResult::default());
    }
    if budget.is_spent() {
        return Ok(ReplayResult { is_cut_short: true, ..ReplayResult::default() });
    }

    let table = &caller.cx.table;
    let subscription = repo::subscriptions::get(table, &replay.tenant, &replay.subscription).await?;
    let subscription = subscription.filter(|subscription| subscription.uid == replay.subscription_uid);
    let predates_receipts = replay.receipts == 0 && replay.queued > 0;
    if predates_receipts && let Some(subscription) = &subscription {
        return read_from_log(caller, replay, subscription, budget).await;
    }

    let mut result = ReplayResult::default();
    let mut receipts = repo::receipts::list(table, replay).in_pages_of(RECEIPTS_AT_ONCE);
    while let Some(receipt) = receipts.next().await? {
        result.arrivals = result.arrivals.plus(receipt.ended);
        if !receipt.deliveries.is_empty()
            && let Some(subscription) = &subscription
        {
            let of_receipt = read_receipt(caller, replay, subscription, &receipt).await?;
            result.arrivals = result.arrivals.plus(of_receipt.arrivals);
            result.last_error = of_receipt.last_error.or(result.last_error);
        }

        let has_verdict = detail == ResultDetail::StatusOnly && result.arrivals.waiting() > 0;
        if budget.is_spent() || has_verdict {
            result.is_cut_short = receipts.has_more();
            break;
        }
    }
    Ok(result)
}

/// Reads how the deliveries on `receipt` stand. If none can change any more, it replaces their list with the totals.
async fn read_receipt(
    caller: &Caller,
    replay: &Replay,
    subscription: &Subscription,
    receipt: &Stored<Receipt>,
) -> Result<ReplayResult> {
    let table = &caller.cx.table;
    let now = caller.cx.now();
    let id_of =
        |entry: &ReceiptEntry| DeliveryId { seq: entry.seq.clone(), subscription_uid: replay.subscription_uid.clone() };
    let ids = Vec::from_iter(receipt.deliveries.iter().map(id_of));
    let rows = repo::deliveries::get_all(table, &replay.tenant, &ids).await?;

    let mut result = ReplayResult::default();
    let mut may_change = false;
    for row in &rows {
        let closed = row.closed_if_unsendable(subscription, &caller.policy, now);
        let shown = closed.as_ref().unwrap_or(row);
        may_change |= match shown.finished() {
            Some(finished) => finished.in_flight_until.is_some_and(|until| now < until),
            None => true,
        };
        result.add(shown, replay.id.time() - CLOCK_SKEW);
    }

    let without_row =
        Vec::from_iter(receipt.deliveries.iter().filter(|entry| rows.iter().all(|row| row.id.seq != entry.seq)));
    for standing in standings_without_rows(caller, replay, &without_row, now).await? {
        result.arrivals.add(standing);
    }

    if !may_change {
        let totals = Receipt { deliveries: Vec::new(), ended: result.arrivals, ..(**receipt).clone() };
        table.replace(receipt, &totals).await?;
    }
    Ok(result)
}

/// Returns how the deliveries of `entries` ended, whose rows are gone. It leaves out those of which nothing is known.
async fn standings_without_rows(
    caller: &Caller,
    replay: &Replay,
    entries: &[&ReceiptEntry],
    now: Time,
) -> Result<Vec<Standing>> {
    let reading = entries.iter().map(|entry| repo::history::pointer_to(&caller.cx.table, replay, entry));
    let pointers = try_join_all(reading.collect::<Vec<_>>()).await?;

    let can_have_expired = caller.account.retentions.end_for(replay.id.time()) <= now;
    let mut standings = Vec::new();
    for (entry, pointer) in entries.iter().zip(pointers) {
        let is_first_delivery = entry.request.is_none();
        match pointer {
            Some(pointer) => standings.extend(pointer.standing()),
            // A first delivery that was trimmed leaves a pointer unless it was delivered.
            None if is_first_delivery && !can_have_expired => standings.push(Standing::Delivered),
            None => {}
        }
    }
    Ok(standings)
}

/// Reads the result of a replay from format 3 or before, which wrote no receipts. The subscription's log has the rows
/// that the replay made, unless they have been trimmed.
async fn read_from_log(
    caller: &Caller,
    replay: &Replay,
    subscription: &Subscription,
    budget: &ReadBudget,
) -> Result<ReplayResult> {
    let since = replay.id.time() - CLOCK_SKEW;
    let range = RangeRead { since, until: Time::MAX, descending: false, limit: ROWS_PER_READ };
    let mut result = ReplayResult::default();
    let mut cursor = None;
    loop {
        let rows = repo::lists::rows(&caller.cx.table, subscription, cursor.as_ref(), range).await?;
        // Only a full page can have another after it.
        cursor = rows.get(ROWS_PER_READ - 1).map(|row| row.id.seq.clone());
        for row in rows.into_iter().filter(|row| row.resend_request.as_ref() == Some(&replay.id)) {
            if let Some(shown) = row.as_logged(subscription, &caller.policy, caller.cx.now()) {
                result.add(&shown, since);
            }
        }

        let has_found_all = result.arrivals.total() >= replay.queued;
        if cursor.is_none() || has_found_all || budget.is_spent() {
            return Ok(result);
        }
    }
}
