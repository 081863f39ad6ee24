//! Trims a subscription's log: closes what is past `maxWaiting`, and removes what is past `keepFinished`.

use futures::future::try_join_all;
use surehook_core::account::Account;
use surehook_core::account::policy::Policy;
use surehook_core::delivery::step::{Keeping, Step};
use surehook_core::delivery::surplus::Surplus;
use surehook_core::delivery::tally::{LogSpan, Tally};
use surehook_core::subscription::Subscription;
use surehook_store::error::Result;
use surehook_store::repo;
use surehook_store::table::item::Stored;

use crate::deliver::commit::{Committer, RowChange};
use crate::scheduler::chores::OwnedSubscription;
use crate::scheduler::sweep::Sweep;

/// Pages that are counted or removed, of up to 500 rows each.
const PAGES_A_SLICE: u32 = 4;

/// One slice of a log's trim.
struct Trimming<'a> {
    sweep: &'a Sweep<'a>,
    account: &'a Account,
    subscription: &'a Stored<Subscription>,
    policy: Policy,
    tally: Tally,
    committer: Committer<'a>,
}

/// One slice. It gives the log back if there is more to do.
pub(crate) async fn run_slice(
    sweep: &Sweep<'_>,
    OwnedSubscription { account, subscription }: OwnedSubscription,
) -> Result<Option<OwnedSubscription>> {
    let (table, policy, now) = (&sweep.cx.table, sweep.cx.policy(&account), sweep.cx.now());
    if !policy.bounds_the_log() {
        // Not before its time, since a policy that is set just now finds the trim armed, and leaves it so.
        let end = |subscription: &mut Subscription| _ = subscription.trim.take_if(|trim| now >= trim.until);
        return table.modify(&subscription, end).await.map(|_| None);
    }
    let tally = repo::tallies::get(table, &subscription, &policy, now).await?;
    let committer = Committer::new(sweep.cx, std::slice::from_ref(&subscription));
    let mut trimming = Trimming { sweep, account: &account, subscription: &subscription, policy, tally, committer };
    let ended = trimming.run().await?.then(|| trimming.tally.end_pass());
    let tally = trimming.tally;
    repo::tallies::save(table, &tally).await?;
    let saved = table.modify(&subscription, |subscription| subscription.after_trimming(&tally, ended, now)).await?;
    Ok(saved.filter(|_| ended.is_none()).map(|subscription| OwnedSubscription { account, subscription }))
}

impl Trimming<'_> {
    /// True if the pass is over, and false if the slice or the sweep's time is.
    async fn run(&mut self) -> Result<bool> {
        let (deadline, mut pages) = (self.sweep.deadline, 0);
        let must_stop = |pages| pages >= PAGES_A_SLICE || (pages > 0 && deadline.has_passed());
        loop {
            let next = self.tally.next_to_count(&self.policy, self.sweep.cx.now());
            let is_over = next.is_none();
            if let Some(span) = next {
                if must_stop(pages) {
                    return Ok(false);
                }
                self.count_and_close(span).await?;
                pages += 1;
            }
            while self.remove_surplus().await? {
                pages += 1;
                if must_stop(pages) {
                    return Ok(false);
                }
            }
            if is_over {
                return Ok(true);
            }
        }
    }

    async fn count_and_close(&mut self, span: LogSpan) -> Result<()> {
        let now = self.sweep.cx.now();
        let (span, rows) = repo::deliveries::log_page(&self.sweep.cx.table, self.subscription, span).await?;
        let (subscription, policy) = (self.subscription, &self.policy);
        let over = self.tally.over_max_waiting(rows.iter().map(|row| &**row), subscription, policy, now);
        let mut closing = Vec::new();
        let mut changes = Vec::new();
        for (index, (row, over_max_waiting)) in rows.iter().zip(over).enumerate() {
            let keeping = Keeping { policy, event_until: self.account.retentions.end_for(row.event_seq.time()) };
            if let Some(transition) = row.apply(Step::Trim { subscription, over_max_waiting, keeping }, now) {
                closing.push(index);
                changes.push(RowChange::new(self.sweep.cx, row.clone(), transition));
            }
        }
        let mut rows = Vec::from_iter(rows.into_iter().map(Stored::into_inner));
        for (index, committed) in closing.into_iter().zip(self.committer.commit(changes).await) {
            // If an attempt wins the race, the next pass sees to the row.
            if let Some(closed) = committed? {
                self.sweep.count(|report| report.closed += 1);
                rows[index] = closed.into_inner();
            }
        }
        self.tally.record(&span, &rows, now);
        Ok(())
    }

    /// One round. True if it removed anything.
    async fn remove_surplus(&mut self) -> Result<bool> {
        let (table, Some(keep)) = (&self.sweep.cx.table, self.policy.keep_finished) else { return Ok(false) };
        let mut surplus = Surplus::new(&mut self.tally, keep);
        while let Some(mut rest) = surplus.next_to_read() {
            while rest.before.as_ref() != Some(&rest.from) {
                let (read, rows) = repo::deliveries::log_page(table, self.subscription, rest.clone()).await?;
                rows.into_iter().for_each(|row| surplus.see(row.into_inner()));
                rest.before = Some(read.from);
            }
        }
        let rows = surplus.take();
        try_join_all(rows.iter().map(|row| repo::deliveries::trim(table, row))).await?;
        self.sweep.count(|report| report.trimmed += rows.len() as u64);
        Ok(!rows.is_empty())
    }
}
