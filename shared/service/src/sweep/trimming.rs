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

/// One subscription's turn.
struct Trimming<'a> {
    sweep: &'a Sweep<'a>,
    account: &'a Account,
    subscription: &'a Subscription,
    policy: Policy,
    tally: Tally,
}

impl Sweep<'_> {
    pub(super) async fn trim(&self, account: &Account, subscription: &Stored<Subscription>) -> Result<()> {
        let (table, policy, now) = (&self.services.table, self.services.policy(account), self.services.now());
        if subscription.trim.as_ref().is_none_or(|trim| now < trim.due_at) {
            return Ok(());
        }
        if !policy.bounds_the_log() {
            // Not before its time, since a policy that is set just now finds the trim armed, and leaves it so.
            let end = |subscription: &mut Subscription| _ = subscription.trim.take_if(|trim| now >= trim.until);
            return table.modify(subscription, end).await.map(drop);
        }
        let tally = table.tally(subscription, &policy, now).await?;
        let mut trimming = Trimming { sweep: self, account, subscription, policy, tally };
        let ended = trimming.run().await?.then(|| trimming.tally.end_pass());
        table.save_tally(&trimming.tally).await?;
        table
            .modify(subscription, |subscription| subscription.after_trimming(&trimming.tally, ended, now))
            .await
            .map(drop)
    }
}

impl Trimming<'_> {
    /// True if the pass is over, and false if the sweep's time is.
    async fn run(&mut self) -> Result<bool> {
        let mut is_first_turn = true;
        loop {
            let next = self.tally.next_to_count(&self.policy, self.sweep.services.now());
            if self.sweep.deadline.has_passed() && !is_first_turn && next.is_some() {
                return Ok(false);
            }
            let is_over = next.is_none();
            if let Some(span) = next {
                self.count_and_close(span).await?;
            }
            while self.remove_surplus().await? {
                if self.sweep.deadline.has_passed() {
                    return Ok(false);
                }
            }
            if is_over {
                return Ok(true);
            }
            is_first_turn = false;
        }
    }

    async fn count_and_close(&mut self, span: Span) -> Result<()> {
        let now = self.sweep.services.now();
        let (span, rows) = self.sweep.services.table.log_page(self.subscription, span).await?;
        let closed = self.tally.to_close(rows.iter().map(|row| &**row), self.subscription, &self.policy, now);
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
