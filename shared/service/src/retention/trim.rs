//! Trims a subscription's log: closes the waiting rows beyond `maxWaiting`, and removes the finished rows beyond
//! `keepFinished`.
//!
//! A *pass* goes through the log once, newest first, and may take many slices. The log's [`Tally`] keeps its counts and
//! the place of the pass between slices.

use surehook_core::account::Account;
use surehook_core::account::policy::Policy;
use surehook_core::delivery::step::{RowRetention, Step};
use surehook_core::delivery::surplus::Surplus;
use surehook_core::delivery::tally::{LogSpan, Tally};
use surehook_core::subscription::Subscription;
use surehook_store::error::Result;
use surehook_store::repo;
use surehook_store::table::item::Stored;

use crate::deliver::commit::{Committer, RowChange};
use crate::scheduler::chores::SubscriptionWithAccount;
use crate::scheduler::sweep::Sweep;

/// How many batches of rows one slice counts or removes. A batch has up to 500 rows.
const BATCHES_PER_SLICE: u32 = 4;

/// One slice of a log's trim.
struct TrimSlice<'a> {
    sweep: &'a Sweep<'a>,
    account: &'a Account,
    subscription: &'a Stored<Subscription>,
    policy: Policy,
    tally: Tally,
    committer: Committer<'a>,
}

/// Runs one slice of a subscription's trim. Returns the subscription if the pass needs another slice.
pub(crate) async fn run_slice(
    sweep: &Sweep<'_>,
    SubscriptionWithAccount { account, subscription }: SubscriptionWithAccount,
) -> Result<Option<SubscriptionWithAccount>> {
    let table = &sweep.cx.table;
    let policy = sweep.cx.policy(&account);
    let now = sweep.cx.now();
    if !policy.bounds_the_log() {
        // There is nothing to trim, but the booking stays until its end. A bound that is being set at this moment would
        // find a trim booked already, and would book no other.
        let end_booking = |subscription: &mut Subscription| {
            subscription.trim.take_if(|trim| now >= trim.until);
        };
        table.modify(&subscription, end_booking).await?;
        return Ok(None);
    }

    let tally = repo::tallies::get(table, &subscription, &policy, now).await?;
    let committer = Committer::new(sweep.cx, std::slice::from_ref(&subscription));
    let mut slice = TrimSlice { sweep, account: &account, subscription: &subscription, policy, tally, committer };
    let is_pass_over = slice.run().await?;

    let mut tally = slice.tally;
    let pass_began = if is_pass_over { Some(tally.end_pass()) } else { None };
    repo::tallies::save(table, &tally).await?;
    match table.modify(&subscription, |subscription| subscription.after_trimming(&tally, pass_began, now)).await? {
        Some(subscription) if !is_pass_over => Ok(Some(SubscriptionWithAccount { account, subscription })),
        _ => Ok(None),
    }
}

impl TrimSlice<'_> {
    /// Counts and removes rows in turn. Returns true if the pass is over, and false if the slice or the sweep's time
    /// ran out first.
    async fn run(&mut self) -> Result<bool> {
        let deadline = self.sweep.deadline;
        let mut batches = 0;
        let must_stop = |batches| batches >= BATCHES_PER_SLICE || (batches > 0 && deadline.has_passed());
        loop {
            let next = self.tally.next_to_count(&self.policy, self.sweep.cx.now());
            let is_all_counted = next.is_none();
            if let Some(span) = next {
                if must_stop(batches) {
                    return Ok(false);
                }
                self.count_and_close(span).await?;
                batches += 1;
            }
            while self.remove_surplus().await? {
                batches += 1;
                if must_stop(batches) {
                    return Ok(false);
                }
            }
            if is_all_counted {
                return Ok(true);
            }
        }
    }

    /// Reads a batch of the rows in `span`, closes the rows that may no longer wait, and adds the batch to the tally.
    async fn count_and_close(&mut self, span: LogSpan) -> Result<()> {
        let now = self.sweep.cx.now();
        let (span, rows) = repo::deliveries::log_page(&self.sweep.cx.table, self.subscription, span).await?;

        let subscription = self.subscription;
        let policy = &self.policy;
        let over_limit = self.tally.over_max_waiting(rows.iter().map(|row| &**row), subscription, policy, now);
        let mut changed_indexes = Vec::new();
        let mut changes = Vec::new();
        for (index, (row, over_max_waiting)) in rows.iter().zip(over_limit).enumerate() {
            let retention = RowRetention { policy, event_until: self.account.retentions.end_for(row.event_seq.time()) };
            if let Some(transition) = row.apply(Step::Trim { subscription, over_max_waiting, retention }, now) {
                changed_indexes.push(index);
                changes.push(RowChange::new(self.sweep.cx, row.clone(), transition));
            }
        }

        let mut rows: Vec<_> = rows.into_iter().map(Stored::into_inner).collect();
        for (index, committed) in changed_indexes.into_iter().zip(self.committer.commit(changes).await) {
            // If an attempt wrote the row first, the row is left for the next pass.
            if let Some(closed) = committed? {
                self.sweep.update_report(|report| report.closed += 1);
                rows[index] = closed.into_inner();
            }
        }
        self.tally.record(&span, &rows, now);
        Ok(())
    }

    /// Removes one batch of the finished rows beyond `keepFinished`. Returns whether it removed any.
    async fn remove_surplus(&mut self) -> Result<bool> {
        let Some(keep) = self.policy.keep_finished else { return Ok(false) };
        let table = &self.sweep.cx.table;
        let mut surplus = Surplus::new(&mut self.tally, keep);
        while let Some(mut unread) = surplus.next_to_read() {
            // Each read takes the newest rows of the span, until none of the span is left.
            while unread.before.as_ref() != Some(&unread.from) {
                let (covered, rows) = repo::deliveries::log_page(table, self.subscription, unread.clone()).await?;
                for row in rows {
                    surplus.add_row(row.into_inner());
                }
                unread.before = Some(covered.from);
            }
        }

        let rows = surplus.take();
        repo::deliveries::trim(table, &rows, self.sweep.cx.now()).await?;
        self.sweep.update_report(|report| report.trimmed += rows.len() as u64);
        Ok(!rows.is_empty())
    }
}
