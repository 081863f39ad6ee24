//! Trims a subscription's log: closes what is past `maxWaiting`, and removes what is past `keepFinished`.

use futures::future::try_join_all;
use surehook_core::account::Account;
use surehook_core::delivery::Delivery;
use surehook_core::policy::Policy;
use surehook_core::subscription::Subscription;
use surehook_core::surplus::Surplus;
use surehook_core::tally::{Span, Tally};
use surehook_store::Result;
use surehook_store::table::Stored;

use super::run::Sweep;
use super::tending::Log;

/// Pages that are counted or removed, of up to 500 rows each.
const PAGES_A_SLICE: u32 = 4;

/// One slice of a log's trim.
struct Trimming<'a> {
    sweep: &'a Sweep<'a>,
    account: &'a Account,
    subscription: &'a Stored<Subscription>,
    policy: Policy,
    tally: Tally,
}

impl Sweep<'_> {
    /// One slice. It gives the log back if there is more to do.
    pub(super) async fn trim(&self, Log { account, subscription }: Log) -> Result<Option<Log>> {
        let (table, policy, now) = (&self.services.table, self.services.policy(&account), self.services.now());
        if !policy.bounds_the_log() {
            // Not before its time, since a policy that is set just now finds the trim armed, and leaves it so.
            let end = |subscription: &mut Subscription| _ = subscription.trim.take_if(|trim| now >= trim.until);
            return table.modify(&subscription, end).await.map(|_| None);
        }
        let tally = table.tally(&subscription, &policy, now).await?;
        let mut trimming = Trimming { sweep: self, account: &account, subscription: &subscription, policy, tally };
        let ended = trimming.run().await?.then(|| trimming.tally.end_pass());
        let tally = trimming.tally;
        table.save_tally(&tally).await?;
        let saved = table.modify(&subscription, |subscription| subscription.after_trimming(&tally, ended, now)).await?;
        Ok(saved.filter(|_| ended.is_none()).map(|subscription| Log { account, subscription }))
    }
}

impl Trimming<'_> {
    /// True if the pass is over, and false if the slice or the sweep's time is.
    async fn run(&mut self) -> Result<bool> {
        let (deadline, mut pages) = (self.sweep.deadline, 0);
        let must_stop = |pages| pages >= PAGES_A_SLICE || (pages > 0 && deadline.has_passed());
        loop {
            let next = self.tally.next_to_count(&self.policy, self.sweep.services.now());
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

    async fn count_and_close(&mut self, span: Span) -> Result<()> {
        let now = self.sweep.services.now();
        let (span, rows) = self.sweep.services.table.log_page(self.subscription, span).await?;
        let closed = self.tally.to_close(rows.iter().map(|row| &**row), self.subscription, &self.policy, now);
        let widen = |one: &mut Subscription| closed.iter().flatten().for_each(|row| one.widen_gap_for(row, false, now));
        self.sweep.services.table.modify(self.subscription, widen).await?;
        let closing: Vec<_> = rows.into_iter().zip(closed).map(|(row, closed)| self.close(row, closed)).collect();
        let rows = try_join_all(closing).await?;
        self.tally.record(&span, &rows, now);
        Ok(())
    }

    /// The row as it then stands. If an attempt wins the race, the next pass sees to it.
    async fn close(&self, row: Stored<Delivery>, closed: Option<Delivery>) -> Result<Delivery> {
        let event_until = self.account.retentions.end_for(row.event_seq.time());
        match closed.map(|closed| row.changed_to(closed.stored_as_long_as_event(event_until))) {
            Some(closed) if self.sweep.services.table.save_step(&closed).await? => {
                self.sweep.count(|report| report.closed += 1);
                Ok(closed.into_inner())
            }
            _ => Ok(row.into_inner()),
        }
    }

    /// One round. True if it removed anything.
    async fn remove_surplus(&mut self) -> Result<bool> {
        let (table, Some(keep)) = (&self.sweep.services.table, self.policy.keep_finished) else { return Ok(false) };
        let mut surplus = Surplus::new(&mut self.tally, keep);
        while let Some(mut rest) = surplus.next_to_read() {
            while rest.before.as_ref() != Some(&rest.from) {
                let (read, rows) = table.log_page(self.subscription, rest.clone()).await?;
                rows.into_iter().for_each(|row| surplus.see(row.into_inner()));
                rest.before = Some(read.from);
            }
        }
        let rows = surplus.take();
        try_join_all(rows.iter().map(|row| table.trim(row))).await?;
        self.sweep.count(|report| report.trimmed += rows.len() as u64);
        Ok(!rows.is_empty())
    }
}
