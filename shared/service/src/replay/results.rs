//! What has come of the deliveries that a bulk replay has made or brought forward.

use futures::future::try_join_all;
use surehook_core::delivery::Delivery;
use surehook_core::delivery::standing::Standing;
use surehook_core::job::receipt::{Arrivals, Receipt, ReceiptEntry};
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
use crate::log::ROWS_AT_ONCE;

/// For all the replays on one page. A delivery takes about one unit, until its receipt has been summed up.
const PAGE_UNITS: u64 = 2500;
const RECEIPTS_AT_ONCE: usize = 25;

#[derive(Clone, Copy, PartialEq)]
pub enum ResultDetail {
    Figures,
    /// It stops at the first deliveries that still wait. Those are read at every look, and must not use up the
    /// budget of the other replays on a page.
    Verdict,
}

#[derive(Default)]
pub struct ReplayResult {
    pub arrivals: Arrivals,
    pub last_error: Option<String>,
    /// Whether the budget ran out first. The next look gets further, if some of these had ended.
    pub is_cut_short: bool,
}

impl ReplayResult {
    fn add(&mut self, row: &Delivery, began: Time) {
        let standing = row.standing_since(began);
        self.arrivals.add(standing);
        if matches!(standing, Standing::Retrying | Standing::Failed) {
            self.last_error = row.error().map(str::to_owned);
        }
    }
}

pub fn page_budget(caller: &Caller) -> ReadBudget {
    ReadBudget::new(&caller.cx.table, PAGE_UNITS)
}

/// It leaves out the deliveries of which nothing is stored any more.
pub async fn read(caller: &Caller, replay: &Replay, detail: ResultDetail, budget: &ReadBudget) -> Result<ReplayResult> {
    let (table, mut result) = (&caller.cx.table, ReplayResult::default());
    if replay.dry_run || budget.is_spent() {
        return Ok(ReplayResult { is_cut_short: !replay.dry_run, ..result });
    }
    let subscription = repo::subscriptions::get(table, &replay.tenant, &replay.subscription).await?;
    let subscription = subscription.filter(|found| found.uid == replay.uid);
    if let Some(subscription) = subscription.as_ref().filter(|_| replay.receipts == 0 && replay.queued > 0) {
        return read_from_log(caller, replay, subscription, budget).await;
    }
    let mut receipts = repo::receipts::list(table, replay).in_pages_of(RECEIPTS_AT_ONCE);
    while let Some(receipt) = receipts.next().await? {
        result.arrivals = result.arrivals.plus(receipt.ended);
        if let Some(subscription) = subscription.as_ref().filter(|_| !receipt.deliveries.is_empty()) {
            let part = read_receipt(caller, replay, subscription, &receipt).await?;
            result.arrivals = result.arrivals.plus(part.arrivals);
            result.last_error = part.last_error.or(result.last_error);
        }
        if budget.is_spent() || (detail == ResultDetail::Verdict && result.arrivals.waiting() > 0) {
            result.is_cut_short = receipts.has_more();
            break;
        }
    }
    Ok(result)
}

/// Sums the receipt up once all of its deliveries have arrived or ended otherwise.
async fn read_receipt(
    caller: &Caller,
    replay: &Replay,
    subscription: &Subscription,
    receipt: &Stored<Receipt>,
) -> Result<ReplayResult> {
    let (table, now, mut result) = (&caller.cx.table, caller.cx.now(), ReplayResult::default());
    let id_of = |sent: &ReceiptEntry| DeliveryId { seq: sent.seq.clone(), subscription: replay.uid.clone() };
    let rows =
        repo::deliveries::get_all(table, &replay.tenant, &Vec::from_iter(receipt.deliveries.iter().map(id_of))).await?;
    let mut may_change = false;
    for row in &rows {
        let closed = row.closed_if_unsendable(subscription, &caller.policy, now);
        let shown = closed.as_ref().unwrap_or(row);
        may_change |= shown.finished().is_none_or(|end| end.in_flight_until.is_some_and(|until| now < until));
        result.add(shown, replay.id.time() - CLOCK_SKEW);
    }

    let gone = Vec::from_iter(receipt.deliveries.iter().filter(|sent| rows.iter().all(|row| row.id.seq != sent.seq)));
    let pointers =
        try_join_all(gone.iter().map(|sent| repo::history::pointer_to(table, replay, sent)).collect::<Vec<_>>())
            .await?;
    let can_have_expired = caller.account.retentions.end_for(replay.id.time()) <= now;
    for (sent, pointer) in gone.into_iter().zip(pointers) {
        // A first delivery that was trimmed leaves a pointer unless it arrived.
        let has_arrived = sent.by.is_none() && !can_have_expired;
        let standing = pointer.map_or(has_arrived.then_some(Standing::Delivered), |pointer| pointer.standing());
        standing.into_iter().for_each(|standing| result.arrivals.add(standing));
    }
    if !may_change {
        let summed = Receipt { deliveries: Vec::new(), ended: result.arrivals, ..(**receipt).clone() };
        table.replace(receipt, &summed).await?;
    }
    Ok(result)
}

/// Format 3 and those before it wrote no receipts. The log has the rows that such a replay made, unless it trims.
async fn read_from_log(
    caller: &Caller,
    replay: &Replay,
    of: &Subscription,
    budget: &ReadBudget,
) -> Result<ReplayResult> {
    let (since, mut result, mut after) = (replay.id.time() - CLOCK_SKEW, ReplayResult::default(), None);
    let range = RangeRead { since, until: Time::MAX, descending: false, most: ROWS_AT_ONCE };
    loop {
        let rows = repo::lists::rows(&caller.cx.table, of, after.as_ref(), range).await?;
        after = rows.get(ROWS_AT_ONCE - 1).map(|row| row.id.seq.clone());
        let own = rows.into_iter().filter(|row| row.request.as_ref() == Some(&replay.id));
        let shown = own.filter_map(|row| row.as_logged(of, &caller.policy, caller.cx.now()));
        shown.for_each(|row| result.add(&row, since));
        if after.is_none() || result.arrivals.total() >= replay.queued || budget.is_spent() {
            return Ok(result);
        }
    }
}
