//! What a recovery does unlike other bulk replays. Of the events in the feed, it takes those that are missing.
//! It finds the waiting retries by the log, as a count does.

use std::sync::atomic::Ordering;

use futures::future::try_join_all;
use surehook_core::ids::Seq;
use surehook_core::receipt::Sent;
use surehook_core::replay::{EventResult, History, Replay, Selection};
use surehook_store::Result;
use surehook_store::table::{Stored, Stretch};

use super::replaying::{Destination, PAGE, Wanted};
use super::worker::Worker;
use crate::log::ROWS_AT_ONCE;
use crate::missing::traces::FirstRow;

impl Worker {
    /// One slice, of the rows after `after`.
    pub(super) async fn bring_retries_forward(&self, replay: &mut Replay, after: &Seq, to: &Destination) -> Result<()> {
        let Selection::Range { until, .. } = replay.selection else { unreachable!("a recovery is of a range") };
        let (services, Destination { subscription, policy, .. }) = (&self.services, to);
        let stretch = Stretch { since: after.time(), until, descending: false, most: ROWS_AT_ONCE };
        let mut rows = services.table.rows_in(subscription, Some(after), stretch).await?;
        let mut reached = rows.get(ROWS_AT_ONCE - 1).map(|row| row.id.seq.clone());
        rows.retain(|row| row.request.as_ref() != Some(&replay.id));
        rows.retain(|row| row.waits_for_retry(subscription, policy, services.now()));
        if rows.len() > PAGE as usize {
            rows.truncate(PAGE as usize);
            reached = rows.last().map(|row| row.id.seq.clone());
        }
        if !rows.is_empty() {
            services.expect_steering(subscription, policy).await?;
        }
        let ids = Vec::from_iter(rows.iter().map(|row| row.id.clone()));
        let stored: Vec<Stored<_>> = services.table.deliveries(&replay.tenant, &ids).await?;
        let due = try_join_all(stored.iter().map(|row| services.bring_forward(row)).collect::<Vec<_>>()).await?;
        services.wake(&Vec::from_iter(due.into_iter().flatten()), 0).await;

        if let Some(receipt) = replay.next_receipt(rows.iter().map(Sent::of_row).collect()) {
            services.table.save_receipt(&receipt).await?;
        }
        replay.retried += rows.len() as u64;
        (replay.retries_after, replay.room) = (reached, None);
        self.replayed.fetch_add(1, Ordering::Relaxed);
        Ok(())
    }

    pub(super) async fn wanted_by_recovery(
        &self,
        replay: &Replay,
        history: &History,
        to: &Destination,
    ) -> Result<Wanted> {
        let Destination { subscription, policy, .. } = to;
        let traces = self.services.trace(history, FirstRow::NotRead, subscription, policy).await?;
        let result = if traces.is_empty() { EventResult::Missed } else { EventResult::Failed };
        if !replay.selection.includes(result)
            || !subscription.lacks(&history.event, &traces, policy, self.services.now())
        {
            return Ok(Wanted::Nothing);
        }
        Ok(traces
            .iter()
            .filter_map(|trace| trace.in_flight_until(self.services.now()))
            .max()
            .map_or(Wanted::NewRow, Wanted::ToWait))
    }
}
